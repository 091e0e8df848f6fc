"""Resampling images onto the canvas.

Nodes can resize an image but cannot create one, so many functions take a `seed`, which is any image.
"""

import bpy

from .builder import COLOR, EXTEND_BORDER, FLOAT, UNIT_Z, VECTOR, XY_MASK, Graph, Output, Value, shared_group
from .crop import CENTERED_CROP, Crop, apply_gain, map_to_source, swap_xy

FIT_MODES = ("FILL", "FIT", "STRETCH", "NONE")
MAX_FINITE = 1e30


@shared_group(seed=COLOR)
def get_render_size(graph: Graph, seed: Output) -> dict[str, Output]:
    """Return the `size` of the render, after its percentage and any crop to the render region."""
    scaled = graph.call_node("CompositorNodeScale", {0: seed, "Type": "Render Size"})[0]
    info = graph.call_node_named("CompositorNodeImageInfo", {0: scaled})
    # The Dimensions output would round an odd size up.
    return {"size": info["Resolution"].multiply_add(info["Scale"], 0.5).floor()}


@shared_group(a=COLOR, render_size=VECTOR, use_size_of_a=FLOAT, max_side=FLOAT)
def compute_canvas_size(
    graph: Graph, a: Output, render_size: Output, use_size_of_a: Output, max_side: Output
) -> dict[str, Output]:
    """Return the `size` of the render or of A, and that size `limited` to `max_side` pixels a side."""
    size_of_a = graph.call_node_named("CompositorNodeImageInfo", {0: a})["Dimensions"]
    size = (render_size.lerp(size_of_a, use_size_of_a * (size_of_a.split()[0] > 0)) + 0.5).floor()
    width, height, _ = size.split()
    reduction = (max_side / width.max(height)).min(1)
    return {"size": size, "limited": size.multiply_add(reduction, 0.5).floor().max(1)}


def fit_to_canvas(
    graph: Graph,
    image: Value,
    seed: Value,
    size: Value,
    fit_mode: Value,
    expand: Value,
    *,
    nearest: bool,
    crop: Crop = CENTERED_CROP,
) -> dict[str, Output]:
    """Return `image` resampled to `size`, and the `scale` and `shift` that map canvas points to its points.

    `fit_mode` is an index into FIT_MODES. A constant color stays a single value unless `expand` is 1.
    With `nearest`, upscaling uses nearest-neighbor sampling. Only FILL uses the window and the roll of
    `crop`. With a roll the result also has a `shear`, which `map_to_source` applies.
    """
    has_roll = crop.roll is not None
    arguments = image, seed, size, fit_mode, expand, crop.window, crop.roll or 0.0
    fitted = _fit_to_canvas(graph, *arguments, nearest=nearest, has_roll=has_roll)
    return fitted if crop.gain is None else fitted | {"image": apply_gain(graph, fitted["image"], crop.gain)}


