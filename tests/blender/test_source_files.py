"""Morph From Files applies each file's metadata, and skips no image of a directory."""

import struct

import av
import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from morphnode import MorphError, read_picture
from morphnode.core.color import srgb_to_linear

# Every pixel differs, so that any shift, flip or rotation shows.
RAMP = np.dstack([*(np.mgrid[:30, :40] * 5 + 30), np.full((30, 40), 120)]).astype(np.uint8)
RGBA_RAMP = np.dstack([RAMP / 255, np.ones((30, 40))]).astype(np.float32)
AMBIENT_OCCLUSION = np.full((30, 40, 4), 0.1, np.float32)


def set_up_unsolved(scene_fixture, path, warn=pytest.fail):
    from morphnode.blender.ui.shot import set_up_shot

    (node,) = set_up_shot(scene_fixture.scene, [path, path], 1, 5, warn=warn).morphs
    node.node_tree.morphnode.automatic = False


def render_source(scene_fixture, path):
    set_up_unsolved(scene_fixture, path)
    return scene_fixture.render(frame=1)


def write_exr(path, parts, **spec_values):
    """`parts` maps each part's name to its channel names and (H, W, C) pixels."""
    specs = []
    for name, (channel_names, pixels) in parts.items():
        spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], len(channel_names), "float")
        spec.channelnames = tuple(channel_names)
        if name:
            spec.attribute("name", name)
        for key, value in spec_values.items():
            if key == "chromaticities":
                spec.attribute(key, "float[8]", value)
            elif key == "PixelAspectRatio":
                spec.attribute(key, value)
            else:
                setattr(spec, key, value)
        specs.append(spec)
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), tuple(specs))
    for index, (_, pixels) in enumerate(parts.values()):
        assert index == 0 or output.open(str(path), specs[index], "AppendSubimage")
        assert output.write_image(np.ascontiguousarray(pixels))
    output.close()
    return path


def name_channels(*layers):
    return [f"{layer}.{channel}" for layer in layers for channel in "RGBA"]


def require_avif(bpy):
    if ".avif" not in bpy.path.extensions_image:
        pytest.skip("This Blender has no AVIF reader")


EXR_LAYOUTS = {
    "layers": {"": (name_channels("AO", "Image"), np.dstack([AMBIENT_OCCLUSION, RGBA_RAMP]))},
    "parts": {"AO": (name_channels("AO"), AMBIENT_OCCLUSION), "Image": (name_channels("Image"), RGBA_RAMP)},
    "depth first": {"depth": (["Z"], AMBIENT_OCCLUSION[..., :1]), "rgba": ("RGBA", RGBA_RAMP)},
    "view layers": {
        "": (name_channels("Back.AO", "Front.Combined"), np.dstack([AMBIENT_OCCLUSION, RGBA_RAMP]))
    },
}


@pytest.mark.parametrize("layout", EXR_LAYOUTS)
def test_a_multilayer_exr_gives_its_color_layer(scene_fixture, layout):
    from morphnode.blender.ui.shot import find_source_socket

    path = write_exr(scene_fixture.directory / "layers.exr", EXR_LAYOUTS[layout])
    assert np.abs(render_source(scene_fixture, path) - RGBA_RAMP).max() < 1e-5
    assert find_source_socket(scene_fixture.tree, path) == scene_fixture.node.inputs["A"].links[0].from_socket


@pytest.mark.parametrize(("x", "y", "width", "height"), [(10, 5, 96, 64), (3, 20, 51, 53), (-2, -7, 33, 20)])
def test_an_exr_fills_its_display_window(scene_fixture, x, y, width, height):
    parts = {"": ("RGBA", RGBA_RAMP)}
    path = write_exr(
        scene_fixture.directory / "window.exr", parts, x=x, y=y, full_width=width, full_height=height
    )
    margin = 100
    padded = np.pad(RGBA_RAMP, ((margin, margin), (margin, margin), (0, 0)))
    expected = padded[margin - y :, margin - x :][:height, :width]
    np.testing.assert_allclose(render_source(scene_fixture, path), expected, atol=1e-5)


def test_an_anamorphic_exr_has_square_pixels(scene_fixture):
    path = write_exr(scene_fixture.directory / "wide.exr", {"": ("RGBA", RGBA_RAMP)}, PixelAspectRatio=2.0)
    frame = render_source(scene_fixture, path)
    assert frame.shape == (30, 80, 4)
    assert np.abs((frame[:, ::2] + frame[:, 1::2]) / 2 - RGBA_RAMP)[1:-1, 1:-1].max() < 0.01


def test_an_exr_is_converted_from_its_chromaticities(scene_fixture):
    acescg = (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)
    acescg_to_rec709 = [
        [1.70505, -0.62179, -0.08326],
        [-0.13026, 1.1408, -0.01055],
        [-0.024, -0.12897, 1.15297],
    ]
    pixels = RGBA_RAMP * np.linspace(0, 1, 40, dtype=np.float32)[:, None]
    pixels[0, 0] = (2, -0.1, 1, 0)  # emission, outside the gamut
    path = write_exr(scene_fixture.directory / "acescg.exr", {"": ("RGBA", pixels)}, chromaticities=acescg)
    expected = np.dstack([pixels[..., :3] @ np.transpose(acescg_to_rec709), pixels[..., 3]])
    assert np.abs(render_source(scene_fixture, path) - expected).max() < 2e-3


