"""Color conversions through OpenColorIO's built-in transforms. No config is read from the environment."""

from functools import cache
from typing import Any

import numpy as np

from ..core.sampling import Array


def has_color_space(interop_id: str) -> bool:
    return _load_studio_config().getColorSpace(interop_id) is not None


def is_scene_linear(interop_id: str) -> bool:
    return bool(_load_studio_config().getColorSpace(interop_id).getEncoding() == "scene-linear")


def convert_to_rec709(rgb: Array, interop_id: str) -> Array:
    """Convert (H, W, 3) values in the color space `interop_id` to linear Rec.709."""
    return _apply_processor(_create_conversion_processor(interop_id), rgb)


def apply_builtin_transform(image: Array, name: str, inverse: bool = False) -> Array:
    """Return a transformed copy of an (H, W, 3 or 4) image. A fourth channel is unchanged."""
    return _apply_processor(_create_builtin_processor(name, inverse), image)


def _apply_processor(processor: Any, image: Array) -> Array:
    result = np.array(image, np.float32, order="C")
    (processor.applyRGB if result.shape[2] == 3 else processor.applyRGBA)(result)
    return result


def _import_ocio() -> Any:
    import PyOpenColorIO  # slow to load, and most jobs do not need it

    return PyOpenColorIO


@cache
def _load_studio_config() -> Any:
    return _import_ocio().Config.CreateFromBuiltinConfig("studio-config-latest")


@cache
def _create_conversion_processor(interop_id: str) -> Any:
    return _load_studio_config().getProcessor(interop_id, "lin_rec709_scene").getDefaultCPUProcessor()


@cache
def _create_builtin_processor(name: str, inverse: bool) -> Any:
    ocio = _import_ocio()
    direction = ocio.TRANSFORM_DIR_INVERSE if inverse else ocio.TRANSFORM_DIR_FORWARD
    transform = ocio.BuiltinTransform(name, direction)
    return ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor()
