"""The low-resolution half of the frame formula: one layer's warp and blend maps at one time.

`pixels` has the full-resolution half. Points and offsets are in canvas units, and the formula holds with y
up or down. `t` is content time and `s` is style time, from 0 (A) to 1 (B). A blend weight is B's fraction.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .operations import Operations, PointwiseOperations, SamplingOperations, Value, formula_step
from .solution import TIME_SLICES, LayerSpec
from .tint import compute_tint, limit_blend_bias

# The warp is inverted by damped fixed-point iteration, on a grid of this many pixels a side.
INVERSE_GRID_SIZE = 128
INVERSE_ITERATIONS = 10
INVERSE_DAMPING = 0.8
# The tangent of the rotation from the halfway image to either end up to which those steps converge unaided.
MAX_PLAIN_TANGENT = 1.2
# A fraction of the morph.
MAX_TIME_OFFSET = 0.95
# The distance outside the image at which a mirrored sample's weight reaches 0. Further out it would repeat
# the subject, and a shorter falloff shows as a band along the border.
MIRROR_FALLOFF = 0.35
# Without mirroring, a sample's weight falls off over the margin inside the border, and reaches 0 at the
# tolerance outside it.
BORDER_MARGIN = 0.06
BORDER_TOLERANCE = 0.004
# How much an inpainted area takes from an image of a different scene: just enough not to look smeared.
CROSS_SCENE_FILL_WEIGHT = 0.3
# Within about this time of an end, a flat graphic's interpolated outline fades into the plate's own edge.
OUTLINE_FADE_DURATION = 0.02


class TimeOffsets(NamedTuple):
    """How early each point of A changes, as a fraction of the morph. Each is (n, n, 1) or a constant."""

    content: Value
    style: Value


class StoredMaps(NamedTuple):
    """The maps of a `Layer` that the formula reads."""

    field: Value
    atlas: Value
    arrival_map: Value


class PlateMaps(NamedTuple):
    """The maps that `LayerExtractor` derives for a layer from the plates.

    mean_colors: the low-frequency colors of A and of B, each (n, n, 3) on the halfway image.
    occlusion: (M, M, 2) on A and B, 1 where front layers cover this one, so that its pixels are inpainted.
    coverage: (M, M, 2) on A and B, 1 where the layer has content.
    depth_gain: (n, n, 1) on the halfway image. Flat graphics have this in place of `mean_colors`.
    """

    mean_colors: tuple[Value, ...]
    occlusion: Value
    coverage: Value
    depth_gain: Value = None


class FrameMaps(NamedTuple):
    """One layer at one time, as (N, N, C) maps on the output frame.

    offsets: 4 channels, from each pixel to its source in A and in B.
    mix: 4 channels, the color residual and the blend weight. Flat graphics have no residual, and in its
        place the outline's time, the depth gain, and the outline's weight against a dissolve.
    tint: the result of `compute_tint`, which compensates for an underweighted side. None with basic
        rendering, for flat graphics, and for the static background of two scenes.
    points: 2 channels, the position of each pixel on the layer's stored maps.
    field, time_offset: the layer's field and content time offset at `points`.
    """

    offsets: Value
    mix: Value
    tint: Value
    points: Value
    field: Value
    time_offset: Value


def compute_frame_maps(
    ops: SamplingOperations[Value],
    spec: LayerSpec,
    stored: StoredMaps,
    plate_maps: PlateMaps | None,
    t: Value,
    s: Value,
    generator_strength: Value,
    time_offsets: TimeOffsets,
) -> FrameMaps:
    """Evaluate one layer at the remapped times `t` and `s`. `plate_maps` is None with basic rendering."""
    field = stored.field
    content_offset, style_offset = sample_time_offsets(ops, field, 0.5 if spec.halfway else t, *time_offsets)
    t = apply_time_offset(ops, t, content_offset)
    s = apply_time_offset(ops, s, style_offset)
    if spec.halfway and not spec.is_static:
        points = invert_warp(ops, field, t)
        field = ops.sample(field, points)
        t, s, content_offset = (_sample_scalar(ops, image, points) for image in (t, s, content_offset))
    else:
        points = ops.get_pixel_grid(field)
    offsets = compute_source_offsets(ops, field, t, halfway=spec.halfway)

    residual = ops.join(0.0, 0.0, 0.0)
    weight = s
    if spec.style_count:
        residual, weight_residual = sample_correction(
            ops, stored.atlas, points, t, s, style_count=spec.style_count
        )
        residual = residual * generator_strength
        weight = s + weight_residual * generator_strength
    if plate_maps is None:
        offsets, mix = mirror_borders(
            ops, offsets, weight, residual, has_border_detail=spec.has_border_detail
        )
        return FrameMaps(offsets, mix, None, points, field, content_offset)
    if spec.is_flat:
        depth_gain = _sample_scalar(ops, plate_maps.depth_gain, points)
        mix = _compute_graphic_mix(ops, t, s, depth_gain, generator_strength)
        return FrameMaps(offsets, mix, None, points, field, content_offset)

    arrival = ops.sample(stored.arrival_map, points) if spec.has_arrival_map else ops.join(0.0, 0.0, 0.0, 0.0)
    invalid_weights = compute_invalid_weights(
        ops,
        offsets,
        plate_maps.occlusion,
        plate_maps.coverage,
        t,
        s,
        has_border_detail=spec.has_border_detail,
        is_same_scene=spec.is_same_scene,
    )
    mix, tint_weight = resolve_blend(ops, residual, weight, s, arrival, generator_strength, invalid_weights)
    color_a, color_b = plate_maps.mean_colors
    if not spec.has_tint:
        mix = limit_blend_bias(ops, color_a, color_b, points, mix, tint_weight)
        return FrameMaps(offsets, mix, None, points, field, content_offset)
    tint = compute_tint(ops, color_a, color_b, points, tint_weight, is_same_content=spec.is_same_content)
    return FrameMaps(offsets, mix, tint, points, field, content_offset)


@formula_step
def compute_source_offsets(
    ops: PointwiseOperations[Value], field: Value, t: Value, *, halfway: bool
) -> Value:
    """Return four channels: the offsets from a point's position at time `t` to its positions in A and B."""
    to_a, to_b = ops.split(field, 2, 2)
    if not halfway:
        return ops.join(to_a * t, to_b * (1 - t))
    chord = (to_b - to_a) * 0.5
    bend = (to_a + to_b) * (t * (1 - t))
    return ops.join(bend - chord * t, bend + chord * (1 - t))


