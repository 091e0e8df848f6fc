"""The frame formula's operations as compositor nodes, with y up."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature
from itertools import accumulate, chain, count, islice, pairwise
from typing import Any

from ...frame.operations import Operations
from .boxes import BoxedImage
from .builder import FLOAT, UNIT_Z, XY_MASK, Graph, Output, Value, is_multichannel, shared_group
from .canvas import create_blank_image


class NodeOps(Operations[Output]):
    """Adds the nodes of each operation to `graph`. Each formula step becomes a shared group."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run_step(self, function: Callable[..., Any], values: Sequence[Value], options: dict[str, Any]) -> Any:
        return self._add_group(NodeOps, function, values, options)

    def run_fused(self, function: Callable[..., Any], *values: Value, **options: Any) -> Any:
        """Run `function` as one group with its steps inlined. From Blender 5.2 each group costs a pass.

        A node whose inputs are all single values splits that pass, so `function` should contain none.
        """
        return self._add_group(_InlineNodeOps, function, values, options)

    def _add_group(
        self,
        ops_class: type["NodeOps"],
        function: Callable[..., Any],
        values: Sequence[Value],
        options: dict[str, Any],
    ) -> Any:
        socket_types = (value.socket_type if isinstance(value, Output) else FLOAT for value in values)
        socket_names = chain(islice(signature(function).parameters, 1, None), map(str, count(1)))

        @shared_group(**dict(zip(socket_names, socket_types, strict=False)))
        @wraps(function)
        def build_group(graph: Graph, *inputs: Output, **options: Any) -> dict[str, Output]:
            results = function(ops_class(graph), *inputs, **options)
            outputs = results if isinstance(results, tuple) else (results,)
            return {f"result {number}": output for number, output in enumerate(outputs, 1)}

        first, *rest = build_group(self.graph, *values, **options).values()
        return (first, *rest) if rest else first

    def split(self, image: Output, *channel_counts: int) -> list[Output]:
        if image.socket_type == FLOAT:
            return [image]
        channels = image.split()
        return [
            self.join(*channels[start:end]) for start, end in pairwise(accumulate(channel_counts, initial=0))
        ]

    def join(self, *parts: Output | float) -> Output:
        match parts:
            case [Output() as only_part]:
                return only_part
            case [Output() as point, Output() as second_point] if is_multichannel(second_point):
                parts = (*point.split()[:2], *second_point.split()[:2])
            case [Output() as color, scalar] if is_multichannel(color):
                parts = (*color.split()[:3], scalar)
        return self.graph.combine_color(*parts) if len(parts) == 4 else self.graph.combine_vector(*parts)

    def minimum(self, x: Value, y: Value) -> Output:
        return self.graph.add_math("MINIMUM", x, y)

    def maximum(self, x: Value, y: Value) -> Output:
        return self.graph.add_math("MAXIMUM", x, y)

    def floor(self, x: Output) -> Output:
        return x.floor()

    def signed_sqrt(self, x: Output) -> Output:
        return self.graph.add_math("SQRT", abs(x)) * self.graph.add_math("SIGN", x)

    def greater(self, x: Output, y: Value) -> Output:
        return x > y

    def get_width(self, image: Output) -> Output:
        return self.graph.get_size(image).split()[0]

    def get_pixel_grid(self, image: Output, max_size: int | None = None) -> Output:
        return self.graph.get_pixel_grid(self.graph.crop(image, max_size, max_size) if max_size else image)

    def sample(self, image: Output | BoxedImage, points: Output) -> Output:
        if isinstance(image, BoxedImage):
            return self.graph.sample(image.image, image.box.to_box_points(points))
        # Arithmetic may have changed z, by which Map UV multiplies its result.
        return self.graph.sample(image, points.multiply_add(XY_MASK, UNIT_Z))

    def blur(self, image: Output, sigma: Output | float) -> Output:
        return self.blur_pixels(image, sigma * self.get_width(image))

    def reduce_to_constant(self, uniform_image: Output) -> Output:
        return self.graph.sample(uniform_image, self.graph.combine_vector(0.5, 0.5, 1.0))

    def upsample(self, image: Output, reference: Output) -> Output:
        return _restore_scalar(image, self.graph.sample(image, self.get_pixel_grid(reference)))

    def halve_image(self, image: Output) -> Output:
        size = self.graph.get_size(image).multiply_add(0.5, 0.75).floor().max(2)
        return self.upsample(image, create_blank_image(self.graph, image, size))

    def blur_pixels(self, image: Output, sigma: Output | float) -> Output:
        return _restore_scalar(image, self.graph.blur(image, sigma))

    def lerp(self, start: Output, end: Value, weight: Value) -> Output:
        return start.lerp(end, weight)


class _InlineNodeOps(NodeOps):
    def run_step(self, function: Callable[..., Any], values: Sequence[Value], options: dict[str, Any]) -> Any:
        return function(self, *values, **options)


def _restore_scalar(original: Output, filtered: Output) -> Output:
    """A filter node outputs a color even if its input is a scalar."""
    return filtered.split()[0] if original.socket_type == FLOAT else filtered
