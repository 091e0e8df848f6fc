"""Choosing one crop for each of a job's inputs."""

from collections.abc import Iterable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ..core.placement import UNIT_GAIN
from ..core.sampling import Array
from ..media.read import decode_image
from ..render.plates import Plate, Size
from ..solve.cropping.planner import CropPlanner, CropSample
from ..solve.video.sequence import get_sample_indices
from .auxiliary import AuxiliaryReader
from .inputs import Inputs


class StillPlates(NamedTuple):
    """One still at the output's size, and at the size at which it is solved."""

    output: Plate
    solver: Plate

    def with_mirroring(self, is_mirrored: bool) -> "StillPlates":
        output = self.output.with_mirroring(is_mirrored)
        is_shared = self.solver is self.output
        return StillPlates(output, output if is_shared else self.solver.with_mirroring(is_mirrored))


class PendingPlates:
    """The plates of the still at `index` among the inputs. `pool` does all the work that needs no model."""

    def __init__(self, inputs: Inputs, index: int, solve_size: Size, pool: Executor) -> None:
        self._inputs = inputs
        self._index = index
        self._solve_size = solve_size
        self._plates: StillPlates | None = None
        self._futures = [pool.submit(self._load_image)]

    def get_plates(self, planner: CropPlanner, masks: Iterable[Array | None]) -> StillPlates:
        """Wait for the plates. `masks` yields the image's mask or None, and is read only to choose a crop."""
        if self._plates is None:
            image = self._futures.pop().result()
            if not isinstance(image, StillPlates):
                resolve_placement(self._inputs, self._index, planner, [image], masks)
                image = self._create_plates(image)
            self._plates = image
        return self._plates

    def _load_image(self) -> StillPlates | Array:
        inputs = self._inputs
        rgba = inputs.convert_to_rgba(decode_image(inputs.clips[self._index].path))
        return rgba if self._index in inputs.unresolved_indices else self._create_plates(rgba)

    def _create_plates(self, rgba: Array) -> StillPlates:
        inputs = self._inputs
        output = inputs.create_plate(self._index, rgba)
        if self._solve_size == inputs.size:
            return StillPlates(output, output)
        # Both plates may share `rgba`, because only a color gain would modify it.
        assert output.placement.gain == UNIT_GAIN
        return StillPlates(
            output,
            Plate.from_owned_rgba(rgba, self._solve_size, output.fit, output.scaling, output.placement),
        )


def resolve_footage_placements(inputs: Inputs, planner: CropPlanner, auxiliary: AuxiliaryReader) -> None:
    """Choose A's and B's crop from frames that are spread over the shot."""
    indices = np.array(get_sample_indices(inputs.footage_frame_count))
    for side in sorted(inputs.unresolved_indices):
        frames = inputs.read_clip(side, inputs.convert_to_rgba, indices)
        resolve_placement(inputs, side, planner, frames, auxiliary.read_masks(side, indices))


def resolve_placement(
    inputs: Inputs, index: int, planner: CropPlanner, frames: Iterable[Array], masks: Iterable[Array | None]
) -> None:
    """Choose the crop of the input at `index` from its `frames` and their `masks`, and set it in `inputs`."""
    samples = (CropSample(*sample) for sample in zip(frames, masks, strict=False))
    image_size = inputs.clips[index].header.size
    inputs.placements[index] = planner.resolve_placement(inputs.placements[index], image_size, samples)
    inputs.unresolved_indices.discard(index)
