"""Flat graphics in the node, compared with the library."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

# Odd sides, so that each level of the distance pyramid is rounded.
SIZE = 161, 91


def draw_title(text, color, backdrop):
    mask = Image.new("L", SIZE)
    ImageDraw.Draw(mask).text((80, 45), text, 255, ImageFont.load_default(52), "mm", stroke_width=2)
    coverage = np.asarray(mask, np.float32)[..., None] / 255
    return coverage * np.float32([*color, 1]) + (1 - coverage) * np.float32(backdrop)


@pytest.mark.parametrize("backdrop", [(0, 0, 0, 0), (0.9, 0.8, 0.7, 1)], ids=["alpha", "backdrop"])
def test_titles_match_the_library(scene_fixture, library, backdrop):
    from morphnode.blender.storage.baked import load_solution

    a, b = draw_title("Rain", (0.8, 0.2, 0), backdrop), draw_title("SUN", (0, 0.1, 0.5), backdrop)
    scene_fixture.set_resolution(*SIZE)
    node = scene_fixture.add_morph(a, b)
    assert load_solution(node.node_tree, 1).top_layer.is_flat
    morph = library.solve(a, b)
    for time in (0.01, 0.45):
        error = np.abs(scene_fixture.render({"Time": time}) - morph.frame(time))
        assert error.max() < 0.01
    matte = scene_fixture.render(output="Subject")[..., :1]
    assert np.abs(matte - morph.passes(0.45)["matte"]).mean() < 1e-3 and 0.1 < matte.mean() < 0.3


@pytest.mark.one_blender
def test_saved_titles_render_without_the_addon(scene_fixture):
    scene_fixture.set_resolution(*SIZE)
    scene_fixture.add_morph(draw_title("Rain", (1, 0, 0), 0), draw_title("SUN", (0, 0, 1), 0))
    expected = scene_fixture.render({"Time": 0.5})
    script = "bpy.ops.wm.open_mainfile(filepath=sys.argv[1])\nrender([1])"
    scene_fixture.run_in_subprocess(script, scene_fixture.save())
    np.testing.assert_array_equal(scene_fixture.read_image(scene_fixture.directory / "1.exr"), expected)


@pytest.mark.one_blender
def test_a_sprite_beside_a_title_matches_the_library(scene_fixture, library):
    a, b = (draw_title("Rain", (0.8, 0.2, 0), (0.9, 0.8, 0.7, 1)) for _ in range(2))
    a[6:11, 10:15] = b[8:13, 140:145] = 0, 0, 0.2, 1
    scene_fixture.set_resolution(*SIZE)
    scene_fixture.add_morph(a, b)
    assert scene_fixture.settings.layer_count == 2
    passes = library.solve(a, b).passes(0.5)
    assert np.abs(scene_fixture.render({"Time": 0.5}) - passes["image"]).max() < 0.01
    assert np.abs(scene_fixture.render(output="Subject")[..., :1] - passes["matte"]).max() < 0.01
    assert passes["matte"][9, 77] > 0.99
