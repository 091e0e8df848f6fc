"""Image files from independent writers must decode to what a viewer displays."""

import struct
import zlib
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from morphnode import MorphError
from morphnode.core.color import linear_to_srgb, srgb_to_linear
from morphnode.media import read_picture, write_picture
from morphnode.media.decode import read_header
from morphnode.media.encoding import Encoding
from morphnode.media.png import write_png

CODE_VALUES = np.random.default_rng(0).integers(0, 256, (12, 20, 4), np.uint8)


def decode_srgb(code_values):
    """Convert straight sRGB RGBA code values to premultiplied linear values."""
    normalized = code_values / np.iinfo(code_values.dtype).max
    return np.dstack([srgb_to_linear(normalized[..., :3]) * normalized[..., 3:], normalized[..., 3]])


def encode_png(width, height, bits, color_type, rows, interlaced=False, extra_chunks=()):
    header = struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, interlaced)
    chunks = [(b"IHDR", header), *extra_chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(payload))
        + chunk_type
        + payload
        + struct.pack(">I", zlib.crc32(chunk_type + payload))
        for chunk_type, payload in chunks
    )


def write_exr(path, pixels, names="RGBA", origin=(0, 0), display_size=None):
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], len(names), "float")
    spec.channelnames = tuple(names)
    spec.x, spec.y = origin
    spec.full_width, spec.full_height = display_size or (spec.width, spec.height)
    file = oiio.ImageOutput.create(str(path))
    assert file.open(str(path), spec) and file.write_image(pixels.astype(np.float32)) and file.close()
    return path