@shared_group(image=COLOR, seed=COLOR, size=VECTOR, fit_mode=FLOAT, expand=FLOAT, window=VECTOR, roll=FLOAT)
def _fit_to_canvas(
    graph: Graph,
    image: Output,
    seed: Output,
    size: Output,
    fit_mode: Output,
    expand: Output,
    window: Output,
    roll: Output,
    *,
    nearest: bool,
    has_roll: bool,
) -> dict[str, Output]:
    info = graph.call_node_named("CompositorNodeImageInfo", {0: image})
    image_size = info["Dimensions"]
    location = info["Location"]
    is_image = image_size.split()[0] > 0
    is_fill, is_fit, is_stretch, is_none = (abs(fit_mode - index) < 0.5 for index in range(len(FIT_MODES)))
    roll *= is_fill
    crop_zoom = (window.split()[2] - 1).multiply_add(is_fill, 1)
    size_xy = size * XY_MASK
    differences = abs(image_size - size_xy) + abs(info["Resolution"] - size_xy) + abs(location)
    differs = (
        graph.add_math("LENGTH", differences) + abs(info["Rotation"]) + abs(roll) + crop_zoom
    ) > 1 + 1e-4
    needs_resampling = differs * is_image.max(expand)

    ratio_x, ratio_y, _ = (size / image_size).split()
    uniform_zoom = ratio_x.max(ratio_y) * is_fill + ratio_x.min(ratio_y) * is_fit + is_none
    zoom = graph.combine_vector(
        ratio_x.multiply_add(is_stretch, uniform_zoom), ratio_y.multiply_add(is_stretch, uniform_zoom)
    )
    # The edges of an image that does not cover the canvas are snapped to pixel boundaries.
    has_border = is_fit + is_none
    extent = (zoom * image_size).lerp(zoom.multiply_add(image_size, 0.5).floor().max(1), has_border)
    half_pixel_offset = graph.add_math("FRACTION", (size - extent) * 0.5)
    center = location + half_pixel_offset * (-1.0, 1.0, 0.0) * has_border

    # This is `Placement.compute_matrix`. `window_size` is that of the window's bounding box, in image units.
    mapping = {"scale": size / extent}
    window_size = mapping["scale"]
    if has_roll:
        mapping["scale"] *= graph.add_math("COSINE", roll)
        mapping["shear"] = swap_xy(graph, size) / extent * (-1.0, 1.0, 0.0) * graph.add_math("SINE", roll)
        window_size = abs(mapping["scale"]) + abs(mapping["shear"])
        crop_zoom = crop_zoom.max(window_size.split()[0].max(window_size.split()[1]) * is_fill)
    mapping = {name: vector / crop_zoom for name, vector in mapping.items()}
    extent *= crop_zoom
    max_offset = ((1 - window_size / crop_zoom) * 0.5).max(0) * is_fill
    pivot = map_to_source(graph, mapping | {"shift": size * 0.0}, center / size + 0.5)
    mapping["shift"] = (window.clamp(-max_offset, max_offset) + 0.5 - pivot) * XY_MASK + UNIT_Z

    canvas = create_blank_image(graph, graph.add_switch(needs_resampling, seed), size)
    points = map_to_source(graph, mapping, graph.get_pixel_grid(canvas))
    x, y, _ = location.split()
    translation = {0: graph.add_switch(needs_resampling, image), "X": -x, "Y": -y}
    source = graph.call_node("CompositorNodeTranslate", translation)[0]
    # Together with the bilinear sample, this blur approximates a tent filter of width `reduction`.
    reduction = image_size / extent
    variance_x, variance_y, _ = (reduction.multiply_add(reduction, -1) / 6).max(0).split()
    sigma = graph.combine_vector(graph.add_math("SQRT", variance_x), graph.add_math("SQRT", variance_y))
    resampled = graph.sample(graph.blur(source, sigma), points)
    if nearest:
        reduction_x, reduction_y, _ = reduction.split()
        is_upscaled = reduction_x.max(reduction_y) < 1.0001
        resampled = graph.add_switch(is_upscaled, graph.sample(source, points, "Nearest"), resampled)

    coverage_x, coverage_y, _ = (0.5 - abs(points - 0.5)).multiply_add(extent, 0.5).clamp().split()
    coverage = (coverage_x * coverage_y).max(1 - has_border * is_image)
    masked = graph.call_node("CompositorNodeSetAlpha", {0: resampled, 1: coverage, "Type": "Apply Mask"})[0]
    return {"image": graph.add_switch(needs_resampling, masked, image), **mapping}


@shared_group(seed=COLOR, size=VECTOR, min_side=FLOAT)
def plan_halving(graph: Graph, seed: Output, size: Output, min_side: Output) -> dict[str, Output]:
    """Return the `size` after one step of the proxy's downsampling, then the arguments of `resample_image`.

    A side is halved if it is even, and its half is at least `min_side` pixels.
    """
    half_size = (size * 0.5).floor()
    sides = zip(size.split()[:2], half_size.split()[:2], strict=True)
    halves_x, halves_y = (
        (half > min_side - 0.5) * (side < half.multiply_add(2, 0.5)) for side, half in sides
    )
    enabled = halves_x.max(halves_y)
    new_size = size.lerp(half_size, graph.combine_vector(halves_x, halves_y))
    points = graph.get_pixel_grid(create_blank_image(graph, graph.add_switch(enabled, seed), new_size))
    return {"size": new_size, "enabled": enabled, "points": points}


