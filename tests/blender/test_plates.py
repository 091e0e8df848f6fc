"""Real-world plates: alpha, depth, range, color spaces, orientations, odd sizes and bad files."""

import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from skimage import data

from morphnode.core.color import linear_to_srgb, srgb_to_linear
from morphnode.media import read_picture, write_picture


def add_shot(scene_fixture, a, b):
    scene_fixture.bpy.ops.morphnode.add(image_a=str(a), image_b=str(b), frame_start=1, frame_end=5)


def render_source(scene_fixture, path):
    """Render the file as `morphnode.add` connects it, without a solve."""
    from morphnode.blender.ui.shot import set_up_shot

    (node,) = set_up_shot(scene_fixture.scene, [path, path], 1, 5).morphs
    node.node_tree.morphnode.automatic = False
    return scene_fixture.render(frame=1)


def to_srgb8(pixels):
    return np.round(255 * linear_to_srgb(pixels[..., :3])).astype(np.uint8)


def test_green_under_transparent_pixels_never_shows_and_straight_agrees_with_premultiplied(scene_fixture):
    sprites = [scene_fixture.draw_face((x, 0.5), 0.3, (1, 1, 1), clear=True) for x in (0.5, 0.9)]
    paths = [scene_fixture.directory / name for name in ("a.png", "b.png")]
    for sprite, path in zip(sprites, paths, strict=True):
        alpha = np.round(sprite[..., 3:] * 255)
        straight = np.dstack([np.where(alpha > 0, (255, 0, 255), (0, 255, 0)), alpha])
        Image.fromarray(straight.astype(np.uint8)).save(path)
    add_shot(scene_fixture, *paths)
    frames = [scene_fixture.render(frame=frame) for frame in (1, 2, 3, 5)]
    for frame in frames:
        assert frame[..., 1].max() < 1e-3
        assert np.abs(frame[..., 0] - frame[..., 3]).max() < 2e-3
    scene_fixture.set_inputs(
        scene_fixture.node, {name: read_picture(path).pixels for name, path in zip("AB", paths, strict=True)}
    )
    assert np.abs(scene_fixture.render(frame=3) - frames[2]).mean() < 1e-3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_sixteen_bit_ramp_keeps_every_code_value(scene_fixture, suffix):
    code_values = (20000 + np.arange(64 * 96).reshape(64, 96, 1)) / 65535
    path = scene_fixture.directory / f"ramp{suffix}"
    write_picture(
        path, np.float32(np.dstack([*[srgb_to_linear(code_values)] * 3, code_values * 0 + 1])), depth=16
    )
    add_shot(scene_fixture, path, path)
    scene_fixture.bpy.ops.morphnode.render_sequence(
        directory=str(scene_fixture.directory / "out"), frame_start=3, frame_end=3
    )
    written = scene_fixture.read_image(scene_fixture.directory / "out" / "morph_0003.png")[..., :1]
    assert len(np.unique(written)) > 0.99 * code_values.size
    assert np.abs(written - code_values).max() < 2 / 65535


def test_high_and_negative_values_are_not_clipped(scene_fixture):
    hdr_image = scene_fixture.a * np.float32([62.5, 62.5, 62.5, 1])
    hdr_image[:8, :, 2] = -0.1
    scene_fixture.add_morph(hdr_image, hdr_image)
    assert np.allclose(scene_fixture.render(), hdr_image, atol=5e-3)
    midpoint = scene_fixture.render({"B": scene_fixture.b * np.float32([50, 50, 50, 1])})
    assert midpoint.max() > 45
    assert np.array_equal(scene_fixture.render({"Time": 0.0}), hdr_image)


def test_nan_and_infinity_neither_spread_nor_corrupt_the_solve(scene_fixture, reference):
    a, b = scene_fixture.a.copy(), scene_fixture.b.copy()
    a[32, 38], a[10, 70, 1], b[40, 60, 0] = np.nan, np.inf, -np.inf
    scene_fixture.add_morph(a, b)
    assert np.abs(scene_fixture.render() - reference.frame(0.5)).mean() < 2e-3
    assert np.abs(scene_fixture.render({"Time": 0.0}) - scene_fixture.a).max() < 0.05


