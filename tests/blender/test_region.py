"""Crop to Render Region: each tile is exactly its part of the full frame."""

from itertools import pairwise, product

import numpy as np
import pytest

from morphnode.frame.solution import Solution


def create_coordinate_image(width, height):
    """Red and green hold each pixel's column and row."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    return np.dstack([x, y, np.zeros_like(x), np.ones_like(x)])


def set_region(render, x_range, y_range):
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_x = x_range
    render.border_min_y, render.border_max_y = y_range


def render_tiles(scene_fixture, x_borders, y_borders):
    """Render the tiles between these borders, and join them."""
    rows = []
    for y_range in reversed(list(pairwise(y_borders))):
        rows.append([])
        for x_range in pairwise(x_borders):
            set_region(scene_fixture.scene.render, x_range, y_range)
            rows[-1].append(scene_fixture.render())
    scene_fixture.scene.render.use_border = False
    return np.vstack([np.hstack(row) for row in rows])


def add_coordinate_morph(scene_fixture, width, height):
    image = scene_fixture.add_image_node(create_coordinate_image(width, height))
    return scene_fixture.add_morph(image, image, Solution.create_dissolve())


def test_tiles_at_quarter_borders_join_exactly(scene_fixture):
    scene_fixture.set_resolution(640, 360)
    add_coordinate_morph(scene_fixture, 640, 360).inputs["Time"].default_value = 0
    borders = (0, 0.25, 0.75, 1)
    assert np.array_equal(render_tiles(scene_fixture, borders, borders), create_coordinate_image(640, 360))


def test_tiles_join_for_random_borders_sizes_and_percentages(scene_fixture):
    """Borders of k / n lie within a rounding error of a pixel boundary whenever n divides the size."""
    random = np.random.default_rng(0)
    add_coordinate_morph(scene_fixture, 61, 40)
    for size_mode, percentage in product(("RENDER", "A"), (100, 50, 33, 150)):
        scene_fixture.settings.size = size_mode
        scene_fixture.scene.render.resolution_percentage = percentage
        denominators = random.choice([3, 5, 7, 8, 10, 12], 2)
        scene_fixture.set_resolution(*(denominators * random.integers(5, 20, 2)).tolist())
        x_borders, y_borders = ((0, random.integers(1, n) / n, 1) for n in denominators)
        expected = scene_fixture.render()
        np.testing.assert_allclose(render_tiles(scene_fixture, x_borders, y_borders), expected, atol=1e-3)


def test_image_file_of_the_regions_size_is_not_taken_for_a_cropped_render(scene_fixture):
    add_coordinate_morph(scene_fixture, 48, 32)
    expected = scene_fixture.render()
    np.testing.assert_allclose(render_tiles(scene_fixture, (0, 0.5, 1), (0, 0.5, 1)), expected, atol=1e-3)


def test_morph_node_that_feeds_another_keeps_its_position_in_a_tile(scene_fixture):
    upstream = add_coordinate_morph(scene_fixture, 96, 64).outputs["Image"]
    scene_fixture.add_morph(upstream, upstream, Solution.create_dissolve())
    tiles = render_tiles(scene_fixture, (0, 0.5, 1), (0, 1))
    np.testing.assert_allclose(tiles, create_coordinate_image(96, 64), atol=1e-3)


@pytest.mark.parametrize("version", [2, 3])
def test_tiles_of_a_stored_node_join(scene_fixture, bpy, request, version):
    bpy.ops.wm.open_mainfile(filepath=str(request.path.parent / "stored" / f"version_{version}.blend"))
    expected = scene_fixture.render(frame=2)
    np.testing.assert_allclose(render_tiles(scene_fixture, (0, 0.25, 1), (0, 0.5, 1)), expected, atol=1e-5)
