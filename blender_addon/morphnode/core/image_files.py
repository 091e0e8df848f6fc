"""Listing the image files of a directory, so that none is skipped without an error."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from .errors import MorphError
from .natural_sort import sort_paths_naturally


def _parse_suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


JPEG_SUFFIXES = _parse_suffixes("jpg jpeg jpe jfif jif jfi pjpeg pjp mpo")
HEIF_SUFFIXES = _parse_suffixes("heic heif hif")
CAMERA_RAW_SUFFIXES = _parse_suffixes(
    "3fr ari arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf"
    " srw x3f"
)
# Every suffix that marks a still image, whether or not any reader supports its format.
KNOWN_IMAGE_SUFFIXES = (
    JPEG_SUFFIXES
    | HEIF_SUFFIXES
    | CAMERA_RAW_SUFFIXES
    | _parse_suffixes(
        "png apng gif webp bmp dib avif avifs heics heifs jxl jxr wdp hdp jls bpg qoi jp2 j2k j2c jpc jpf jpx"
        " jph tif tiff tx exr sxr mxr hdr rgbe pic dpx cin tga tpic sgi rgb rgba bw iff rla pbm pgm ppm pnm"
        " pam pfm psd psb pdd xcf kra ora afphoto clip procreate dds ktx ktx2 ico icns pcx pct pict ras xbm"
        " xpm fits svg svgz eps ai emf wmf"
    )
)
# Identifies an image whose suffix is missing or unusual, such as a download's.
_IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|v/1\x01|8BPS|\0\0\0\x0c(JXL |jP  )"
    rb"|....ftyp(avi[fs]|hei[cxms]|mif1)",
    re.DOTALL,
)
# Backups and thumbnails that editors and cameras leave beside an image.
_DERIVED_FILE_NAME = re.compile(r".*(~|_original|\.bak|\.thm)", re.IGNORECASE)


def list_image_files(
    directory: Path, readable_suffixes: Collection[str], excluded_names: Collection[str] = ()
) -> list[Path]:
    """Return the images in `directory` in natural order, without hidden files or subdirectories.

    Raises `MorphError` if it holds an image whose suffix is not in `readable_suffixes`.
    """
    # macOS leaves a hidden ._name.jpg beside each image on a memory card or a network share.
    paths = sort_paths_naturally(
        path
        for path in directory.iterdir()
        if not path.name.startswith(".") and path.name not in excluded_names and not path.is_dir()
    )
    if unreadable := find_unreadable_images(paths, readable_suffixes):
        others = f" and {len(unreadable) - 1} more" if len(unreadable) > 1 else ""
        raise MorphError(
            f"Cannot read {unreadable[0]}{others}: convert such images to PNG, TIFF or EXR,"
            " or move them out of the directory."
        )
    return [path for path in paths if path.suffix.lower() in readable_suffixes]


def find_unreadable_images(paths: Iterable[Path], readable_suffixes: Collection[str]) -> list[Path]:
    """Return the images among `paths` whose suffix is not in `readable_suffixes`.

    A camera raw file beside a readable image of the same stem is the same photograph, and is not returned.
    """
    paths = list(paths)
    readable_stems = {path.with_suffix("") for path in paths if path.suffix.lower() in readable_suffixes}
    return [
        path
        for path in paths
        if path.suffix.lower() not in readable_suffixes and _is_image_file(path)
        if not (path.suffix.lower() in CAMERA_RAW_SUFFIXES and path.with_suffix("") in readable_stems)
    ]


def _is_image_file(path: Path) -> bool:
    if path.suffix.lower() in KNOWN_IMAGE_SUFFIXES:
        return True
    if _DERIVED_FILE_NAME.fullmatch(path.name) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_IMAGE_SIGNATURE.match(file.read(12)))
    except OSError:  # such as a locked file of another program
        return False
