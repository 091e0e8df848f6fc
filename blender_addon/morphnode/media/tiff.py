"""Writing Deflate-compressed TIFF. tifffile writes the container, and ISA-L compresses the strips."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from imagecodecs import floatpred_encode
from numpy.typing import NDArray

from .deflate import ZLIB_HEADER, compress_differences

_ROWS_PER_STRIP = 32


def write_tiff(path: Path, samples: NDArray[Any], icc_profile: bytes | None = None) -> None:
    """Write (H, W, 3 or 4) `samples`: uint8 or uint16 with straight alpha, or premultiplied float32."""
    height, _, channel_count = samples.shape
    is_float = samples.dtype.kind == "f"
    apply_predictor = _apply_float_predictor if is_float else _apply_horizontal_predictor
    strips = (
        ZLIB_HEADER + compress_differences(apply_predictor(samples[top : top + _ROWS_PER_STRIP]).ravel().data)
        for top in range(0, height, _ROWS_PER_STRIP)
    )
    with path.open("wb") as file:
        tifffile.imwrite(
            file,
            strips,
            shape=samples.shape,
            dtype=samples.dtype,
            photometric="rgb",
            planarconfig="contig",
            extrasamples=["assocalpha" if is_float else "unassalpha"] * (channel_count - 3),
            rowsperstrip=_ROWS_PER_STRIP,
            compression="adobe_deflate",
            predictor="floatingpoint" if is_float else "horizontal",
            iccprofile=icc_profile,
            software=False,
            metadata=None,
        )


def _apply_horizontal_predictor(samples: NDArray[Any]) -> NDArray[Any]:
    """Return each of the integer (H, W, C) `samples` minus that sample of the previous pixel."""
    differences = np.empty(samples.shape, samples.dtype)
    differences[:, 0] = samples[:, 0]
    np.subtract(samples[:, 1:], samples[:, :-1], out=differences[:, 1:])
    return differences


def _apply_float_predictor(samples: NDArray[Any]) -> NDArray[Any]:
    """Return the float (H, W, C) `samples` with each row split into byte planes, which are differenced."""
    return floatpred_encode(np.ascontiguousarray(samples), axis=1)
