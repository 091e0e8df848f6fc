"""The morphing methods that `morphnode eval` compares."""

from collections.abc import Callable

import numpy as np

from morphnode import Model, Morph
from morphnode.core.color import from_display
from morphnode.core.sampling import Array, resize_image
from morphnode.frame.solution import Solution
from morphnode_engine.evaluation.metrics import MorphLike

MorphFactory = Callable[[Array, Array], dict[str, MorphLike]]
"""Maps a pair of images to its morphs by method name. One call makes all, so that they can share a solve."""


def make_dissolve(a: Array, b: Array) -> Morph:
    return Morph(Solution.create_dissolve(), a, b)


class UncorrectedMorph:
    """A paper generator's raw frames, without the correction that makes the end frames exact."""

    def __init__(self, model: Model, morph: Morph) -> None:
        self._solver = model.solver
        self._a = morph.a.pixels
        self._b = morph.b.pixels
        self.warped = morph.warped
        self.track = morph.track

    def frame(self, time: float) -> Array:
        (frame,) = self._solver.generate_paper_frames(self._a, self._b, np.array([[time, time]], np.float32))
        return resize_image(from_display(frame), len(self._a))


def make_model_factory(model: Model) -> MorphFactory:
    """Return a factory of `model`'s morph, its ablations, and a dissolve."""

    def make_morphs(a: Array, b: Array) -> dict[str, MorphLike]:
        morph = model.solve(a, b)
        morphs: dict[str, MorphLike] = {"model": morph}
        if model.solver.info.preset == "paper":
            morphs["model, uncorrected"] = UncorrectedMorph(model, morph)
        morphs["STN blend"] = Morph(morph.solution.replace_in_layers(correction=None), a, b)
        morphs["dissolve"] = make_dissolve(a, b)
        return morphs

    return make_morphs