def test_png_and_exr_of_one_image_give_the_same_warp_with_no_step(scene_fixture):
    png = scene_fixture.write_image(scene_fixture.a, "a.png")
    scene_fixture.add_morph(
        scene_fixture.add_node(
            "CompositorNodeImage", image=scene_fixture.bpy.data.images.load(str(png))
        ).outputs[0]
    )
    assert (
        abs(scene_fixture.render({"Time": 0.002}).mean() - scene_fixture.render({"Time": 0.0}).mean()) < 2e-4
    )
    st_map = scene_fixture.render({"Time": 0.5}, output="ST Map A")
    assert np.abs(scene_fixture.render({"A": read_picture(png).pixels}) - st_map).mean() * 96 < 0.2


def test_the_view_and_the_working_space_do_not_change_the_solution(scene_fixture, bpy):
    add_shot(
        scene_fixture,
        scene_fixture.write_image(scene_fixture.a, "a.png"),
        scene_fixture.write_image(scene_fixture.b, "b.png"),
    )

    def render_display_image():
        scene_fixture.scene.frame_set(3)
        scene_fixture.scene.render.filepath = str(scene_fixture.directory / "view.png")
        bpy.ops.render.render(write_still=True)
        return read_picture(scene_fixture.directory / "view.png").pixels

    field, before = np.array(scene_fixture.get_field_image().pixels), render_display_image()
    scene_fixture.scene.view_settings.view_transform = "AgX"
    bpy.ops.morphnode.solve(node="Morph")
    assert np.array_equal(scene_fixture.get_field_image().pixels, field)

    scene_fixture.scene.view_settings.view_transform = "Standard"
    bpy.ops.wm.set_working_color_space(working_space="ACEScg", convert_colors=True)
    assert not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.get_field_image().pixels, field)
    assert np.abs(render_display_image() - before).mean() < 5e-3, (
        "a perceptual mix depends a little on the primaries"
    )
    assert np.abs(scene_fixture.capture_inputs(3).a - scene_fixture.a).max() < 0.01


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_applied(scene_fixture, orientation):
    path, exif = scene_fixture.directory / "turned.JPG", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(to_srgb8(scene_fixture.a[:51, 5:80])).save(path, exif=exif, quality=100, subsampling=0)
    with Image.open(path) as file:
        expected = np.asarray(ImageOps.exif_transpose(file))
    assert np.abs(to_srgb8(render_source(scene_fixture, path)).astype(int) - expected).max() <= 2


def make_icc_profile(primaries, gamma):
    from imagecodecs import cms_profile

    points = [number for point in primaries for number in (*point, 1.0)]
    return cms_profile("rgb", whitepoint=[0.3127, 0.329, 1.0], primaries=points, gamma=gamma)


def make_png_gamma(gamma):
    from PIL.PngImagePlugin import PngInfo

    info = PngInfo()
    info.add(b"gAMA", struct.pack(">I", round(gamma * 100000)))
    return info


SAVE_OPTIONS = {
    "gray.png": lambda: ("L", {}),
    "gray with alpha.png": lambda: ("LA", {}),
    "palette.png": lambda: ("P", {}),
    "one bit.png": lambda: ("1", {}),
    "gamma.png": lambda: ("RGB", {"pnginfo": make_png_gamma(1.0)}),
    "cmyk.jpg": lambda: ("CMYK", {"quality": 100}),
    "cmyk.tif": lambda: ("CMYK", {}),
    "straight.tif": lambda: ("RGBA", {}),
    "plain.webp": lambda: ("RGBA", {"lossless": True}),
    "p3.png": lambda: (
        "RGBA",
        {"icc_profile": make_icc_profile([(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)], 2.4)},
    ),
    "adobe.jpg": lambda: (
        "RGB",
        {"icc_profile": make_icc_profile([(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)], 2.2)},
    ),
}


