"""Running the generator for a layer's `correction`: its color residual `r` and blend-weight bias `dm`."""

from collections.abc import Callable

import numpy as np

from ...core.color import from_display, to_display
from ...core.sampling import Array, gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from ...core.steps import Steps
from ...frame.fields import TwoWayField
from ...frame.operations import NUMPY_OPS
from ...frame.pixels import compute_linear_to_sqrt_gain, encode_sqrt
from ...frame.solution import TIME_SLICES
from ...model.model_file import SKIN_GRAPH
from ...model.sessions import Sessions, to_nchw, to_nhwc
from ..config.blending import BlendingConfig
from ..features.proxy import Proxy
from ..features.subject import MIN_KEY_TOLERANCE, SubjectCues, estimate_backdrop_color
from ..quantization import round_to_half_precision

BATCH_SIZE = 16
# The cloth around a neckline is compared within about this length of it.
CLOTH_SIGMA = 0.04
# Half an 8-bit code value in a perceptual mix. Finer bits are noise, which a .blend file cannot compress.
QUANTIZATION_LEVELS = 512

# From two (n, n, 4) display images and (K, 2) content and style times to (K, n, n, 4) corrections.
CorrectionPredictor = Callable[[Array, Array, Array], Array]


def prepare_generator_inputs(a: Proxy, b: Proxy, size: int) -> tuple[Array, Array, float]:
    """Return both as (size, size, 4) display images, and their common gain, by which `r` is scaled back."""
    gain = min(a.gain, b.gain)
    image_a, image_b = (to_display(resize_image(proxy.linear, size), gain) for proxy in (a, b))
    return image_a, image_b, gain


def tabulate_correction(
    predict: CorrectionPredictor, a: Proxy, b: Proxy, size: int, separate_style: bool, perceptual: bool
) -> Steps[Array]:
    """Return a `Layer`'s (T, S, size, size, 4) correction, with S = T if `separate_style` and else 1."""
    image_a, image_b, gain = prepare_generator_inputs(a, b, size)
    axis = np.linspace(0, 1, TIME_SLICES, dtype=np.float32)
    styles = axis[None] if separate_style else axis[:, None]
    times = np.stack(np.broadcast_arrays(axis[:, None], styles), axis=-1)  # (T, S, 2)
    # The first and last slices stay zero, so that the ends are exact.
    inner_times = times.reshape(-1, 2)[1:-1]
    zero_slice = np.zeros_like(image_a[None])
    batches = []
    for start in range(0, len(inner_times), BATCH_SIZE):
        batches.append(predict(image_a, image_b, inner_times[start : start + BATCH_SIZE]))
        yield min((start + BATCH_SIZE) / len(inner_times), 1)
    correction = np.concatenate([zero_slice, *batches, zero_slice]).reshape(*times.shape[:2], *image_a.shape)
    if perceptual:
        correction = np.round(correction * QUANTIZATION_LEVELS) / QUANTIZATION_LEVELS
    correction[..., :3] /= gain**0.5 if perceptual else gain
    return round_to_half_precision(correction)


def predict_correction(
    a: Array,
    b: Array,
    times: Array,
    *,
    sessions: Sessions,
    field: TwoWayField,
    cues: tuple[SubjectCues, SubjectCues],
    perceptual: bool,
    config: BlendingConfig,
) -> Array:
    """The `CorrectionPredictor` of a general model, whose generator works on the halfway grid."""
    # On one backdrop a part can grow as it does over transparency. On two, that would cut a hole.
    if all(image_cues.outline for image_cues in cues) and (
        np.abs(estimate_backdrop_color(a) - estimate_backdrop_color(b)).max() < config.backdrop_tolerance
    ):
        # With a higher tolerance a pale part would be keyed out, and would close up in blotches.
        a, b = cues[0].remove_backdrop(a, MIN_KEY_TOLERANCE), cues[1].remove_backdrop(b, MIN_KEY_TOLERANCE)
    grid = get_pixel_grid(len(a))
    field = resize_image(field, len(a))
    points = grid + field[..., :2] / 2, grid + field[..., 2:] / 2
    warped = sample_bilinear(a, points[0]), sample_bilinear(b, points[1])
    inputs = {"a": to_nchw(warped[0]), "b": to_nchw(warped[1]), "times": times}
    if sessions.has_graph(SKIN_GRAPH):
        skin = [np.zeros_like(a[..., :1]) if side.skin is None else side.skin for side in cues]
        skin = list(map(sample_bilinear, skin, points))
        # The generator moves a neckline as a front, beside which one side's cloth shows unmixed.
        is_seamless = _measure_cloth_difference(warped, skin) < config.cloth_tolerance
        inputs["skin"] = np.concatenate(list(map(to_nchw, skin))) * is_seamless
    (output,) = sessions.run("generator", **inputs)
    corrections = to_nhwc(output)
    # A front, such as a neckline, is narrower than a pixel here, and would be enlarged as a staircase.
    corrections[..., 3] = gaussian_blur(corrections[..., 3].transpose(1, 2, 0), 0.5 / len(a)).transpose(
        2, 0, 1
    )
    if perceptual:
        encoded = (encode_sqrt(NUMPY_OPS, from_display(image)) for image in warped)
        corrections[..., :3] *= compute_linear_to_sqrt_gain(NUMPY_OPS, *encoded)
    return corrections


def _measure_cloth_difference(images: tuple[Array, Array], skins: list[Array]) -> float:
    """Return the mean color distance of two aligned (n, n, 4) display `images` around their lower skin.

    `skins` are (n, n, 1). The hair around a face does not count, so only rows below the skin's centroid do.
    """
    skin = np.maximum(*skins)
    rows = get_pixel_grid(len(skin))[..., 1:]
    is_below = rows > np.average(rows, weights=skin + 1e-9)
    surround = gaussian_blur(skin, CLOTH_SIGMA) * (1 - skin) ** 4 * images[0][..., 3:] * images[1][..., 3:]
    distances = np.abs(images[0] - images[1]).max(axis=-1, keepdims=True)
    return float(np.average(distances, weights=surround * is_below + 1e-9))
