"""Fitting an image to a canvas of another aspect ratio. Sizes are (width, height) in pixels."""

from typing import Literal, get_args

from .errors import MorphError

FitMode = Literal["fill", "fit", "stretch"]

MAX_PIXELS = 150_000_000
MAX_SIDE = 32_000  # pixel coordinates must fit in 16 bits


def compute_uv_scale(
    image_size: tuple[int, int], canvas_size: tuple[int, int], fit: FitMode
) -> tuple[float, float]:
    """Return the (x, y) `scale` in `image_uv = 0.5 + (canvas_uv - 0.5) * scale`."""
    if fit not in get_args(FitMode):
        raise MorphError(f"The fit must be fill, fit or stretch, not {fit!r}.")
    if fit == "stretch":
        return 1.0, 1.0
    ratio_x = canvas_size[0] / image_size[0]
    ratio_y = canvas_size[1] / image_size[1]
    zoom = max(ratio_x, ratio_y) if fit == "fill" else min(ratio_x, ratio_y)
    return ratio_x / zoom, ratio_y / zoom


def check_size(size: tuple[int, int], name: object) -> None:
    """Raise a `MorphError` that starts with `name` if `size` is empty or over the limits."""
    width, height = size
    if min(size) < 1:
        raise MorphError(f"{name} is {width}x{height}, so it has no pixels.")
    if width * height > MAX_PIXELS or max(size) > MAX_SIDE:
        raise MorphError(
            f"{name} is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels"
            f" and {MAX_SIDE} pixels a side."
        )
