"""Moving pixels between arrays, Blender's images and EXR files, with no color conversion.

Arrays are (H, W, C) float32, with the bottom row first.
"""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Color

from ...core.errors import MorphError
from ...core.sampling import Array


def read_pixels(image: Any) -> Array:
    width, height = image.size
    pixels = np.empty(width * height * image.channels, np.float32)
    image.pixels.foreach_get(pixels)
    return pixels.reshape(height, width, image.channels)


def write_exr(path: Path, pixels: Array, half: bool) -> None:
    """Write RGBA `pixels`, as 16-bit floats if `half` is set."""
    height, width = pixels.shape[:2]
    image = bpy.data.images.new(".Morph", width, height, alpha=True, float_buffer=True, is_data=True)
    # Blender compresses floats only through a scene's output settings. A new scene has no color override.
    scene = bpy.data.scenes.new(".Morph")
    try:
        image.alpha_mode = "CHANNEL_PACKED"
        image.pixels.foreach_set(np.ascontiguousarray(pixels, np.float32).ravel())
        settings = scene.render.image_settings
        settings.file_format = "OPEN_EXR"
        settings.color_mode = "RGBA"
        settings.exr_codec = "ZIP"
        settings.color_depth = "16" if half else "32"
        image.save_render(str(path), scene=scene)
    except RuntimeError as error:
        raise MorphError(f"Cannot write in {path.parent}: the disk may be full.") from error
    finally:
        bpy.data.batch_remove([image, scene])


def load_data_image(path: Path) -> Any:
    return mark_as_data(bpy.data.images.load(str(path)))


def mark_as_data(image: Any) -> Any:
    """Disable color and alpha conversion for `image`, under any OpenColorIO config, and return it."""
    image.colorspace_settings.is_data = True
    image.alpha_mode = "CHANNEL_PACKED"
    image.use_half_precision = False
    return image


def read_exr(path: Path) -> Array:
    image = load_data_image(path)
    try:
        return read_pixels(image)
    finally:
        bpy.data.images.remove(image)


def to_rec709(pixels: Array) -> Array:
    """Convert RGBA `pixels` from the file's working space to linear Rec.709, which the solver takes."""
    matrix = np.eye(4, dtype=np.float32)
    matrix[:3, :3] = [Color(primary).from_scene_linear_to_rec709_linear() for primary in np.eye(3)]
    return pixels if np.allclose(matrix, np.eye(4), atol=1e-3) else pixels @ matrix