@formula_step
def compute_invalid_weights(
    ops: SamplingOperations[Value],
    offsets: Value,
    occlusion: Value,
    coverage: Value,
    t: Value,
    s: Value,
    *,
    has_border_detail: tuple[bool, bool],
    is_same_scene: bool,
) -> Value:
    """Return a channel for A and one for B, up to 1 where the sample is inpainted or outside the image."""
    grid = ops.get_pixel_grid(offsets)
    # Occlusion fades out at times 0 and 1, where the layers must composite to exactly the plate.
    envelope = ops.maximum(t * (1 - t), s * (1 - s)) * 4
    if is_same_scene:
        occlusion_weight = ops.minimum(envelope * 4, 1.0)
    else:
        occlusion_weight = envelope * envelope * CROSS_SCENE_FILL_WEIGHT
    weights = []
    for side, offset in enumerate(ops.split(offsets, 2, 2)):
        points = grid + offset
        invalid = ops.split(ops.sample(occlusion, points), 1, 1)[side] * occlusion_weight
        if has_border_detail[side]:
            invalid = ops.maximum(invalid, 1 - compute_frame_visibility(ops, grid, points))
        weights.append(invalid * ops.split(ops.sample(coverage, points), 1, 1)[side])
    return ops.join(*weights)


def compute_frame_visibility(ops: PointwiseOperations[Value], grid: Value, points: Value) -> Value:
    """Return 1 where the pixels `grid` sample at `points` inside the image, falling to 0 at its border."""
    margin = ops.minimum(0.5 - abs(grid - 0.5), BORDER_MARGIN) + BORDER_TOLERANCE
    inside = ops.clamp((0.5 + BORDER_TOLERANCE - abs(points - 0.5)) / margin)
    inside_x, inside_y = ops.split(_smoothstep(inside), 1, 1)
    return inside_x * inside_y


