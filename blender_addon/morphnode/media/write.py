"""Writing one image as PNG, JPEG, TIFF or EXR."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ..core.atomic import atomic_path
from ..core.cicp import Chromaticities
from ..core.errors import MorphError
from ..core.sampling import Array
from ..render.plates import Plate
from ..render.strips import assemble_strips
from .color_spaces import SRGB
from .encoding import Encoding
from .png import write_png
from .profiles import CHROMATICITIES_BY_INTEROP_ID

DEPTHS_BY_SUFFIX = {
    ".png": (8, 16),
    ".jpg": (8,),
    ".jpeg": (8,),
    ".tif": (8, 16, 32),
    ".tiff": (8, 16, 32),
    ".exr": (32,),
}


def write_picture(path: str | PathLike[str], pixels: ArrayLike, depth: int = 8) -> None:
    """Atomically write (H, W, 3 or 4) premultiplied linear `pixels`, at the format's closest `depth`."""
    check_image_suffix(Path(path))
    with atomic_path(Path(path)) as staged_path:
        write_staged_image(staged_path, pixels, depth)


def write_staged_image(path: Path, image: ArrayLike, depth: int = 8) -> None:
    """Like `write_picture`, but write directly to a path that a `FileTransaction` has staged."""
    plate = Plate.from_image(image, "The image")
    encoding = select_image_encoding(path, Encoding(depth, alpha=not plate.opaque))
    samples = assemble_strips(plate.size, lambda band: map(encoding, plate.iter_strips(band)))
    write_samples(path, samples, encoding)


def check_image_suffix(path: Path) -> None:
    if path.suffix.lower() not in DEPTHS_BY_SUFFIX:
        raise MorphError(f"Cannot write {path}: an image's name must end in .png, .jpg, .tif or .exr.")


def select_image_encoding(path: Path, requested: Encoding) -> Encoding:
    """Return the closest encoding to `requested` that the format of `path` supports."""
    check_image_suffix(path)
    suffix = path.suffix.lower()
    return replace(
        requested,
        depth=min(DEPTHS_BY_SUFFIX[suffix], key=lambda depth: abs(depth - requested.depth)),
        alpha=requested.alpha and suffix not in (".jpg", ".jpeg"),
        gamma=requested.gamma if suffix == ".png" else None,
        color_space=SRGB if requested.color_space.is_hdr else requested.color_space,
    )


def write_samples(path: Path, samples: NDArray[Any], encoding: Encoding) -> None:
    """Write the (H, W, 3 or 4) `samples` that `encoding` produced."""
    suffix = path.suffix.lower()
    icc_profile = encoding.color_space.icc_profile
    if suffix == ".png":
        write_png(path, samples, encoding.gamma, icc_profile)
    elif suffix in (".jpg", ".jpeg"):
        # When Pillow writes to a file, it does not detect a full disk during its last write.
        buffer = BytesIO()
        Image.fromarray(samples).save(
            buffer, "JPEG", quality=95, subsampling="4:4:4", icc_profile=icc_profile
        )
        path.write_bytes(buffer.getvalue())
    elif suffix == ".exr":
        write_exr(path, samples, "RGBA"[: samples.shape[2]], encoding.chromaticities)
    else:
        from .tiff import write_tiff  # tifffile is slow to load

        write_tiff(path, samples, icc_profile if encoding.depth < 32 else None)


def write_exr(
    path: Path, samples: Array, channel_names: Sequence[str], chromaticities: Chromaticities | None
) -> None:
    """Write (H, W, C) floats, with one of `channel_names` for each channel."""
    import OpenImageIO as oiio

    height, width = samples.shape[:2]
    spec = oiio.ImageSpec(width, height, len(channel_names), "float")
    spec.channelnames = tuple(channel_names)
    # On a photograph, ZIP takes twice as long as RLE to save 5%. It saves much more on smooth passes.
    spec["compression"] = "rle" if len(channel_names) <= 4 else "zip:1"
    if chromaticities:
        spec.attribute("chromaticities", "float[8]", chromaticities)
    for interop_id, named_chromaticities in CHROMATICITIES_BY_INTEROP_ID.items():
        if chromaticities == named_chromaticities:
            spec["colorInteropID"] = interop_id
    file = oiio.ImageOutput.create(str(path))
    if file is None:
        raise OSError(oiio.geterror().splitlines()[0])
    is_written = file.open(str(path), spec) and file.write_image(samples)
    if not (file.close() and is_written):
        raise OSError((file.geterror() or "the disk may be full").splitlines()[0])
    # OpenEXR does not report the failure of its last write.
    if not _can_read_scanline(path, height - 1):
        raise OSError("the file is truncated, so the disk may be full")


def _can_read_scanline(path: Path, y: int) -> bool:
    from .oiio import open_image_input

    if (file := open_image_input(path)) is None:
        return False
    with closing(file):
        scanline = file.read_scanline(y)
        file.geterror()  # an error that is never retrieved is printed at exit
        return scanline is not None