@pytest.mark.parametrize("name", SAVE_OPTIONS)
def test_files_show_the_colors_that_a_viewer_shows(scene_fixture, name):
    mode, options = SAVE_OPTIONS[name]()
    image = Image.fromarray(to_srgb8(scene_fixture.a))
    if "A" in mode:
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.convert(mode).save(scene_fixture.directory / name, **options)
    difference = (
        render_source(scene_fixture, scene_fixture.directory / name)
        - read_picture(scene_fixture.directory / name).pixels
    )
    assert np.abs(difference).mean() < 2e-3


DEGENERATE_INPUTS = {
    "sizes": ((99, 51), (128, 128), 1),
    "one pixel": ((1, 1), (1, 1), 1),
    "transparent": ((8, 8), (8, 8), 0),
}


@pytest.mark.parametrize(("size_a", "size_b", "alpha"), DEGENERATE_INPUTS.values(), ids=DEGENERATE_INPUTS)
def test_odd_sizes_and_empty_images_morph(scene_fixture, size_a, size_b, alpha):
    colors = np.float32([[0.5, 0.2, 0.1, 1], [0.1, 0.2, 0.5, 1]]) * alpha
    flat_images = [np.tile(color, (h, w, 1)) for color, (w, h) in zip(colors, (size_a, size_b), strict=True)]
    add_shot(
        scene_fixture,
        scene_fixture.write_image(flat_images[0], "a.exr"),
        scene_fixture.write_image(flat_images[1], "b.exr"),
    )
    midpoint = scene_fixture.render(frame=3)
    assert midpoint.shape[1::-1] == tuple(max(side, 4) for side in size_a)
    assert np.all((midpoint > colors.min(axis=0) - 1e-4) & (midpoint < colors.max(axis=0) + 1e-4))


def test_a_bad_file_gives_a_one_line_error_and_changes_nothing(scene_fixture, bpy):
    valid_path = scene_fixture.write_image(scene_fixture.a, "good.png")
    causes = {"folder.png": "is a directory", "absent.png": "is missing", "text.png": "is not an image"}
    (scene_fixture.directory / "folder.png").mkdir()
    for name in ("text.png", "text.mp4"):
        (scene_fixture.directory / name).write_text("not an image")
    for name in ("half.png", "half.jpg", "half.exr"):
        content = scene_fixture.write_image(
            np.random.default_rng(0).random((64, 96, 4), np.float32), name
        ).read_bytes()
        (scene_fixture.directory / name).write_bytes(content[: len(content) // 2])
        causes[name] = "damaged"
    Image.new("1", (20000, 10000)).save(scene_fixture.directory / "huge.png")
    for name, cause in (
        causes | {"text.mp4": "is not an image or movie", "huge.png": "over the limit"}
    ).items():
        with pytest.raises(RuntimeError) as caught:
            add_shot(scene_fixture, valid_path, scene_fixture.directory / name)
        (message,) = str(caught.value).splitlines()
        assert name in message
        assert cause in message
    assert not bpy.data.images
    assert not bpy.data.node_groups


@pytest.mark.parametrize(
    ("names", "size_of_b"),
    [
        (("astronaut", "chelsea"), (1920, 1080)),
        pytest.param(("chelsea", "astronaut"), (2401, 1600), marks=pytest.mark.exhaustive),
    ],
    ids=str,
)
@pytest.mark.one_blender
def test_photographs_solved_in_blender_give_the_library_frame(scene_fixture, bpy, library, names, size_of_b):
    paths = [scene_fixture.directory / f"{name}.png" for name in names]
    for name, path, size in zip(names, paths, ((1920, 1080), size_of_b), strict=True):
        Image.fromarray(getattr(data, name)()).resize(size, Image.Resampling.BICUBIC).save(path)
    bpy.ops.morphnode.add(image_a=str(paths[0]), image_b=str(paths[1]), frame_start=1, frame_end=3)
    expected = library.solve(*map(read_picture, paths)).frame(0.5)
    # Blender and the library resample B with different filters, which moves the warp by half a pixel.
    max_error = 0.002 if size_of_b == (1920, 1080) else 0.005
    assert np.abs(scene_fixture.render(frame=2) - expected).mean() < max_error
