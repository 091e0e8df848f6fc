"""The orientation and color encoding of a still image other than an EXR, read with Pillow."""

import struct
import warnings
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image, ImageCms, TiffImagePlugin, UnidentifiedImageError

from ...core.canvas import MAX_PIXELS, check_size
from ...core.cicp import SRGB_TRANSFER, UNSPECIFIED, Cicp, read_avif_properties, read_png_cicp
from ...core.errors import MorphError
from ...core.tags import EXIF_ORIENTATION_TAG, read_orientation, read_png_chromaticities, read_png_gamma
from .profiles import Profile, compute_primaries, create_cicp_profile, create_gamma_curve, parse_icc_profile
from .source_file import SourceFile, probe_with_blender

# The formats that can carry an orientation or a color encoding.
TAGGED_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "AVIF")
TIFF_SUFFIXES = (".tif", ".tiff")
TIFF_FLOAT_SAMPLES = 3
TIFF_PREMULTIPLIED_ALPHA = 1
# By the data color space in an ICC profile's header, the Pillow mode that it applies to.
ICC_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}


def inspect_still(path: Path) -> SourceFile:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=TAGGED_FORMATS) as image:
            return _inspect_tagged_image(image, path)
    except UnidentifiedImageError:
        source = SourceFile(
            path, probe_with_blender(path).size, is_scene_referred=path.suffix.lower() == ".hdr"
        )
        return _add_tiff_tags(source) if path.suffix.lower() in TIFF_SUFFIXES else source
    except Image.DecompressionBombError as error:
        raise MorphError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except (OSError, RuntimeError, SyntaxError, ValueError, struct.error, IndexError) as error:
        raise MorphError(f"{path} is truncated or damaged.") from error


def _inspect_tagged_image(image: Any, path: Path) -> SourceFile:
    check_size(image.size, path)
    if image.format == "WEBP" and image.is_animated:
        raise MorphError(f"{path} is an animated WebP, which Blender cannot play: convert it to a movie.")
    orientation = read_orientation(image)
    image.load()  # raises for a truncated file, which Blender would show in part
    if image.format == "AVIF":  # whose decoder in Blender applies the rotation
        source = SourceFile(path, probe_with_blender(path).size)
    else:
        # Pillow has already transposed a TIFF.
        is_transposed = orientation >= 5 and image.format != "TIFF"
        source = SourceFile(path, image.size[::-1] if is_transposed else image.size, orientation=orientation)
    return _add_color_encoding(source, image)


def _add_color_encoding(source: SourceFile, image: Any) -> SourceFile:
    icc = image.info.get("icc_profile")
    if image.mode == "F":
        return replace(source, is_scene_referred=True, profile=icc and parse_icc_profile(icc))
    if image.format == "PNG" and (cicp := read_png_cicp(source.path)):
        return _add_cicp(source, cicp)
    if image.format == "AVIF" and not icc and (cicp := read_avif_properties(source.path).cicp):
        return _add_cicp(source, cicp)
    if not icc:
        gamma = read_png_gamma(image)
        curve = create_gamma_curve(1 / gamma if gamma else None)
        profile = Profile(curve, compute_primaries(read_png_chromaticities(image)))
    elif parsed_profile := parse_icc_profile(icc):
        profile = parsed_profile
    else:
        return _add_srgb_copy(source, image, icc)
    return source if profile.is_srgb else replace(source, profile=profile)


def _add_cicp(source: SourceFile, cicp: Cicp) -> SourceFile:
    cicp.check_supported(source.path)
    if cicp.is_hdr:
        color_space = probe_with_blender(source.path).color_space
        if "PQ" not in color_space and "HLG" not in color_space:
            raise MorphError(
                f"{source.path} is PQ or HLG, which Blender reads as {color_space}: convert it to EXR."
            )
        return replace(source, is_scene_referred=True)
    profile = create_cicp_profile(cicp)
    # For the other transfer codes, Blender would choose a display curve that viewers do not use.
    is_plain_srgb = profile.is_srgb and cicp.transfer in (SRGB_TRANSFER, UNSPECIFIED)
    return source if is_plain_srgb else replace(source, profile=profile)


def _add_srgb_copy(source: SourceFile, image: Any, icc: bytes) -> SourceFile:
    """Convert by a profile of lookup tables, such as any CMYK one. Viewers ignore an invalid profile."""
    mode = ICC_MODES.get(icc[16:20])
    if mode is None or (mode == "CMYK") != (image.mode == "CMYK"):
        return source
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits instead of scaling them
        image = image.point(lambda value: value / 257)
    try:
        converted: Any = ImageCms.profileToProfile(
            image.convert(mode),
            BytesIO(icc),
            ImageCms.createProfile("sRGB"),
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            "RGB",
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION if mode == "CMYK" else ImageCms.Flags.NONE,
        )
    except ImageCms.PyCMSError:
        return source
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    png = BytesIO()
    converted.save(png, "PNG", compress_level=1, icc_profile=None)
    return replace(
        source, srgb_png=png.getvalue(), orientation=1 if image.format == "TIFF" else source.orientation
    )


def _add_tiff_tags(source: SourceFile) -> SourceFile:
    """Read the tags of a TIFF whose pixels Pillow cannot decode, such as one of float RGB."""
    with source.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = file.read(16)
        if header[:4] not in TiffImagePlugin.PREFIXES:
            return source
        is_bigtiff = b"+" in header[:4]
        directory = TiffImagePlugin.ImageFileDirectory_v2(header if is_bigtiff else header[:8])
        file.seek(directory.next)
        directory.load(file)
        tags = dict(directory)
    is_float = TIFF_FLOAT_SAMPLES in tags.get(TiffImagePlugin.SAMPLEFORMAT, ())
    orientation = tags.get(EXIF_ORIENTATION_TAG, 1)
    profile = parse_icc_profile(tags.get(TiffImagePlugin.ICCPROFILE, b""))
    is_premultiplied = TIFF_PREMULTIPLIED_ALPHA in tags.get(TiffImagePlugin.EXTRASAMPLES, ())
    return replace(
        source,
        size=source.size[::-1] if orientation >= 5 else source.size,
        is_scene_referred=is_float and (profile is None or profile.curve[0] == 1),
        orientation=orientation,
        profile=profile and profile._replace(is_premultiplied=is_premultiplied),
    )
