"""The library's clamped cubic sampler as nodes: a bilinear sample plus one correction for each axis."""

from collections.abc import Iterable

from ...frame import pixels
from .boxes import BoxedImage
from .builder import COLOR, SAMPLE_BIAS, UNIT_Z, VECTOR, XY_MASK, Graph, Output, shared_group
from .canvas import crop_or_pad
from .operations import NodeOps

# A cubic reads one pixel before the nearest two and one after, so the sampler's largest image is this much
# wider and taller than its input.
PADDING_PIXELS = 3


def sample_cubic(graph: Graph, image: Output | BoxedImage, points: Output) -> Output:
    """Sample `image` at canvas `points`."""
    if isinstance(image, BoxedImage):
        return _sample_cubic(graph, image.image, points, image.box.scale, image.box.shift)["image"]
    return _sample_cubic(graph, image, points, 1.0, 0.0)["image"]


def shift_image(graph: Graph, image: Output, offsets: Iterable[tuple[int, int]]) -> list[Output]:
    """Return, for each (x, y) of `offsets` from -1 to 2, the neighbor of every pixel, clamped to the edge."""
    size = graph.get_size(image)
    width, height, _ = size.split()
    # A crop is much faster than a sample but cannot repeat the border, so the image is padded once.
    padded = crop_or_pad(graph, image, image, 1.0, size + PADDING_PIXELS, (-1.0, -1.0, 0.0), extend=True)
    return [graph.crop(padded["image"], width, height, 1 + x, 1 + y) for x, y in offsets]


@shared_group(image=COLOR, points=VECTOR, scale=VECTOR, shift=VECTOR)
def _sample_cubic(
    graph: Graph, image: Output, points: Output, scale: Output, shift: Output
) -> dict[str, Output]:
    corrections = _compute_corrections(graph, image)
    # This dependency makes Blender free the corrections' crops before it allocates the sample points.
    size = graph.get_size(corrections["x"]).min(graph.get_size(corrections["y"])) * XY_MASK
    scale_to_pixels = scale * size
    shift_to_pixels = shift.multiply_add(size, (-0.5, -0.5, 0.0))
    pixel_size = 1 / (size + UNIT_Z)
    first_center = pixel_size.multiply_add((0.5, 0.5, 0.0), (*SAMPLE_BIAS[:2], 0.0))
    sample_points = _compute_sample_points(
        graph, points, scale_to_pixels, shift_to_pixels, size - XY_MASK, pixel_size, first_center
    )
    return _sum_samples(graph, *map(graph.sample, (image, *corrections.values()), sample_points.values()))


@shared_group(image=COLOR)
def _compute_corrections(graph: Graph, image: Output) -> dict[str, Output]:
    """Return, along `x` and along `y`, the cubic correction halfway between each pixel and the next."""
    corrections = {}
    for axis, (step_x, step_y) in {"x": (1, 0), "y": (0, 1)}.items():
        offsets = [(step_x * distance, step_y * distance) for distance in (-1, 1, 2)]
        previous, second, third = shift_image(graph, image, offsets)
        corrections[axis] = pixels.compute_cubic_correction(NodeOps(graph), previous, image, second, third)
    return corrections


@shared_group(
    points=VECTOR, scale=VECTOR, shift=VECTOR, max_index=VECTOR, pixel_size=VECTOR, first_center=VECTOR
)
def _compute_sample_points(
    graph: Graph,
    points: Output,
    scale: Output,
    shift: Output,
    max_index: Output,
    pixel_size: Output,
    first_center: Output,
) -> dict[str, Output]:
    """Return the points at which to sample the image and each correction. z holds the sample's weight."""
    position = points.multiply_add(scale, shift).min(max_index).max(UNIT_Z)
    x, y, _ = position.split()
    left = x.floor()
    bottom = y.floor()
    positions = {
        "bilinear": position,
        "x": graph.combine_vector(left, y, pixels.compute_cubic_weight(x - left)),
        "y": graph.combine_vector(x, bottom, pixels.compute_cubic_weight(y - bottom)),
    }
    return {name: value.multiply_add(pixel_size, first_center) for name, value in positions.items()}


@shared_group(bilinear=COLOR, correction_x=COLOR, correction_y=COLOR)
def _sum_samples(graph: Graph, *samples: Output) -> dict[str, Output]:
    channels = zip(*(sample.split() for sample in samples), strict=True)
    return {"image": graph.combine_color(*(bilinear + x + y for bilinear, x, y in channels))}