@formula_step
def resolve_blend(
    ops: PointwiseOperations[Value],
    residual: Value,
    weight: Value,
    s: Value,
    arrival: Value,
    generator_strength: Value,
    invalid_weights: Value,
) -> tuple[Value, Value]:
    """Apply the arrival-time map to the blend `weight`, and bias it toward the side that is valid.

    Return `FrameMaps.mix`, and the tint weight: B's target fraction of the color minus its actual fraction.
    """
    arrival_time, arrival_rate, arrival_weight, alpha_difference = ops.split(arrival, 1, 1, 1, 1)
    invalid_a, invalid_b = ops.split(invalid_weights, 1, 1)
    arrival_weight = arrival_weight * generator_strength
    alpha_difference = alpha_difference * generator_strength
    weight = ops.clamp(weight)
    correction_weight = (1 - arrival_weight) * (1 - invalid_a) * (1 - invalid_b)
    target_fraction = ops.lerp(s, weight, correction_weight)
    weight = ops.lerp(weight, ops.clamp((s - arrival_time) * arrival_rate + 0.5, -0.5, 1.5), arrival_weight)
    weight = _bias_toward_valid_side(weight, 1 - invalid_a, 1 - invalid_b)
    # Content that is in only one image has that image's color, even where its blend weight is 0.
    color_weight = ops.clamp(ops.clamp(weight) + alpha_difference * 0.02)
    contribution_a = (1 - color_weight) * (1 - ops.maximum(alpha_difference, 0.0))
    contribution_b = color_weight * (1 + ops.minimum(alpha_difference, 0.0))
    mix = ops.join(residual * correction_weight, weight)
    return mix, target_fraction - contribution_b / (contribution_a + contribution_b)


@formula_step
def _compute_graphic_mix(
    ops: PointwiseOperations[Value], t: Value, s: Value, depth_gain: Value, generator_strength: Value
) -> Value:
    """Return `FrameMaps.mix` for flat graphics. Easing keeps the stems clean near the ends."""
    outline_weight = ops.minimum(t * (1 - t) / OUTLINE_FADE_DURATION, 1.0) * generator_strength
    return ops.join(ops.lerp(t, _smoothstep(t), generator_strength), depth_gain, outline_weight, s)


def compute_source_points(ops: SamplingOperations[Value], grid: Value, offsets: Value) -> tuple[Value, Value]:
    """Return the points of A and of B that the frame samples at `grid`, from low-resolution `offsets`."""
    return apply_offsets(ops, grid, ops.sample(offsets, grid))


@formula_step
def apply_offsets(ops: PointwiseOperations[Value], grid: Value, offsets: Value) -> tuple[Value, Value]:
    """Like `compute_source_points`, with `offsets` at the size of `grid`."""
    to_a, to_b = ops.split(offsets, 2, 2)
    return grid + to_a, grid + to_b


@formula_step
def compute_motion_vectors(
    ops: PointwiseOperations[Value],
    field: Value,
    time_offset: Value,
    previous_t: Value,
    t: Value,
    next_t: Value,
    pixel_scale: Value,
    *,
    halfway: bool,
) -> Value:
    """Return Blender's Vector pass: previous minus current position, then current minus next position.

    `pixel_scale` converts (x, y) from canvas units to pixels.
    """
    previous, current, following = (
        ops.split(
            compute_source_offsets(ops, field, apply_time_offset(ops, time, time_offset), halfway=halfway),
            2,
            2,
        )
        for time in (previous_t, t, next_t)
    )
    backward, forward = (
        (end[0] + end[1] - start[0] - start[1]) * pixel_scale * 0.5
        for start, end in ((previous, current), (current, following))
    )
    return ops.join(backward, forward)


@formula_step
def remap_time(ops: SamplingOperations[Value], time: Value, table: Value) -> Value:
    """Look up `time` in `table`, which is `Solution.time_remap` as a (1, K, 1) image."""
    length = ops.get_width(table)
    return _sample_scalar(ops, table, ops.join((time * (length - 1) + 0.5) / length, 0.5))


