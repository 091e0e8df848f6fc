"""Extracts a solution's layers from two plates, once for all frames."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.sampling import Array
from ..frame.draw import TRANSPARENT, extract_layer_images
from ..frame.formula import PlateMaps
from ..frame.graphic_maps import GraphicMaps, extract_graphic, split_graphic
from ..frame.operations import Value
from ..frame.solution import MatteMode, Solution
from ..frame.stack import LayerExtractor, PlateInputs
from .filters import convolve_separable
from .images import (
    BufferImage,
    CanvasImage,
    CutoutSplit,
    KeyedSplit,
    LayerSplit,
    SplitPart,
    SqrtEncodedImage,
    Window,
    get_full_window,
    materialize_image,
    materialize_split,
    to_float_pair,
)
from .operations import JitArrayOps, JitStepOps
from .plates import Plate, Size
from .sampler import BilinearSampler, CubicSampler, PrecomputedCubicSampler, Sampler

# Larger plates get no optional full-resolution buffers. That saves memory, and triples the render time.
MAX_CACHED_PIXELS = 10_000_000
# A graphic's coverage, or a difference of two, is only a rounding error up to this value.
COVERAGE_EPSILON = 1e-5
_INK_SUPPORT_SIZE = 64


class AuxiliaryInputs(NamedTuple):
    """The artist's optional exact `mask` (H, W) and `clean_plate` (H, W, 4) for one plate, on the canvas."""

    mask: Array | None = None
    clean_plate: Array | None = None


class PreparedLayer(NamedTuple):
    """One layer's time-independent data.

    images: its part of A and of B.
    samplers: one for each image, or none if the layer is static.
    support: (M, M, 2) on A and B, 0 where the layer is transparent. None if that is not known.
    graphics: the maps of A and of B if the layer is flat, and otherwise empty.
    ink_support: like `support`, 0 where those graphics have no coverage.
    """

    images: tuple[CanvasImage, CanvasImage]
    samplers: tuple[Sampler, ...]
    plate_maps: PlateMaps | None
    support: Array | None
    graphics: tuple[GraphicMaps, ...]
    ink_support: Array | None

    def render_alpha(self, side: int, size: Size) -> Array:
        """Return the (H, W) alpha in A (`side` 0) or B (1), or on a backdrop the graphic's coverage."""
        if self.graphics and self.graphics[side].backdrop is not None:
            return self.graphics[side].shape[..., 1]
        return materialize_image(self.images[side], get_full_window(size)).pixels[..., 3]


def prepare_layers(
    solution: Solution,
    plates: tuple[Plate, Plate],
    auxiliary_inputs: tuple[AuxiliaryInputs, AuxiliaryInputs],
    single_frame: bool,
) -> list[PreparedLayer]:
    """Return the layers from back to front. `single_frame` skips buffers that pay off only over many."""
    size = plates[0].size
    use_buffers = size[0] * size[1] <= MAX_CACHED_PIXELS
    precompute = use_buffers and not single_frame

    def encode_image(image: BufferImage) -> CanvasImage:
        return SqrtEncodedImage(image) if solution.perceptual else image

    def create_sampler(image: CanvasImage) -> Sampler:
        if isinstance(image, SplitPart) or (isinstance(image, SqrtEncodedImage) and use_buffers):
            image = materialize_image(image, get_full_window(size))  # too slow to compute for all 12 taps
        if solution.basic_rendering:
            return BilinearSampler(image)
        if precompute and isinstance(image, BufferImage):
            return PrecomputedCubicSampler.from_image(image)
        return CubicSampler(image)

    inputs_a, inputs_b = (
        PlateInputs(
            encode_image(BufferImage(plate.pixels, plate.opaque)),
            None if mask is None else BufferImage(np.ascontiguousarray(mask[..., None])),
            TRANSPARENT if clean_plate is None else encode_image(BufferImage(clean_plate)),
        )
        for plate, (mask, clean_plate) in zip(plates, auxiliary_inputs, strict=True)
    )
    layer_images = extract_layer_images(solution, inputs_a, inputs_b, _JitLayerExtractor(size, use_buffers))
    prepared_layers = []
    for layer, (*images, plate_maps, graphics) in zip(solution.layers, layer_images, strict=True):
        if layer.is_static and precompute:
            images = [
                image if isinstance(image, BufferImage) else materialize_image(image, get_full_window(size))
                for image in images
            ]
        samplers = () if layer.is_static else tuple(map(create_sampler, images))
        is_bounded = layer.mattes is not None and layer.matte_modes == (MatteMode.REFINED, MatteMode.REFINED)
        support = plate_maps.coverage if plate_maps and is_bounded else None
        ink_support = np.dstack([_compute_ink_support(maps) for maps in graphics]) if graphics else None
        prepared_layers.append(
            PreparedLayer((images[0], images[1]), samplers, plate_maps, support, graphics, ink_support)
        )
    return prepared_layers


