"""Extracting each layer from the plates, inside its bounding box."""

from ...frame import stack
from ...frame.graphic_maps import GraphicMaps, extract_graphic
from ...frame.stack import LayerExtractor, PlateInputs
from .boxes import Box, BoxedImage, compute_bounding_box, crop_to_box, get_canvas_points, paste_box
from .builder import Output
from .operations import NodeOps


class BoxedLayerExtractor(LayerExtractor):
    """Returns each foreground as a `BoxedImage`, and each background at `canvas_size`."""

    ops: NodeOps

    def __init__(self, ops: NodeOps, canvas_size: Output) -> None:
        super().__init__(ops)
        self._graph = ops.graph
        self._canvas_size = canvas_size

    def extract_graphic(self, image: Output, has_backdrop: bool) -> GraphicMaps:
        shape, ink, *backdrop = self.ops.run_step(_extract_graphic, [image], {"has_backdrop": has_backdrop})
        return GraphicMaps(shape, ink, backdrop[0] if backdrop else None)

    def split_cutout(self, image: Output, region: Output) -> tuple[BoxedImage, Output]:
        box = compute_bounding_box(self._graph, region, self._canvas_size)
        cropped = crop_to_box(self._graph, image, box)
        weight = self._graph.sample(region, get_canvas_points(self._graph, cropped, box))
        return self._assemble_layers(image, box, *self.ops.run_fused(_split_by_weight, cropped, weight))

    def extract_foreground(
        self, inputs: PlateInputs, key: Output, fill: Output
    ) -> tuple[BoxedImage | Output, Output]:
        # An exact mask is read at render time, so the stored matte does not bound it.
        if inputs.mask is not None:
            return super().extract_foreground(inputs, key, fill)
        graph = self._graph
        box = compute_bounding_box(graph, key.split()[3].max(fill.split()[3]), self._canvas_size)
        cropped = crop_to_box(graph, inputs.image, box)
        clean_plate = crop_to_box(graph, inputs.clean_plate, box)
        points = get_canvas_points(graph, cropped, box)
        # An unlinked clean plate is a single value. Splitting it inside the group would cost a second pass.
        foreground, background = self.ops.run_fused(
            _extract_foreground,
            cropped,
            graph.sample(key, points),
            graph.sample(fill, points),
            *clean_plate.split(),
        )
        return self._assemble_layers(inputs.image, box, foreground, background)

    def _assemble_layers(
        self, image: Output, box: Box, foreground: Output, background: Output
    ) -> tuple[BoxedImage, Output]:
        return BoxedImage(foreground, box), paste_box(self._graph, background, box, image, clear=False)


def _extract_graphic(ops: NodeOps, image: Output, *, has_backdrop: bool) -> tuple[Output, ...]:
    """A group cannot output None, so a missing backdrop is left out."""
    maps = extract_graphic(ops, image, has_backdrop=has_backdrop)
    return tuple(output for output in maps if output is not None)


def _split_by_weight(ops: NodeOps, image: Output, weight: Output) -> tuple[Output, Output]:
    return stack.split_by_weight(ops, image, weight.split()[0])


def _extract_foreground(
    ops: NodeOps, image: Output, key: Output, fill: Output, *clean_channels: Output
) -> tuple[Output, Output]:
    return stack.extract_keyed_foreground(ops, PlateInputs(image, None, ops.join(*clean_channels)), key, fill)
