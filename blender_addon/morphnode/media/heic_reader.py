"""Reading HEIC through libheif, which also applies the orientation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif

from ..core.canvas import check_size
from ..core.cicp import Cicp
from .header import Header, OpenImage, create_damaged_file_error


@contextmanager
def open_heic(path: Path) -> Iterator[OpenImage]:
    try:
        file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
        check_size(file.size, path)
        header = Header(
            file.size,
            depth=16 if "16" in file.mode else 8,
            color_channel_count=3 if file.mode.startswith("RGB") else 1,
            has_alpha=file.has_alpha,
            is_premultiplied=file.premultiplied_alpha,
            icc_profile=file.info.get("icc_profile"),
        )
        if nclx := file.info.get("nclx_profile"):
            cicp = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
            if cicp.is_hdr or not header.icc_profile:
                header = header.apply_cicp(cicp, path)
        yield OpenImage(header, lambda: np.atleast_3d(np.array(file)))
    except (OSError, SyntaxError, ValueError, RuntimeError, EOFError) as error:
        raise create_damaged_file_error(path) from error
