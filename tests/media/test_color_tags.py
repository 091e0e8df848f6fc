"""CICP tags, deep samples and the profiles of float images."""

import struct

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from morphnode import MorphError
from morphnode.core.cicp import Cicp, read_avif_properties
from morphnode.core.color import srgb_to_linear
from morphnode.media import read_picture
from morphnode.media.clips import Clip

P3 = {"whitepoint": [0.3127, 0.329, 1], "primaries": [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]}
REC709 = {"whitepoint": [0.3127, 0.329, 1], "primaries": [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]}
# The first columns of the published matrices to Rec.709.
P3_RED = np.array([1.2249, -0.0421, -0.0196])
REC2020_RED = np.array([1.6605, -0.1246, -0.0182])

# Primaries, transfer, 8-bit code values and the expected linear Rec.709.
CICP_CASES = [
    (1, 13, (128, 128, 128), [0.2159] * 3),
    (12, 13, (255, 0, 0), P3_RED),
    (9, 1, (255, 0, 0), REC2020_RED),
    (1, 8, (51, 102, 204), [0.2, 0.4, 0.8]),
    (1, 5, (51, 51, 51), [0.2**2.8] * 3),
    (9, 16, (148, 148, 148), [0.9975] * 3),  # ITU-R BT.2408: reference white is 58% in PQ
    (9, 18, (191, 191, 191), [0.995] * 3),  # and 75% in HLG
]

needs_jxl = pytest.mark.skipif(not hasattr(imagecodecs, "jpegxl_info"), reason="imagecodecs is too old")


def create_flat_image(color, dtype=np.uint8):
    return np.tile(np.array(color, dtype), (16, 16, 1))


def write_png(path, color, chunks, **options):
    info = PngImagePlugin.PngInfo()
    for chunk_type, payload in chunks.items():
        info.add(chunk_type, payload)
    Image.fromarray(create_flat_image(color).squeeze()).save(path, pnginfo=info, **options)
    return path


def read_color(path):
    return read_picture(path).pixels[8, 8, :3]


@pytest.mark.parametrize("suffix", ["png", "avif", "heic"])
@pytest.mark.parametrize(("primaries", "transfer", "color", "expected"), CICP_CASES)
def test_cicp_tags_are_applied(tmp_path, suffix, primaries, transfer, color, expected):
    path = tmp_path / f"a.{suffix}"
    samples = create_flat_image(color)
    if suffix == "png":
        write_png(path, color, {b"cICP": bytes([primaries, transfer, 0, 1])})
    elif suffix == "avif":
        content = imagecodecs.avif_encode(samples)
        start = content.index(b"colrnclx") + 8
        path.write_bytes(content[:start] + struct.pack(">HH", primaries, transfer) + content[start + 4 :])
    else:
        tags = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 0}
        pillow_heif.from_bytes("RGB", (16, 16), samples.tobytes()).save(path, quality=-1, chroma=444, **tags)
    assert read_color(path) == pytest.approx(expected, abs=0.006)


def test_png_cicp_overrides_its_other_color_chunks(tmp_path):
    chunks = {b"cICP": bytes([12, 13, 0, 1]), b"gAMA": struct.pack(">I", 100_000)}
    path = write_png(tmp_path / "a.png", (128, 0, 0), chunks, icc_profile=imagecodecs.cms_profile("adobergb"))
    assert read_color(path) == pytest.approx(0.2159 * P3_RED, abs=1e-3)


@pytest.mark.parametrize(("transfer", "expected"), [(8, 148 / 255), (16, 0.9975)])
def test_gray_png_uses_its_cicp_transfer(tmp_path, transfer, expected):
    path = write_png(tmp_path / "a.png", (148,), {b"cICP": bytes([1, transfer, 0, 1])})
    assert read_color(path) == pytest.approx([expected] * 3, abs=0.006)


