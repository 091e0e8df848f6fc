"""The layer stack: extracting each layer's images from two plates, and blending one layer of a frame."""

from collections.abc import Sequence
from typing import NamedTuple

from . import graphic_maps, graphics, matting, pixels
from .formula import PlateMaps
from .graphic_maps import GraphicMaps
from .operations import Operations, PointwiseOperations, Value
from .solution import LayerSpec, MatteMode
from .tint import add_tint, estimate_mean_colors, pull_toward_tint

_CUTOUT_MODES = (MatteMode.ALPHA, MatteMode.COMPONENT)


class PlateInputs(NamedTuple):
    """The full-resolution inputs for A or B, with colors in the encoding of the blend.

    image: premultiplied RGBA.
    mask: the artist's exact one-channel mask, or None.
    clean_plate: the artist's RGBA background, or a transparent constant.
    """

    image: Value
    mask: Value
    clean_plate: Value


class LayerImages(NamedTuple):
    """One layer's full-resolution RGBA from A and from B. `plate_maps` is None with basic rendering.

    `graphics` has the maps of A and of B if the layer is flat, and is otherwise empty.
    """

    a: Value
    b: Value
    plate_maps: PlateMaps | None
    graphics: tuple[GraphicMaps, ...] = ()


class LayerExtractor:
    """Splits two plates into layers. A subclass may override the full-resolution methods for speed."""

    def __init__(self, ops: Operations[Value]) -> None:
        self.ops = ops

    def extract_layers(
        self,
        specs: Sequence[LayerSpec],
        fields: Sequence[Value],
        mattes: Sequence[Value],
        inputs_a: PlateInputs,
        inputs_b: PlateInputs,
    ) -> list[LayerImages]:
        """Extract each layer from what the layers in front of it leave.

        The three sequences and the result have one item for each layer, from back to front. `fields` are
        (N, N, 4), and `mattes` are (M, M, 2), or None for the base layer.
        """
        ops = self.ops
        remainders = [inputs_a, inputs_b]
        layers = []
        occlusion = ops.join(0.0, 0.0)
        for spec, field, matte_pair in reversed(list(zip(specs, fields, mattes, strict=True))):
            images = [remainder.image for remainder in remainders]
            coverage = ops.join(1.0, 1.0)
            next_occlusion = occlusion
            if matte_pair is not None and spec.is_flat:
                regions = ops.split(matte_pair, 1, 1)
                coverage = ops.join(*regions)
                for side, region in enumerate(regions):
                    has_backdrop = spec.matte_modes[side] is MatteMode.REFINED
                    images[side], remainder = self.split_graphic(images[side], region, has_backdrop)
                    remainders[side] = remainders[side]._replace(image=remainder)
            elif matte_pair is not None:
                holes = []
                inpainted_regions = []
                dilated_mattes = ops.split(matting.dilate_matte(ops, matte_pair), 1, 1)
                for side, matte in enumerate(ops.split(matte_pair, 1, 1)):
                    inputs = remainders[side]
                    mode = spec.matte_modes[side]
                    hole = matte if mode is MatteMode.PLAIN else dilated_mattes[side]
                    clean_plate = ops.sample(inputs.clean_plate, ops.get_pixel_grid(matte))
                    clean_alpha = ops.split(clean_plate, 3, 1)[1]
                    images[side], background = self._extract_layer(inputs, matte, hole, clean_alpha, mode)
                    remainders[side] = inputs._replace(image=background)
                    holes.append(hole)
                    inpainted_regions.append(hole * (0.0 if mode in _CUTOUT_MODES else 1 - clean_alpha))
                coverage = ops.join(*holes)
                next_occlusion = ops.maximum(occlusion, ops.join(*inpainted_regions))
            a, b = images
            if spec.is_flat:
                graphic_a, graphic_b = map(self.extract_graphic, images, spec.has_backdrops)
                depth_gain = graphics.estimate_depth_gain(ops, graphic_a.shape, graphic_b.shape, field)
                plate_maps = PlateMaps((), occlusion, coverage, depth_gain)
                layers.append(LayerImages(a, b, plate_maps, (graphic_a, graphic_b)))
            else:
                mean_colors = estimate_mean_colors(ops, a, b, field, occlusion)
                layers.append(LayerImages(a, b, PlateMaps(mean_colors, occlusion, coverage)))
            occlusion = next_occlusion
        return layers[::-1]

    def _extract_layer(
        self, inputs: PlateInputs, matte: Value, hole: Value, clean_alpha: Value, mode: MatteMode
    ) -> tuple[Value, Value]:
        """Return the layer and the remainder of one plate. The three maps are (M, M, 1)."""
        ops = self.ops
        if mode in _CUTOUT_MODES:
            return self.split_cutout(inputs.image, hole if mode is MatteMode.COMPONENT else hole * 0.0 + 1.0)
        proxy = ops.sample(inputs.image, ops.get_pixel_grid(matte))
        background = matting.inpaint_background(ops, proxy, hole)
        if mode is MatteMode.REFINED:
            key = matting.fit_color_key(ops, proxy, matte, background, sigma=matting.EDGE_SIGMA)
        else:
            key = ops.join(ops.join(0.0, 0.0, 0.0), matte)
        fill = matting.build_fill(
            ops, proxy, matte, hole, background, clean_alpha, is_exact=mode is not MatteMode.REFINED
        )
        return self.extract_foreground(
            inputs if mode is MatteMode.EXACT else inputs._replace(mask=None), key, fill
        )

    def split_graphic(self, image: Value, region: Value, has_backdrop: bool) -> tuple[Value, Value]:
        """Return a flat graphic's part under `region` (M, M, 1), and the remainder."""
        return graphic_maps.split_graphic(self.ops, image, region, has_backdrop=has_backdrop)

    def extract_graphic(self, image: Value, has_backdrop: bool) -> GraphicMaps:
        """Return the maps of one side of a flat layer."""
        return graphic_maps.extract_graphic(self.ops, image, has_backdrop=has_backdrop)

    def split_cutout(self, image: Value, region: Value) -> tuple[Value, Value]:
        """Return the parts of `image` inside and outside the low-resolution `region` (M, M, 1)."""
        ops = self.ops
        return split_by_weight(ops, image, ops.split(ops.sample(region, ops.get_pixel_grid(image)), 1)[0])

    def extract_foreground(self, inputs: PlateInputs, key: Value, fill: Value) -> tuple[Value, Value]:
        """Return the foreground and the background, given the low-resolution `key` and `fill` (M, M, 4)."""
        ops = self.ops
        grid = ops.get_pixel_grid(inputs.image)
        return extract_keyed_foreground(ops, inputs, ops.sample(key, grid), ops.sample(fill, grid))


