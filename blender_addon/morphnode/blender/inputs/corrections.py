"""Node groups that apply the metadata that Blender ignores: orientation, color profile, display window."""

from ..graph.builder import COLOR, Graph, Output, shared_group
from ..graph.canvas import create_blank_image
from ..graph.color import convert_to_working_space
from .profiles import Profile


@shared_group(image=COLOR)
def apply_orientation(graph: Graph, image: Output, *, orientation: int) -> dict[str, Output]:
    """Apply an EXIF `orientation` by sampling, because the Rotate node pads an image of odd size."""
    is_transposed = orientation >= 5
    width, height, _ = graph.get_size(image).split()
    domain = create_blank_image(graph, image, graph.combine_vector(height, width)) if is_transposed else image
    x, y, _ = graph.get_pixel_grid(domain).split()
    if orientation in (2, 3, 5, 8):
        x = 1 - x
    if orientation in (3, 4, 5, 6):
        y = 1 - y
    points = graph.combine_vector(y, x, 1.0) if is_transposed else graph.combine_vector(x, y, 1.0)
    return {"image": _sample_nearest(graph, image, points)}


@shared_group(image=COLOR)
def apply_profile(graph: Graph, image: Output, *, profile: Profile) -> dict[str, Output]:
    """Decode a file's raw samples to premultiplied linear RGB in the working space."""
    exponent, a, b, c, d = profile.curve
    *samples, alpha = image.split()
    # A premultiplied pixel with an alpha of 0 is pure emission, and keeps its color.
    coverage = alpha + (abs(alpha) < 1e-12) if profile.is_premultiplied else alpha
    if profile.is_premultiplied:
        samples = [sample / coverage for sample in samples]
    if not profile.is_full_range:
        samples = [sample.multiply_add(255 / 219, -16 / 219) for sample in samples]
    channels = [
        graph.add_math("POWER", x.multiply_add(a, b), exponent).lerp(x * c, x < d) * coverage for x in samples
    ]
    color = convert_to_working_space(graph, channels, profile.primaries)
    return {"image": graph.combine_color(*color.split(), alpha)}


@shared_group(image=COLOR)
def apply_display_window(
    graph: Graph, image: Output, *, size: tuple[int, int], offset: tuple[int, int]
) -> dict[str, Output]:
    """Place an EXR's data window in its display window of `size` pixels, at `offset` from the lower left.

    Blender 5.0 centers the data window, and later versions mirror its vertical offset.
    """
    x, y, _ = graph.call_node_named("CompositorNodeImageInfo", {0: image})["Location"].split()
    (centered,) = graph.call_node("CompositorNodeTranslate", {0: image, "X": -x, "Y": -y})
    data_size = graph.get_size(image)
    display_size = graph.combine_vector(*size)
    points = graph.get_pixel_grid(
        create_blank_image(graph, image, display_size),
        display_size / data_size,
        -graph.combine_vector(*offset) / data_size,
    )
    return {"image": _sample_nearest(graph, centered, points)}


def _sample_nearest(graph: Graph, image: Output, points: Output) -> Output:
    """Points outside `image` give transparent black."""
    return graph.call_node("CompositorNodeMapUV", {0: image, 1: points, "Interpolation": "Nearest"})[0]