@shared_group(image=COLOR, enabled=FLOAT, points=VECTOR)
def resample_image(graph: Graph, image: Output, enabled: Output, points: Output) -> dict[str, Output]:
    """If `enabled`, sample `image` at `points`. That halves it without the slow blur of `fit_to_canvas`."""
    return {"image": graph.add_switch(enabled, graph.sample(graph.add_switch(enabled, image), points), image)}


@shared_group(image=COLOR)
def replace_non_finite(graph: Graph, image: Output) -> dict[str, Output]:
    """Replace NaN and infinity, which sampling would spread, with the mean of the finite neighbors."""

    def apply_box_blur(channels: list[Output]) -> list[Output]:
        inputs = {0: graph.combine_color(*channels), "Size": 1.0, "Type": "Flat"}
        return graph.call_node("CompositorNodeBlur", inputs)[0].split()

    # Maximum returns its first operand if the second is NaN.
    clamped = [graph.add_math("MAXIMUM", -MAX_FINITE, channel).min(MAX_FINITE) for channel in image.split()]
    weights = [abs(channel) < MAX_FINITE for channel in clamped]
    values = [channel * weight for channel, weight in zip(clamped, weights, strict=True)]
    sums = apply_box_blur(values)
    counts = apply_box_blur(weights)
    channels = (
        (total / count).multiply_add(1 - weight, value)
        for value, weight, total, count in zip(values, weights, sums, counts, strict=True)
    )
    return {"image": graph.combine_color(*channels)}


@shared_group(image=COLOR, seed=COLOR, enabled=FLOAT, size=VECTOR, origin=VECTOR)
def crop_or_pad(
    graph: Graph, image: Output, seed: Output, enabled: Output, size: Output, origin: Output, *, extend: bool
) -> dict[str, Output]:
    """If `enabled`, return the `size` pixels of `image` from the lower-left pixel `origin`.

    Pixels outside `image` repeat its border with `extend`, and are transparent otherwise.
    """
    image_size = graph.get_size(image)
    canvas = create_blank_image(graph, graph.add_switch(enabled, seed), size)
    points = graph.get_pixel_grid(canvas, size / image_size, origin / image_size)
    inputs = {0: graph.add_switch(enabled, image), 1: points, "Interpolation": "Nearest"}
    sampled = graph.call_node("CompositorNodeMapUV", inputs | (EXTEND_BORDER if extend else {}))[0]
    return {"image": graph.add_switch(enabled, sampled, image)}


def create_blank_image(graph: Graph, seed: Output, size: Output) -> Output:
    """Return an image of exactly `size` with arbitrary pixels, or a single value if `seed` is one."""
    return _create_blank_image(graph, seed, size)["image"]


@shared_group(seed=COLOR, size=VECTOR)
def _create_blank_image(graph: Graph, seed: Output, size: Output) -> dict[str, Output]:
    if bpy.app.version >= (5, 2):  # its Blank Image node needs no resampling
        is_image = graph.get_size(seed).split()[0] > 0
        (image,) = graph.call_node("CompositorNodeBlankImage", {"Size": (size * is_image).max(1)})
        return {"image": graph.add_switch(is_image, image)}
    # The Scale node rounds an odd size up, so scale to a larger size and crop.
    width, height, _ = size.split()
    inputs = {0: seed, "Type": "Absolute", "X": width + 2, "Y": height + 2, "Interpolation": "Nearest"}
    return {"image": graph.crop(graph.call_node("CompositorNodeScale", inputs)[0], width, height)}