def test_narrow_range_png_is_expanded_except_for_alpha(tmp_path):
    path = write_png(tmp_path / "a.png", (16, 235, 255, 51), {b"cICP": bytes([1, 13, 0, 0])})
    assert read_picture(path).pixels[0, 0] == pytest.approx([0, 0.2, 0.2, 0.2], abs=1e-6)


def test_png_chromaticities_are_applied(tmp_path):
    chromaticities = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    path = write_png(tmp_path / "a.png", (255, 0, 0), {b"cHRM": chromaticities})
    assert read_color(path) == pytest.approx(P3_RED, abs=1e-3)


def test_unsupported_cicp_tags_are_named(tmp_path):
    with pytest.raises(MorphError, match=r"a\.png has CICP primaries 1 and transfer 9"):
        read_picture(write_png(tmp_path / "a.png", (0, 0, 0), {b"cICP": bytes([1, 9, 0, 1])}))


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("bit_depth", [10, 12])
def test_deep_avif_keeps_every_code_value(tmp_path, bit_depth, channel_count):
    ramp = np.arange(2**bit_depth, dtype=np.uint16).reshape(32, -1)
    samples = np.dstack([ramp] * channel_count).squeeze()
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(samples, bitspersample=bit_depth, speed=10))
    normalized = ramp / ramp.max()
    alpha = np.ones_like(normalized) if channel_count % 2 else normalized
    image = read_picture(tmp_path / "a.avif")
    assert image.depth == 16
    assert image.pixels == pytest.approx(
        np.dstack([srgb_to_linear(normalized) * alpha] * 3 + [alpha]), abs=3e-5
    )


def test_avif_properties_come_from_the_primary_item(tmp_path):
    def create_box(box_type, *payloads):
        return struct.pack(">I4s", 8 + sum(map(len, payloads)), box_type) + b"".join(payloads)

    properties = [
        create_box(b"colr", b"nclx", struct.pack(">HHHB", 9, 16, 9, 128)),
        create_box(b"colr", b"nclx", struct.pack(">HHHB", 12, 13, 6, 128)),
        create_box(b"pixi", bytes([0, 0, 0, 0, 3, 10, 10, 10])),
    ]
    # Item 1, as a gain map would, has property 1. The primary item 2 has properties 2 and 3.
    associations = struct.pack(">II", 0, 2) + bytes([0, 1, 1, 1, 0, 2, 2, 0x82, 3])
    item_properties = create_box(b"iprp", create_box(b"ipco", *properties), create_box(b"ipma", associations))
    meta = create_box(b"meta", bytes(4), create_box(b"pitm", bytes(4), b"\0\2"), item_properties)
    (tmp_path / "a.avif").write_bytes(create_box(b"ftyp", b"avif") + meta)
    assert read_avif_properties(tmp_path / "a.avif") == (10, Cicp(12, 13))


def test_animated_avif_is_a_clip(tmp_path):
    frames = [Image.new("RGB", (16, 16), (gray,) * 3) for gray in (50, 100, 150)]
    frames[0].save(tmp_path / "a.avif", append_images=frames[1:], duration=50, quality=100, speed=10)
    clip = Clip.open(tmp_path / "a.avif")
    assert clip.video.timing.rate == 20
    assert list(clip.read_frames(lambda frame: frame.samples[8, 8, 0])) == [50, 100, 150]


@pytest.mark.parametrize(("suffix", "options"), [("png", {}), ("avif", {"bitspersample": 10, "speed": 10})])
def test_deep_animation_is_rejected(tmp_path, suffix, options):
    frames = np.stack([create_flat_image((gray,) * 3, np.uint16) for gray in (100, 900)])
    encode = imagecodecs.apng_encode if suffix == "png" else imagecodecs.avif_encode
    (tmp_path / f"a.{suffix}").write_bytes(encode(frames, **options))
    with pytest.raises(MorphError, match="animation of more than 8 bits"):
        Clip.open(tmp_path / f"a.{suffix}")


