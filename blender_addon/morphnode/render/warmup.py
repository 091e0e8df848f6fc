"""Compiles the most common kernels in advance, on a core that a solve leaves idle."""

from dataclasses import replace

import numpy as np

from ..core.sampling import Array
from ..frame.fields import TwoWayField
from ..frame.solution import TIME_SLICES, Layer, LayerRole, Solution
from .morph import Morph

_SIZE = 8


def warm_up_jit(with_subject: bool, single_frame: bool) -> None:
    """Render a tiny morph with the usual layers of two photographs. Other kernels compile on first use."""

    def make_map(*channel_shape: int) -> Array:
        return np.zeros((_SIZE, _SIZE, *channel_shape), np.float32)

    base = Layer(
        TwoWayField(make_map(4)),
        halfway=True,
        confidence=make_map(),
        correction=np.zeros((TIME_SLICES, 1, _SIZE, _SIZE, 4), np.float32),
        has_border_detail=(True, True),
    )
    layers: tuple[Layer, ...] = (base,)
    if with_subject:
        background = replace(base, correction=None, is_static=True, is_same_scene=False)
        subject = replace(base, role=LayerRole.SUBJECT, mattes=make_map(2) + 1, arrival_map=make_map(4))
        layers = background, subject
    morph = Morph(Solution(layers, basic_rendering=False, perceptual=True), make_map(3), make_map(3))
    (morph.optimize_for_one_frame() if single_frame else morph).frame(0.5)
