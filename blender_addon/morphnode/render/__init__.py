"""Full-resolution rendering outside Blender. The extension omits this package."""

from .blend import Blend
from .model import Model
from .morph import Morph

__all__ = ["Blend", "Model", "Morph"]