def split_by_weight(ops: PointwiseOperations[Value], image: Value, weight: Value) -> tuple[Value, Value]:
    """Return `image * weight` and `image * (1 - weight)`. `weight` has the size of `image`."""
    channels = ops.split(image, 1, 1, 1, 1)
    inside = ops.join(*(channel * weight for channel in channels))
    outside = ops.join(*(channel * (1 - weight) for channel in channels))
    return inside, outside


def extract_keyed_foreground(
    ops: PointwiseOperations[Value], inputs: PlateInputs, key: Value, fill: Value
) -> tuple[Value, Value]:
    """Split `inputs.image` by its mask, or else by the color `key`. `key` and `fill` have its size."""
    matte = pixels.apply_color_key(ops, inputs.image, key) if inputs.mask is None else ops.clamp(inputs.mask)
    return pixels.extract_foreground(ops, inputs.image, matte, fill, inputs.clean_plate)


def blend_layer(
    ops: PointwiseOperations[Value],
    spec: LayerSpec,
    warped_a: Value,
    warped_b: Value,
    mix: Value,
    tint: Value,
    white_level: Value,
    s: Value,
) -> Value:
    """Return one layer of a frame. `mix` and `tint` are from `FrameMaps`, at the size of the images.

    `s` is the frame's style time, a constant.
    """
    image = pixels.blend_images(
        ops, warped_a, warped_b, mix, bounded=spec.bounded, corrected=bool(spec.style_count)
    )
    if tint is None:
        return image
    return (
        add_tint(ops, image, tint, white_level)
        if spec.is_same_content
        else pull_toward_tint(ops, image, tint, s)
    )


def compute_subject_matte(
    ops: PointwiseOperations[Value], spec: LayerSpec, image: Value, coverage: Value
) -> Value:
    """Return a rendered layer's part of the matte pass: its alpha, or a keyed graphic's `coverage`."""
    return coverage if any(spec.has_backdrops) else ops.split(image, 3, 1)[1]
