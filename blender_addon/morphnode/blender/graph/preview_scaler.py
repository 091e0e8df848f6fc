"""A preview: the same formula on a smaller canvas, whose result is enlarged again."""

from ...frame.formula import INVERSE_GRID_SIZE
from .builder import XY_MASK, Graph, Output
from .canvas import create_blank_image, resample_image


class PreviewScaler:
    """Resamples between `canvas_size` and the smaller `size`. With a `divisor` of 1, images pass through."""

    def __init__(self, graph: Graph, seed: Output, canvas_size: Output, divisor: Output) -> None:
        self._graph = graph
        self._divisor = divisor
        self._is_enabled = divisor > 1
        self._seed = graph.add_switch(self._is_enabled, seed)
        self.size = self._divide_size(canvas_size)
        self._reduced_points = self._create_grid(self.size)
        self._canvas_points = self._create_grid(canvas_size)

    def reduce_image(self, image: Output) -> Output:
        """Resample `image` from the canvas to `size`."""
        return self._resample_at_points(image, self._reduced_points)

    def enlarge_image(self, image: Output) -> Output:
        """Resample `image` from `size` to the canvas."""
        return self._resample_at_points(image, self._canvas_points)

    def reduce_map(self, image: Output) -> Output:
        """Reduce a square map by the divisor, but not below the formula's coarse grids."""
        map_size = self._graph.get_size(image)
        size = self._divide_size(map_size).max(map_size.min(INVERSE_GRID_SIZE))
        return self._resample_at_points(image, self._create_grid(size))

    def _divide_size(self, size: Output) -> Output:
        return (size / self._divisor + 0.5).floor().max(XY_MASK)

    def _create_grid(self, size: Output) -> Output:
        return self._graph.get_pixel_grid(create_blank_image(self._graph, self._seed, size))

    def _resample_at_points(self, image: Output, points: Output) -> Output:
        return resample_image(self._graph, image, self._is_enabled, points)["image"]