@formula_step
def compute_time_offsets(
    ops: Operations[Value], timing_matte: Value, spread: Value, guide_offsets: Value, sigma: Value
) -> tuple[Value, Value]:
    """Return the content and style `TimeOffsets`. The content offsets are blurred by `sigma`.

    `timing_matte` covers A: 1 changes early and 0 late, by `spread` of the morph. `guide_offsets` is
    `Solution.time_offsets`, at the same size.
    """
    signed_matte = 2 * ops.clamp(ops.split(timing_matte, 1)[0]) - 1
    matte_offsets = signed_matte * ops.clamp(spread, 0.0, MAX_TIME_OFFSET)
    offsets = ops.clamp(matte_offsets + ops.split(guide_offsets, 1)[0], -MAX_TIME_OFFSET, MAX_TIME_OFFSET)
    return ops.blur(offsets, sigma), offsets


@formula_step
def sample_time_offsets(
    ops: SamplingOperations[Value], field: Value, field_scale: Value, content: Value, style: Value
) -> tuple[Value, Value]:
    """Resample `TimeOffsets` from A to the grid of `field`, whose point `p` is at `p + fa * field_scale`."""
    points_a = ops.get_pixel_grid(field) + ops.split(field, 2)[0] * field_scale
    return _sample_scalar(ops, content, points_a), _sample_scalar(ops, style, points_a)


@formula_step
def apply_time_offset(ops: PointwiseOperations[Value], time: Value, time_offset: Value) -> Value:
    """Return the local time. A positive `time_offset` finishes that early, and a negative one starts late."""
    return ops.clamp((time + ops.minimum(time_offset, 0.0)) / (1 - abs(time_offset)))


@formula_step
def invert_warp(ops: SamplingOperations[Value], field: Value, t: Value) -> Value:
    """Return, for each pixel of the frame at time `t`, the point of the halfway image that moves to it."""
    halfway_to_a = ops.split(field, 2)[0] * 0.5
    displacement = halfway_to_a - ops.split(compute_source_offsets(ops, field, t, halfway=True), 2)[0]
    grid, coarse_grid = ops.get_pixel_grid(field), ops.get_pixel_grid(field, INVERSE_GRID_SIZE)
    # Both sides of `p + displacement(p) = pixel` are multiplied by one matrix, about the canvas's center.
    columns = _compute_preconditioner(ops, halfway_to_a, displacement, coarse_grid)

    def compute_shift(positions: Value, matrix: Sequence[Value]) -> Value:
        x, y = ops.split(positions - 0.5, 1, 1)
        return matrix[0] * x + matrix[1] * y

    displacement = displacement + compute_shift(grid + displacement, [ops.sample(c, grid) for c in columns])
    points = targets = coarse_grid + compute_shift(coarse_grid, columns)
    for _ in range(INVERSE_ITERATIONS):
        points = ops.lerp(points, targets - ops.sample(displacement, points), INVERSE_DAMPING)
    return grid + ops.sample(points - coarse_grid, grid)


def _compute_preconditioner(
    ops: SamplingOperations[Value], halfway_to_a: Value, displacement: Value, grid: Value
) -> tuple[Value, Value]:
    """Return the two columns, on `grid`, of a matrix minus the identity.

    Fixed-point steps diverge near the ends of a large rotation. For such a layer the matrix is the inverse of
    the warp's overall Jacobian, which undoes the rotation. For any other it is exactly the identity.
    """
    center = grid * 0.0 + 0.5
    steps = ops.join(0.25, 0.0), ops.join(0.0, 0.25)

    def measure_jacobian(offsets: Value) -> list[Value]:
        """Return the entries xx, yx, xy and yy, by central differences over half of the canvas."""
        differences = [
            ops.sample(offsets, center + step) - ops.sample(offsets, center - step) for step in steps
        ]
        columns = [difference * 2.0 + step * 4.0 for difference, step in zip(differences, steps, strict=True)]
        return [entry for column in columns for entry in ops.split(column, 1, 1)]

    xx, yx, xy, yy = measure_jacobian(halfway_to_a)
    # These are the squared sine and cosine of a rotation. The scale and the aspect ratio cancel.
    is_rotated = ops.greater(-xy * yx, (xx + yy) * (xx + yy) * (MAX_PLAIN_TANGENT**2 / 4) + 0.25)
    xx, yx, xy, yy = measure_jacobian(displacement)
    scale = is_rotated / ops.maximum(xx * yy - xy * yx, 0.1)
    return ops.join(yy * scale - is_rotated, -yx * scale), ops.join(-xy * scale, xx * scale - is_rotated)


