"""The GPU compositor clamps results to 8192 px, so a larger Morph node must move the scene to the CPU.

These tests need no GPU: they render only after that change. MORPHNODE_COMPOSITOR=GPU adds the one that does.
"""

import os

import numpy as np
import pytest

from morphnode.frame.solution import Solution

HEIGHT = 4


def create_stripes(width):
    values = np.tile(np.sin(np.linspace(0, 300, width, dtype=np.float32)) ** 2, (HEIGHT, 1))
    return np.dstack([values, values, values, np.ones_like(values)])


def create_shift():
    return Solution.from_field(np.tile(np.float32([-0.01, 0, 0.01, 0]), (8, 8, 1)))


def get_device_after_saving(scene_fixture):
    """A file is saved ready for a render without the add-on."""
    scene_fixture.scene.render.compositor_device = "GPU"
    scene_fixture.save()
    return scene_fixture.scene.render.compositor_device


@pytest.mark.parametrize(
    ("image_width", "render_width", "percentage"), [(8400, 8400, 100), (8400, 2100, 100), (64, 4200, 200)]
)
def test_render_with_the_gpu_selected_equals_the_cpu_render(
    scene_fixture, image_width, render_width, percentage
):
    render = scene_fixture.scene.render
    image = scene_fixture.add_image_node(create_stripes(image_width))
    scene_fixture.add_morph(image, image, create_shift())
    scene_fixture.set_resolution(render_width, HEIGHT)
    render.resolution_percentage = percentage
    render.compositor_device = "CPU"
    expected = scene_fixture.render()
    image.node.image.buffers_free()
    render.compositor_device = "GPU"
    assert np.array_equal(scene_fixture.render(), expected)
    assert render.compositor_device == "CPU"


@pytest.mark.parametrize(("width", "expected"), [(1920, "GPU"), (7680, "GPU"), (8190, "CPU")])
def test_device_changes_only_when_the_padded_canvas_exceeds_the_limit(scene_fixture, width, expected):
    scene_fixture.add_morph(solution=create_shift())
    scene_fixture.set_resolution(width, HEIGHT)
    assert get_device_after_saving(scene_fixture) == expected


@pytest.mark.parametrize("cause", ["clean plate", "sequence", "keyed scale", "mask", "map"])
def test_every_large_source_selects_the_cpu(scene_fixture, bpy, cause):
    node = scene_fixture.add_morph(solution=create_shift())
    assert get_device_after_saving(scene_fixture) == "GPU"
    if cause == "clean plate":
        scene_fixture.set_inputs(node, {"Clean B": create_stripes(8400)})
    elif cause == "sequence":
        image = bpy.data.images.load(str(scene_fixture.write_image(create_stripes(8400), "a_7.png")))
        image.source = "SEQUENCE"
        scene_fixture.set_inputs(
            node, {"A": scene_fixture.add_node("CompositorNodeImage", image=image).outputs[0]}
        )
    elif cause == "keyed scale":
        scale = scene_fixture.add_node("CompositorNodeScale", {"Image": create_stripes(3000)})
        for frame, factor in ((9, 3), (1, 1)):
            scale.inputs["X"].default_value = factor
            scale.inputs["X"].keyframe_insert("default_value", frame=frame)
        scene_fixture.set_inputs(node, {"B": scale.outputs[0]})
    elif cause == "mask":
        mask = scene_fixture.add_node("CompositorNodeMask", {"Size Source": "Fixed", "Size X": 9000})
        scene_fixture.set_inputs(node, {"Matte": mask.outputs[0]})
    else:
        scene_fixture.get_field_image().scale(8400, HEIGHT)
    assert get_device_after_saving(scene_fixture) == "CPU"


@pytest.mark.skipif(os.environ.get("MORPHNODE_COMPOSITOR") != "GPU", reason="needs MORPHNODE_COMPOSITOR=GPU")
def test_largest_render_that_stays_on_the_gpu_is_correct(scene_fixture):
    from dataclasses import replace

    from morphnode.blender.sync.device import MAX_GPU_SIDE, PADDING_PIXELS

    width = MAX_GPU_SIDE - PADDING_PIXELS
    image = scene_fixture.add_image_node(create_stripes(width))
    scene_fixture.add_morph(image, image, replace(create_shift(), basic_rendering=False))
    scene_fixture.set_resolution(width, HEIGHT)
    on_gpu = scene_fixture.render()
    assert scene_fixture.scene.render.compositor_device == "GPU"
    scene_fixture.scene.render.compositor_device = "CPU"
    assert np.abs(on_gpu - scene_fixture.render()).max() < 1e-4
