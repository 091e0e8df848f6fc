"""Choosing the image inside an EXR or a PSD, and its pixel aspect."""

import struct
from pathlib import Path

import numpy as np
import OpenEXR
import pytest

from morphnode import MorphError
from morphnode.core.color import srgb_to_linear
from morphnode.core.exr_layers import select_color_layer
from morphnode.media import read_picture
from morphnode.media.decode import read_header


def name_channels(*layer_names):
    return [f"{name}.{channel}" for name in layer_names for channel in "RGBA"]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([("", ["Z", "B", "G", "R", *name_channels("Image")])], (0, "R")),
        ([("", name_channels("AO", "Image"))], (0, "Image.R")),
        ([("AO", name_channels("AO")), ("Image", name_channels("Image"))], (1, "Image.R")),
        ([("", name_channels("AO", "Normal", "Shot"))], (0, "Shot.R")),
        ([("", name_channels("AO"))], (0, "AO.R")),
        ([("", name_channels("Back.Combined", "Composite.Combined"))], (0, "Composite.Combined.R")),
        ([("", name_channels("Back.Combined", "Front.Combined"))], (0, "Back.Combined.R")),
        ([("depth", "Z"), ("anything", "RGB")], (1, "R")),
        ([("diffuse", "RGB"), ("beauty", "RGBA")], (1, "R")),
        ([("diffuse.main", "RGB"), ("rgba.main", "RGBA")], (1, "R")),
        ([("normal", "RGB"), ("first", "RGB"), ("second", "RGB")], (1, "R")),
        ([("right", "RGB"), ("left", "RGB")], (1, "R")),
        ([("", ["key.red", "key.green", "key.blue", "depth.Z"])], (0, "key.red")),
        ([("depth", "Z"), ("luma", "YA")], (1, "Y")),
        ([("", "YZ")], (0, "Y")),
        ([("", "A")], (0, "A")),
    ],
)
def test_color_layer_is_selected_by_name(parts, expected):
    layer = select_color_layer(parts, Path("a.exr"))
    assert (layer.part_index, layer.color[0]) == expected


@pytest.mark.parametrize(
    ("channel_names", "expected_error"),
    [(name_channels("Sky", "Trees"), "the layers Sky, Trees"), (["U", "V"], "no RGB or gray channels")],
)
def test_ambiguous_or_missing_color_layer_is_an_error(channel_names, expected_error):
    with pytest.raises(MorphError, match=rf"a\.exr has {expected_error}"):
        select_color_layer([("", channel_names)], Path("a.exr"))


def test_multipart_exr_gives_its_color_part(tmp_path):
    def create_part(name, values):
        return OpenEXR.Part({}, {key: np.full((4, 6), value, "f") for key, value in values.items()}, name)

    color = {"R": 0.5, "G": 0.25, "B": 2, "A": 0.75}
    OpenEXR.File([create_part("depth", {"Z": 100}), create_part("rgba", color)]).write(
        str(tmp_path / "a.exr")
    )
    assert np.array_equal(read_picture(tmp_path / "a.exr").pixels, np.tile(list(color.values()), (4, 6, 1)))


@pytest.mark.parametrize(("pixel_aspect", "expected_width"), [(2.0, 32), (0.5, 8), (1.001, 16)])
def test_anamorphic_exr_gets_square_pixels(tmp_path, pixel_aspect, expected_width):
    ramp = np.tile((np.arange(16, dtype="f") + 0.5) / 16, (4, 1))
    OpenEXR.File({"pixelAspectRatio": pixel_aspect}, dict.fromkeys("RGB", ramp)).write(
        str(tmp_path / "a.exr")
    )
    pixels = read_picture(tmp_path / "a.exr").pixels
    assert read_header(tmp_path / "a.exr").size == pixels.shape[1::-1] == (expected_width, 4)
    assert pixels[0, 1:-1, 0] == pytest.approx((np.arange(1, expected_width - 1) + 0.5) / expected_width)
    assert (pixels[..., 3] == 1).all()


def write_psd(path, color_mode=3, has_merged_image=True):
    """Write one half-transparent orange layer. As in Photoshop, the merged image is matted on white."""

    def prefix_length(data):
        return struct.pack(">I", len(data)) + data

    layer = struct.pack(">h4iH", -1, 0, 0, 4, 4, 4)
    layer += b"".join(struct.pack(">hI", channel, 18) for channel in (0, 1, 2, -1))
    layer += b"8BIMnorm\xff\0\0\0" + prefix_length(bytes(12))
    layer += b"".join(bytes(2) + bytes([value]) * 16 for value in (200, 100, 0, 128))
    version_info = b"8BIM\x04\x21\0\0" + prefix_length(struct.pack(">I?13x", 1, has_merged_image))
    path.write_bytes(
        struct.pack(">4sH6xHIIHH4x", b"8BPS", 1, 4, 4, 4, 8, color_mode)
        + prefix_length(version_info)
        + prefix_length(prefix_length(layer) + bytes(4))
        + bytes(2)
        + b"".join(bytes([value]) * 16 for value in (227, 177, 127, 128))
    )
    return path


def test_psd_gives_its_merged_image_with_alpha(tmp_path):
    expected = np.append(srgb_to_linear(np.array([200, 100, 0]) / 255), 1) * 128 / 255
    assert read_picture(write_psd(tmp_path / "a.psd")).pixels[0, 0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [({"has_merged_image": False}, "Maximize Compatibility"), ({"color_mode": 4}, "not in RGB")],
)
def test_unsupported_psd_is_named(tmp_path, options, expected_error):
    with pytest.raises(MorphError, match=rf"a\.psd .*{expected_error}"):
        read_picture(write_psd(tmp_path / "a.psd", **options))
