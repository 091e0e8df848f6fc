"""Opening a file in OpenImageIO, with its process-wide settings left as the host program has them."""

import threading
from pathlib import Path
from typing import Any

import OpenImageIO as oiio

_SETTINGS_LOCK = threading.Lock()


def open_image_input(path: Path, raw_color: bool = False) -> Any:
    """Return an `ImageInput` that keeps straight alpha straight, or None if `path` cannot be opened.

    With `raw_color`, CMYK samples are not converted to RGB.
    """
    config = oiio.ImageSpec()
    # By default OpenImageIO premultiplies sRGB-encoded values.
    config["oiio:UnassociatedAlpha"] = 1
    config["oiio:RawColor"] = int(raw_color)
    with _SETTINGS_LOCK:
        # The other EXR reader, which is the default in version 3.0, prints its errors to stderr.
        previous = oiio.get_int_attribute("openexr:core")
        oiio.attribute("openexr:core", 1)
        try:
            file = oiio.ImageInput.open(str(path), config)
        finally:
            oiio.attribute("openexr:core", previous)
    if file is None:
        oiio.geterror()  # an error that is never retrieved is printed at exit
    return file
