"""Building blocks for shots with a known ground truth: subjects composited over photographs."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from morphnode.core.color import srgb_to_linear

WIDTH, HEIGHT = 480, 320


def decode_srgb(code_values, size=None):
    """Return 8-bit RGB as opaque linear RGBA, resized to `size` (width, height) if it is given."""
    code_values = cv2.resize(code_values, size, interpolation=cv2.INTER_AREA) if size else code_values
    return cv2.cvtColor(srgb_to_linear(code_values / np.float32(255)), cv2.COLOR_RGB2RGBA)


WORKSHOP = decode_srgb(data.stereo_motorcycle()[1])
SKY = decode_srgb(data.rocket()[:, 40:], (WIDTH, HEIGHT))
GRAVEL, LAWN = (
    decode_srgb((texture[:HEIGHT, :WIDTH, None] * np.array(color)).astype(np.uint8))
    for texture, color in ((data.gravel(), (0.5, 0.55, 0.7)), (data.grass(), (0.4, 0.7, 0.3)))
)
CAT = decode_srgb(data.chelsea()[20:280, 110:370])
FACE = decode_srgb(data.astronaut()[65:175, 168:278])


def crop_workshop(left, top=120):
    return WORKSHOP[top : top + HEIGHT, left : left + WIDTH]


def draw_cutout(image, x, y, radius, angle=0, zoom=1):
    """Return an elliptical part of `image` over transparency, centered on (x, y). `angle` is in degrees."""
    ellipse = np.divide(image.shape[:2], 2), np.multiply(image.shape[:2], (0.8, 0.96)), 0
    mask = cv2.ellipse(np.zeros(image.shape[:2], np.uint8), ellipse, 255, -1)
    transform = cv2.getRotationMatrix2D((len(image) / 2,) * 2, angle, 2 * radius * zoom / len(image))
    transform[:, 2] += zoom * np.array([x, y]) - len(image) / 2
    return cv2.warpAffine(
        image * (mask[..., None] / np.float32(255)), transform, (zoom * WIDTH, zoom * HEIGHT)
    )


def draw_text(text, x, y, size, **style):
    """Return white `text` over transparency, centered on (x, y)."""
    canvas = Image.new("RGBA", (WIDTH, HEIGHT))
    ImageDraw.Draw(canvas).text((x, y), text, "white", ImageFont.load_default(size), "mm", **style)
    code_values = np.asarray(canvas)
    return decode_srgb(code_values[..., :3].copy()) * (code_values[..., 3:] / np.float32(255))


def composite_images(*images):
    """Return premultiplied `images` composited from front to back."""
    front, *rest = images
    return front + (1 - front[..., 3:]) * composite_images(*rest) if rest else front