@pytest.mark.parametrize(
    ("mode", "name"),
    [(mode, "a.png") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [(mode, "a.tif") for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")]
    + [("L", "a.JPG"), ("RGB", "a.jpeg"), ("CMYK", "a.jpg"), ("RGB", "a.webp"), ("RGBA", "a.webp")]
    + [("RGB", "a.jfif"), ("RGB", "a.jpe"), ("RGB", "a.dib"), ("RGB", "a.ppm"), ("L", "a.pgm")]
    + [("RGBA", "a.avif"), ("RGB", "a.avif"), ("L", "a.avif"), ("RGBA", "a.apng")]
    + [("P", "a.gif"), ("RGB", "a.bmp"), ("RGBA", "a.tga")],
)
def test_each_mode_matches_pillow(tmp_path, mode, name):
    source = Image.fromarray(CODE_VALUES)
    (source.convert("RGB") if (mode, name) == ("P", "a.tif") else source).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        expected = decode_srgb(np.asarray(saved.convert("RGBA")))
    assert read_picture(tmp_path / name).pixels == pytest.approx(
        expected, abs=0.01 if mode == "CMYK" or (name == "a.tif" and mode == "P") else 1e-6
    )


def test_interlaced_png_is_read_without_a_warning(tmp_path, capfd):
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = b"".join(b"\0" + row.tobytes() for y, x, dy, dx in adam7 for row in CODE_VALUES[y::dy, x::dx])
    (tmp_path / "a.png").write_bytes(encode_png(20, 12, 8, 6, rows, interlaced=True))
    assert read_picture(tmp_path / "a.png").pixels == pytest.approx(decode_srgb(CODE_VALUES), abs=1e-6)
    assert capfd.readouterr().err == ""


def test_png_gamma_and_color_key_are_applied(tmp_path):
    extra_chunks = [(b"gAMA", struct.pack(">I", 100_000)), (b"tRNS", struct.pack(">H", 7))]
    (tmp_path / "a.png").write_bytes(encode_png(2, 1, 8, 0, bytes([0, 51, 7]), extra_chunks=extra_chunks))
    assert read_picture(tmp_path / "a.png").pixels[0] == pytest.approx(
        np.array([[0.2, 0.2, 0.2, 1], [0] * 4])
    )


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(CODE_VALUES[..., :3]).save(tmp_path / name, exif=exif)
    with Image.open(BytesIO((tmp_path / name).read_bytes())) as saved:
        expected = decode_srgb(np.asarray(ImageOps.exif_transpose(saved).convert("RGBA")))
    assert read_picture(tmp_path / name).pixels == pytest.approx(expected, abs=1e-6)


def test_corrupt_exif_is_ignored(tmp_path):
    Image.fromarray(CODE_VALUES).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert read_picture(tmp_path / "a.png").pixels == pytest.approx(decode_srgb(CODE_VALUES), abs=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.avif"])
@pytest.mark.parametrize("space", ["Display P3", "Adobe RGB"])
def test_icc_profile_is_applied(tmp_path, name, space):
    p3 = {"whitepoint": [0.3127, 0.329, 1], "primaries": [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]}
    is_display_p3 = space == "Display P3"
    profile = (
        imagecodecs.cms_profile("rgb", gamma=2.2, **p3)
        if is_display_p3
        else imagecodecs.cms_profile("adobergb")
    )
    Image.fromarray(CODE_VALUES[..., :3]).save(tmp_path / name, icc_profile=profile)
    with Image.open(tmp_path / name) as saved:
        expected = np.asarray(
            ImageCms.profileToProfile(saved, BytesIO(profile), ImageCms.createProfile("sRGB"))
        )
    pixels = read_picture(tmp_path / name).pixels[..., :3]
    assert pixels.clip(0, 1) == pytest.approx(srgb_to_linear(expected / 255), abs=0.01)
    assert pixels.min() < -0.01, "colors beyond sRGB are kept"


@pytest.mark.parametrize("profile", [imagecodecs.cms_profile("srgb"), b"x" * 16 + b"RGB " + b"x" * 200])
def test_srgb_or_corrupt_profile_changes_nothing(tmp_path, profile):
    Image.fromarray(CODE_VALUES).save(tmp_path / "a.png", icc_profile=profile)
    assert read_picture(tmp_path / "a.png").pixels == pytest.approx(decode_srgb(CODE_VALUES), abs=1e-6)


def test_straight_and_premultiplied_files_agree(tmp_path):
    straight = CODE_VALUES.astype(np.uint16) * 257
    premultiplied = np.dstack([straight[..., :3] * (straight[..., 3:] / 65535) + 0.5, straight[..., 3]])
    tifffile.imwrite(tmp_path / "straight.tif", straight, photometric="rgb", extrasamples=["unassalpha"])
    tifffile.imwrite(
        tmp_path / "multiplied.tif", premultiplied.astype(np.uint16), extrasamples=["assocalpha"]
    )
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(straight))
    write_exr(tmp_path / "linear.exr", decode_srgb(CODE_VALUES))
    for path in tmp_path.iterdir():
        assert read_picture(path).pixels == pytest.approx(decode_srgb(CODE_VALUES), abs=1e-4), path.name


def test_exr_data_window_is_placed_in_display_window(tmp_path):
    path = write_exr(tmp_path / "a.exr", np.full((2, 5, 3), 7), "RGB", origin=(-2, 1), display_size=(6, 4))
    expected = np.zeros((4, 6, 4))
    expected[1:3, :3] = [7, 7, 7, 1]
    assert np.array_equal(read_picture(path).pixels, expected)


def test_multilayer_render_gives_its_combined_pass(tmp_path):
    names = [f"View.{layer}.{channel}" for layer in ("AO", "Combined") for channel in "RGBA"]
    path = write_exr(tmp_path / "a.exr", np.tile(np.arange(8) / 8, (2, 2, 1)), names)
    assert read_picture(path).pixels[0, 0].tolist() == [0.5, 0.625, 0.75, 0.875]


def test_non_finite_values_are_repaired(tmp_path):
    pixels = np.full((5, 5, 4), 0.5)
    pixels[2, 2] = np.nan, np.inf, -np.inf, np.nan
    assert read_picture(write_exr(tmp_path / "a.exr", pixels)).pixels == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("depth", [8, 16])
def test_every_code_value_survives_under_every_alpha(tmp_path, name, depth):
    color, alpha = np.meshgrid(np.arange(256), np.arange(1, 256))
    code_values = np.dstack([color, 255 - color, color // 2, alpha]).astype(f"uint{depth}")
    if depth == 16:
        code_values = code_values * 256 + code_values[::-1, ::-1, ::-1]
    write_picture(tmp_path / name, decode_srgb(code_values), depth)
    assert np.array_equal(imagecodecs.imread(tmp_path / name), code_values)
    assert read_picture(tmp_path / name).depth == depth


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.floats(-1e30, 1e30) | st.floats(0, 1))
def test_srgb_encoder_matches_the_curve(value):
    code_value = Encoding(alpha=False)(np.full((1, 1, 4), value, np.float32))[0, 0, 0]
    assert code_value == pytest.approx(255 * linear_to_srgb(np.clip(value, 0, 1)), abs=0.53)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif", ".tif", ".exr", ".avif"])
@pytest.mark.parametrize("fault", ["truncated", "text", "empty", "directory", "missing"])
def test_bad_file_error_names_the_file_and_cause(tmp_path, capfd, suffix, fault):
    path = tmp_path / f"bad{suffix}"
    if fault == "truncated":
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        write_exr(path, noise, "RGB") if suffix == ".exr" else Image.fromarray(noise).save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    elif fault == "directory":
        path.mkdir()
    elif fault != "missing":
        path.write_text("not an image" * (fault == "text"))
    cause = {"truncated": "damaged", "text": "not an image", "missing": "No such file"}.get(fault, fault)
    with pytest.raises(MorphError, match=f"bad{suffix}.*{cause}"):
        read_picture(path)
    assert capfd.readouterr().err == ""


def test_oversized_image_is_rejected_from_its_header(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_png(20_000, 10_000, 8, 2, b""))
    write_exr(tmp_path / "a.exr", np.ones((1, 1, 4)), display_size=(20_000, 10_000))
    for path in tmp_path.iterdir():
        with pytest.raises(MorphError, match="20000x10000, over the limit"):
            read_picture(path)
    (tmp_path / "a.png").write_bytes(encode_png(16_384, 8_640, 8, 2, b""))
    assert read_header(tmp_path / "a.png").size == (16_384, 8_640)


def test_large_png_opens_in_other_readers(tmp_path):
    code_values = np.random.default_rng(0).integers(0, 256, (1800, 1700, 3), np.uint8)
    write_png(tmp_path / "a.png", code_values)
    assert np.array_equal(Image.open(tmp_path / "a.png"), code_values)
    assert np.array_equal(cv2.imread(str(tmp_path / "a.png"))[..., ::-1], code_values)


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_orientation_and_primaries_are_applied(tmp_path, depth, orientation):
    import pillow_heif

    code_values = np.zeros((64, 96, 3), f"u{depth // 8}")
    code_values[:32, :48, 0] = 2**depth - 1
    exif = Image.Exif()
    exif[0x112] = orientation
    heic = pillow_heif.from_bytes("RGB" if depth == 8 else "RGB;16", (96, 64), code_values.tobytes())
    p3 = {"color_primaries": 12, "transfer_characteristics": 13}
    heic.save(tmp_path / "IMG_1.HEIC", quality=-1, chroma=444, exif=exif.tobytes(), **p3)
    image = read_picture(tmp_path / "IMG_1.HEIC")
    expected = np.rot90(code_values[..., :1] > 0, -(orientation == 6)) * [1.2249, -0.0421, -0.0196]
    assert image.depth == depth and image.pixels[..., :3] == pytest.approx(expected, abs=0.02)
    (tmp_path / "cut.heic").write_bytes((tmp_path / "IMG_1.HEIC").read_bytes()[:-40])
    with pytest.raises(MorphError, match=r"cut\.heic is truncated or damaged"):
        read_picture(tmp_path / "cut.heic")