@needs_jxl
@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (create_flat_image((255, 0, 0, 51)), {}, [0.2, 0, 0]),
        (create_flat_image((255, 0, 0)), {"primaries": 11}, P3_RED),
        (create_flat_image((255, 0, 0)), {"primaries": 11, "distance": 0.1}, P3_RED),
        (
            create_flat_image((594,) * 3, np.uint16),
            {"bitspersample": 10, "primaries": 9, "transfer": 16},
            [1] * 3,
        ),
        (create_flat_image((128,))[..., 0], {}, [0.2159] * 3),
        (create_flat_image((0.5, 2, 0.1), np.float32), {}, [0.5, 2, 0.1]),
    ],
)
def test_jpeg_xl_is_read_in_its_color_space(tmp_path, samples, options, expected):
    content = imagecodecs.jpegxl_encode(samples, **options)
    (tmp_path / "a.jxl").write_bytes(content)
    assert read_color(tmp_path / "a.jxl") == pytest.approx(expected, abs=0.01)
    (tmp_path / "a.jxl").write_bytes(content[:-4])
    with pytest.raises(MorphError, match=r"a\.jxl is truncated"):
        read_picture(tmp_path / "a.jxl")


def create_table_profile(curve, chromaticities):
    table = curve(np.linspace(0, 1, 1024, dtype=np.float32))
    return imagecodecs.cms_profile("rgb", transferfunction=table, **chromaticities)


@pytest.mark.parametrize("red", [0.5, 4.0])
@pytest.mark.parametrize(
    ("profile", "curve", "expected_red"),
    [
        (imagecodecs.cms_profile("rgb", gamma=1.0, **P3), lambda x: x, P3_RED),
        (create_table_profile(lambda x: x, P3), lambda x: x, P3_RED),
        (create_table_profile(lambda x: x**2.2, P3), lambda x: x**2.2, P3_RED),
        (create_table_profile(srgb_to_linear, REC709), srgb_to_linear, np.array([1, 0, 0])),
        (b"x" * 16 + b"RGB " + b"x" * 200, lambda x: x, np.array([1, 0, 0])),
    ],
    ids=["linear P3", "linear P3 table", "gamma P3 table", "sRGB table", "corrupt"],
)
def test_float_tiff_profile_is_applied_without_clipping(tmp_path, profile, curve, expected_red, red):
    samples = create_flat_image((red / 2, 0, 0, 0.5), np.float32)
    tags = [(34675, "B", len(profile), profile, True)]
    tifffile.imwrite(
        tmp_path / "a.tif", samples, photometric="rgb", extrasamples=["assocalpha"], extratags=tags
    )
    expected = curve(np.array(red)) / 2 * expected_red
    assert read_color(tmp_path / "a.tif") == pytest.approx(expected, abs=2e-3 * expected.max())


@pytest.mark.parametrize(
    ("interop_id", "color", "expected"),
    [
        ("lin_p3d65_display", (1, 0, 0), P3_RED),
        ("lin_adobergb_scene", (1, 0, 0), [1.3984, 0, 0]),
        ("srgb_rec709_scene", (0.5, 0.5, 0.5), [0.214] * 3),
        ("ocio:acescct_ap1_scene", (0.4135884,) * 3, [0.18] * 3),
        ("data", (0.5, 2, -1), [0.5, 2, -1]),
        ("studio:private", (0, 0, 0), None),
    ],
)
def test_exr_color_interop_id_is_converted_or_named(tmp_path, interop_id, color, expected):
    image = oiio.ImageBuf(create_flat_image(color, np.float32))
    image.specmod().attribute("colorInteropID", interop_id)
    image.write(str(tmp_path / "a.exr"))
    if expected is None:
        with pytest.raises(MorphError, match=interop_id):
            read_picture(tmp_path / "a.exr")
    else:
        assert read_color(tmp_path / "a.exr") == pytest.approx(expected, abs=1e-3)