@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
def test_a_rotated_avif_is_upright(scene_fixture, bpy, orientation):
    require_avif(bpy)
    path = scene_fixture.directory / "rotated.avif"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RAMP).save(path, exif=exif, quality=100, subsampling="4:4:4")
    with Image.open(path) as image:
        expected = srgb_to_linear(np.asarray(ImageOps.exif_transpose(image)) / 255)
    np.testing.assert_allclose(render_source(scene_fixture, path)[..., :3], expected, atol=0.015)


@pytest.mark.parametrize("cicp", [(12, 13, 0, 1), (9, 8, 0, 1), (1, 1, 0, 1), (1, 13, 0, 0)], ids=str)
def test_a_png_with_cicp_tags_matches_the_library(scene_fixture, cicp):
    path = scene_fixture.directory / "tagged.png"
    chunks = PngInfo()
    chunks.add(b"cICP", struct.pack("4B", *cicp))
    Image.fromarray(RAMP).save(path, pnginfo=chunks)
    assert np.abs(render_source(scene_fixture, path) - read_picture(path).pixels).max() < 2e-3


def test_a_ten_bit_p3_avif_matches_the_library(scene_fixture, bpy):
    require_avif(bpy)
    path = scene_fixture.directory / "p3.avif"
    alpha = np.full((30, 40), 600)
    code_values = np.dstack([RAMP.astype(int) * 4 + 2, alpha]).astype(np.uint16)
    path.write_bytes(imagecodecs.avif_encode(code_values, 100, bitspersample=10, primaries=12, transfer=13))
    assert np.abs(render_source(scene_fixture, path) - read_picture(path).pixels).max() < 2e-3


@pytest.mark.parametrize("alpha_type", ["assocalpha", "unassalpha"])
def test_a_float_tiff_is_decoded_by_its_profile(scene_fixture, alpha_type):
    path = scene_fixture.directory / "float.tif"
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    color_scale = 0.5 if alpha_type == "assocalpha" else 1
    samples = RGBA_RAMP * np.float32([color_scale, color_scale, color_scale, 0.5])
    tifffile.imwrite(path, samples, photometric="rgb", extrasamples=[alpha_type], iccprofile=srgb)
    expected = np.dstack([srgb_to_linear(RGBA_RAMP[..., :3]), RGBA_RAMP[..., 3]]) * 0.5
    assert np.abs(render_source(scene_fixture, path) - expected).max() < 1e-3


def test_a_profile_that_nodes_cannot_apply_gives_a_packed_srgb_copy(scene_fixture, bpy):
    s_curve = np.interp(np.linspace(0, 1, 256), [0, 0.3, 0.7, 1], [0, 0.05, 0.8, 1]).astype(np.float32)
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
    icc = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, transferfunction=s_curve
    )
    path = scene_fixture.directory / "scan.png"
    Image.fromarray(RAMP).save(path, icc_profile=icc)
    set_up_unsolved(scene_fixture, path)
    bpy.ops.wm.open_mainfile(filepath=str(scene_fixture.save()))
    expected = np.interp(RAMP / 255, np.linspace(0, 1, 256), s_curve)
    assert np.abs(scene_fixture.render(frame=1)[..., :3] - expected).max() < 0.01


@pytest.mark.parametrize("name", ["3.heic", "3.jxl", "3.cr3"])
def test_a_directory_with_an_unreadable_image_is_refused_by_name(scene_fixture, name):
    from morphnode.blender.inputs.image_files import list_images

    directory = scene_fixture.directory
    for index, suffix in enumerate((".png", ".jfif", ".JPG")):
        Image.fromarray(RAMP).save(directory / f"{index}{suffix}")
    (directory / "notes.txt").write_text("not an image")
    assert [path.name for path in list_images(directory)] == ["0.png", "1.jfif", "2.JPG"]
    (directory / name).write_bytes(bytes(16))
    with pytest.raises(MorphError, match=name):
        list_images(directory)


def test_two_mono_tracks_become_a_stereo_pair(scene_fixture, bpy):
    path = scene_fixture.directory / "camera.mxf"
    frequencies = (300, 900)
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg2video", 25, width=64, height=48)
        tracks = [container.add_stream("pcm_s16le", 48000, layout="mono") for _ in frequencies]
        for index in range(10):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 90, np.uint8))))
            for track, frequency in zip(tracks, frequencies, strict=True):
                wave = 16000 * np.sin(2 * np.pi * frequency * (np.arange(1920) + 1920 * index) / 48000)
                samples = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], layout="mono")
                samples.sample_rate, samples.pts = 48000, 1920 * index
                container.mux(track.encode(samples))
        container.mux(video.encode())
    warnings = []
    set_up_unsolved(scene_fixture, path, warnings.append)
    if bpy.app.version < (5, 2):
        assert "only the first audio track of camera.mxf" in warnings[0]
        return
    bpy.ops.morphnode.render_sequence(directory=str(scene_fixture.directory), file_format="PRORES")
    with av.open(str(scene_fixture.directory / "morph.mov")) as movie:
        stereo = np.concatenate([frame.to_ndarray().reshape(-1, 2) for frame in movie.decode(audio=0)])
    spectra = np.abs(np.fft.rfft(stereo[:4800], axis=0))
    assert tuple(spectra.argmax(axis=0) * 10) == frequencies
    assert not warnings
