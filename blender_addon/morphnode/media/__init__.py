"""Image and movie files. In memory, an image is (H, W, 4) float32 RGBA, scene-linear and premultiplied."""

from .decode import IMAGE_SUFFIXES
from .read import Picture, read_picture
from .sheet import contact_sheet
from .write import write_picture

__all__ = ["IMAGE_SUFFIXES", "Picture", "contact_sheet", "read_picture", "write_picture"]