def _compute_ink_support(maps: GraphicMaps) -> Array:
    """Return an (n, n, 1) map that is positive on and near every pixel that has coverage."""
    has_ink = maps.shape[..., 1] > COVERAGE_EPSILON
    for axis, length in enumerate(has_ink.shape):
        cell_starts = np.arange(_INK_SUPPORT_SIZE) * length // _INK_SUPPORT_SIZE
        has_ink = np.logical_or.reduceat(has_ink, cell_starts, axis)
    # A cell is narrower than a pixel of a tiny plate, whose bilinear footprint the dilation must include.
    radius = 2 + 2 * _INK_SUPPORT_SIZE // min(maps.shape.shape[:2])
    return convolve_separable(has_ink[..., None], [1.0] * (2 * radius + 1))


class CoverageBounds:
    """Conservative pixel bounds, on a canvas of `size`, of where the map `coverage` (n, n) is over 0."""

    def __init__(self, coverage: Array, size: Size) -> None:
        self._is_covered = coverage > 0
        self._width, self._height = size

    def find_window(self) -> Window:
        """Return the bounding box, which is one pixel if the map is empty."""
        rows = _find_pixel_range(self._is_covered.any(axis=1), self._height)
        columns = _find_pixel_range(self._is_covered.any(axis=0), self._width)
        return rows or slice(0, 1), columns or slice(0, 1)

    def find_columns(self, rows: slice) -> slice | None:
        """Return the covered columns within the canvas `rows`, or None if there are none."""
        map_rows = _scale_range(rows.start - 3, rows.stop + 3, self._height, len(self._is_covered))
        return _find_pixel_range(self._is_covered[map_rows].any(axis=0), self._width)


def _find_pixel_range(is_covered: ArrayLike, pixel_count: int) -> slice | None:
    """Return the padded range of the true items of `is_covered` (n,), on an axis of `pixel_count`."""
    indices = np.flatnonzero(is_covered)
    if not len(indices):
        return None
    return _scale_range(int(indices[0]) - 2, int(indices[-1]) + 3, np.size(is_covered), pixel_count)


def _scale_range(start: int, stop: int, source_length: int, target_length: int) -> slice:
    """Map a range to an axis of another length, and pad it by 3 at each end."""
    return slice(
        max(start * target_length // source_length - 3, 0),
        min(stop * target_length // source_length + 4, target_length),
    )


class _JitLayerExtractor(LayerExtractor):
    """Runs the full-resolution steps as JIT kernels. Without `use_buffers`, backgrounds stay lazy."""

    def __init__(self, size: Size, use_buffers: bool) -> None:
        super().__init__(JitArrayOps(size))
        self._size = size
        self._use_buffers = use_buffers

    def split_graphic(
        self, image: CanvasImage, region: Array, has_backdrop: bool
    ) -> tuple[CanvasImage, CanvasImage]:
        part, remainder = split_graphic(
            JitStepOps(self._size), self._read_pixels(image), region, has_backdrop=has_backdrop
        )
        return BufferImage(part), BufferImage(remainder)

    def extract_graphic(self, image: CanvasImage, has_backdrop: bool) -> GraphicMaps:
        return extract_graphic(JitStepOps(self._size), self._read_pixels(image), has_backdrop=has_backdrop)

    def _read_pixels(self, image: CanvasImage) -> Value:
        if isinstance(image, BufferImage):
            return image.pixels
        return materialize_image(image, get_full_window(self._size)).pixels

    def split_cutout(self, image: CanvasImage, region: Array) -> tuple[CanvasImage, CanvasImage]:
        split = CutoutSplit(image, region, to_float_pair(*self._size))
        return self._evaluate_split(split, get_full_window(self._size))

    def extract_foreground(
        self, inputs: PlateInputs, key: Array, fill: Array
    ) -> tuple[CanvasImage, CanvasImage]:
        clean_plate = BufferImage(TRANSPARENT) if inputs.clean_plate is TRANSPARENT else inputs.clean_plate
        if inputs.mask is None:
            window = CoverageBounds(fill[..., 3], self._size).find_window()
        else:
            window = get_full_window(self._size)
        split = KeyedSplit(inputs.image, inputs.mask, clean_plate, key, fill, to_float_pair(*self._size))
        return self._evaluate_split(split, window)

    def _evaluate_split(
        self, split: LayerSplit, foreground_window: Window
    ) -> tuple[CanvasImage, CanvasImage]:
        if self._use_buffers:
            return materialize_split(split, self._size, foreground_window)
        foreground = materialize_image(SplitPart(split, is_background=False), foreground_window)
        return foreground, SplitPart(split, is_background=True)
