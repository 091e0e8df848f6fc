"""Storing the solution of a Morph Blend node: one packed image for each input, and constants in its nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.placement import Placement
from ...frame.maps import make_constant
from ...frame.weighted_blend import BlendSolution, Warp
from ..graph.blend import StoredInput, build_blend_tree
from ..ownership import remove_unused_datablocks
from .baked import pack_maps

IDENTITY_WARP = Warp(np.zeros((2, 2, 2), np.float32), make_constant(0.5, 0.5), make_constant(1, 0))


def store_blend_dissolve(tree: Any, input_names: Sequence[str]) -> None:
    """Rebuild `tree` to mix the named inputs with no warp."""
    count = len(input_names)
    solution = BlendSolution((IDENTITY_WARP,) * count, (False,) * count, aspect=1.0)
    store_blend(tree, solution, dict.fromkeys(input_names, Placement()))


def store_blend(
    tree: Any, solution: BlendSolution, placements: Mapping[str, Placement], needs_cleaning: bool = False
) -> None:
    """Rebuild `tree`. `placements` names the inputs of `solution` in order, and gives the crop of each.

    `needs_cleaning` adds nodes that repair the inputs.
    """
    # Blender has y up, which also reverses each rotation.
    images = pack_maps(
        (f"warp_{name}", np.pad(warp.residual[::-1] * (1, -1), ((0, 0), (0, 0), (0, 2))))
        for name, warp in zip(placements, solution.warps, strict=True)
    )
    stored_inputs = {}
    for index, ((name, placement), image) in enumerate(zip(placements.items(), images.values(), strict=True)):
        warp = solution.warps[index]
        (x, y), (real, imaginary) = warp.center.ravel().tolist(), warp.similarity_root.ravel().tolist()
        stored_inputs[name] = StoredInput(
            image, (x, 1 - y), (real, -imaginary), solution.has_border_detail[index], placement
        )
    build_blend_tree(tree, stored_inputs, solution.aspect, solution.perceptual, needs_cleaning)
    remove_unused_datablocks()