@formula_step
def sample_correction(
    ops: SamplingOperations[Value], atlas: Value, points: Value, t: Value, s: Value, *, style_count: int
) -> tuple[Value, Value]:
    """Return the color residual and the blend-weight residual, interpolated between slices of `atlas`."""
    last_slice = TIME_SLICES - 1
    half_pixel = 0.5 * style_count / ops.get_width(atlas)
    x, y = ops.split(ops.clamp(points, half_pixel, 1 - half_pixel), 1, 1)
    s_index = ops.minimum(ops.floor(s * last_slice), last_slice - 1)
    s_fraction = s * last_slice - s_index
    # Each vertex is (weight, atlas row, atlas column).
    if style_count == 1:
        # Indexed by style time, so that a frame with all of A's or B's style gets no correction.
        vertices = [(1 - s_fraction, s_index, 0.0), (s_fraction, s_index + 1, 0.0)]
    else:
        t_index = ops.minimum(ops.floor(t * last_slice), last_slice - 1)
        t_fraction = t * last_slice - t_index
        # Barycentric rather than bilinear: where `s` equals `t`, only diagonal slices contribute.
        is_below_diagonal = ops.greater(t_fraction, s_fraction)
        vertices = [
            (1 - ops.maximum(t_fraction, s_fraction), t_index, s_index),
            (abs(t_fraction - s_fraction), t_index + is_below_diagonal, s_index + 1 - is_below_diagonal),
            (ops.minimum(t_fraction, s_fraction), t_index + 1, s_index + 1),
        ]
    color_residual = weight_residual = 0.0
    for weight, row, column in vertices:
        atlas_points = ops.join((x + column) / style_count, (y + row) / TIME_SLICES)
        slice_color, slice_weight = ops.split(ops.sample(atlas, atlas_points), 3, 1)
        color_residual = color_residual + slice_color * weight
        weight_residual = weight_residual + slice_weight * weight
    return color_residual, weight_residual


@formula_step
def mirror_borders(
    ops: SamplingOperations[Value],
    offsets: Value,
    weight: Value,
    residual: Value,
    *,
    has_border_detail: tuple[bool, bool],
) -> tuple[Value, Value]:
    """Return `offsets` and `mix` for basic rendering: samples outside the image are mirrored and fade out."""
    grid = ops.get_pixel_grid(offsets)
    mirrored_offsets = []
    validities = []
    for offset, has_detail in zip(ops.split(offsets, 2, 2), has_border_detail, strict=True):
        validity = 1.0
        if has_detail:
            overshoot = grid + offset - ops.clamp(grid + offset)
            falloff = ops.minimum(abs(overshoot) / MIRROR_FALLOFF, 1.0)
            validity_x, validity_y = ops.split(1 - _smoothstep(falloff), 1, 1)
            offset = offset - 2 * overshoot
            validity = validity_x * validity_y
        mirrored_offsets.append(offset)
        validities.append(validity)
    return ops.join(*mirrored_offsets), ops.join(
        residual * (validities[0] * validities[1]), _bias_toward_valid_side(ops.clamp(weight), *validities)
    )


def _bias_toward_valid_side(weight: Value, validity_a: Value, validity_b: Value) -> Value:
    return weight + (1 - weight) * (1 - validity_a) * validity_b - weight * (1 - validity_b) * validity_a


def _smoothstep(x: Value) -> Value:
    """`x` must be in [0, 1]."""
    return x * x * (3 - 2 * x)


def _sample_scalar(ops: SamplingOperations[Value], image: Value, points: Value) -> Value:
    return ops.split(ops.sample(image, points), 1)[0]
