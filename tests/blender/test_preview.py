"""Preview quality, and that no final render uses it. tests/window has the backdrop itself."""

import numpy as np
import pytest

from morphnode.frame.solution import Solution
from morphnode.frame.weighted_blend import BlendSolution

NOISE_A, NOISE_B = np.random.default_rng(3).uniform(0.1, 1, (2, 64, 96, 4)).astype(np.float32)
NOISE_A[..., 3] = NOISE_B[..., 3] = 1
NOISE_MIDPOINT = (NOISE_A + NOISE_B) / 2


@pytest.fixture
def preview(scene_fixture, bpy, monkeypatch):
    """The `sync.preview` module in a simulated window, with the preference set to Half."""
    from morphnode.blender.storage.preferences import ADDON_NAME
    from morphnode.blender.sync import preview

    addons = bpy.context.preferences.addons
    addon = addons.new()
    addon.module = ADDON_NAME
    addon.preferences.preview_quality = "HALF"
    monkeypatch.setattr(preview, "_has_window", lambda: True)
    yield preview
    addons.remove(addon)


@pytest.fixture
def dissolve_node(scene_fixture, bpy, preview):
    """A dissolve of two noise images at Time 0.5, whose stored values are those of a preview."""
    node = scene_fixture.add_morph(NOISE_A, NOISE_B, Solution.create_dissolve())
    preview._poll_preview()
    bpy.context.view_layer.update()
    assert read_preview_values(node.node_tree) == (2, 1)
    return node


def read_preview_values(tree):
    return tuple(tree.nodes[name].outputs[0].default_value for name in ("Preview Divisor", "Is Interactive"))


def render_as_backdrop(scene_fixture, preview, *arguments, **options):
    """Render with the render undetected, which evaluates the tree as the backdrop does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preview, "is_interactive", lambda: True)
        return scene_fixture.render(*arguments, **options)


def assert_full_quality(frame):
    assert np.abs(frame - NOISE_MIDPOINT).max() < 1e-3


def test_preview_approximates_every_output_and_keeps_the_ends(scene_fixture, preview):
    node = scene_fixture.add_morph()
    assert scene_fixture.settings.layer_count == 2
    for output in ("Image", "Warped B", "ST Map A", "Vector", "Subject"):
        final_frame = scene_fixture.render({"Time": 0.4}, output=output)
        preview_frame = render_as_backdrop(scene_fixture, preview)
        assert preview_frame.shape == final_frame.shape
        assert 0 < np.abs(preview_frame - final_frame).mean() < 0.05 * np.abs(final_frame).mean(), output
    scene_fixture.connect_output(node.outputs["Image"])
    for time, image in enumerate((scene_fixture.a, scene_fixture.b)):
        assert np.abs(render_as_backdrop(scene_fixture, preview, {"Time": time}) - image).max() < 1e-6


def test_blend_node_has_a_preview(scene_fixture, bpy, preview):

    paths = [scene_fixture.write_image(getattr(scene_fixture, side), f"{side}.exr") for side in "ab"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("morphnode.blender.jobs.blend_solving.solve_blend_stepwise", solve_identity_blend)
        bpy.ops.morphnode.add_blend(
            directory=str(scene_fixture.directory), files=[{"name": path.name} for path in paths]
        )
    final_frame = scene_fixture.render()
    assert 1e-4 < np.abs(render_as_backdrop(scene_fixture, preview) - final_frame).mean() < 0.02


def solve_identity_blend(_solver, _read_image, names, _settings):
    from morphnode.blender.storage.blend import IDENTITY_WARP

    yield 1.0
    return BlendSolution((IDENTITY_WARP,) * len(names), (False,) * len(names), aspect=1.5)


def test_the_driver_alone_keeps_every_render_at_full_quality(
    scene_fixture, bpy, preview, dissolve_node, monkeypatch
):
    """As on the interface's render thread, nothing resets the stored divisor before these renders."""
    assert np.abs(render_as_backdrop(scene_fixture, preview) - NOISE_MIDPOINT).mean() > 0.05
    monkeypatch.setattr("morphnode.blender.sync.update_preview_divisors", lambda: None)
    directory = scene_fixture.directory

    def return_to_window():
        assert read_preview_values(dissolve_node.node_tree)[0] == 2
        preview._poll_preview()
        bpy.context.view_layer.update()
        assert read_preview_values(dissolve_node.node_tree) == (2, 1)

    return_to_window()
    assert_full_quality(scene_fixture.render())

    return_to_window()
    scene_fixture.scene.frame_end = 2
    scene_fixture.scene.render.filepath = str(directory / "animation_#")
    bpy.ops.render.render(animation=True)
    for frame in (1, 2):
        assert_full_quality(scene_fixture.read_image(directory / f"animation_{frame}.exr"))

    return_to_window()
    bpy.ops.morphnode.render_sequence(
        directory=str(directory / "sequence"), file_format="OPEN_EXR", frame_start=1, frame_end=1
    )
    (path,) = (directory / "sequence").iterdir()
    assert_full_quality(scene_fixture.read_image(path))

    return_to_window()
    assert np.abs(scene_fixture.capture_inputs().a - NOISE_A).max() < 1e-3


def test_a_file_saved_during_a_preview_renders_at_full_quality(scene_fixture, dissolve_node):
    script = """
for frame in (1, 2):
    bpy.ops.wm.open_mainfile(filepath=sys.argv[1])
    assert bpy.context.scene.compositing_node_group.nodes["Morph"].node_tree.nodes[
        "Preview Divisor"].outputs[0].default_value == 2
    render([frame])
    if frame == 1:
        import morphnode
        morphnode.register()
"""
    scene_fixture.run_in_subprocess(script, scene_fixture.save())
    for frame in (1, 2):  # without the add-on, then with it
        assert_full_quality(scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr"))


def test_no_preview_once_a_script_has_removed_the_render_handler(bpy, preview, dissolve_node):
    handlers = bpy.app.handlers.render_init
    original_handlers = list(handlers)
    handlers.clear()
    try:
        assert not bpy.context.scene.morphnode_is_interactive
    finally:
        handlers.extend(original_handlers)
    assert bpy.context.scene.morphnode_is_interactive


@pytest.mark.parametrize("user", ["modifier", "effect"])
def test_a_tree_that_a_strip_shares_has_no_preview(scene_fixture, bpy, preview, dissolve_node, user):
    if user == "effect" and bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    strips = scene_fixture.scene.sequence_editor_create().strips
    strip = strips.new_image("a", str(scene_fixture.write_image(NOISE_A, "a.exr")), 1, 1)
    if user == "modifier":
        bpy.context.workspace.sequencer_scene = scene_fixture.scene  # without one, Blender 5.0 crashes
        owner = strip.modifiers.new("Morph", "COMPOSITOR")
    else:
        owner = strips.new_effect("Morph", "COMPOSITOR", 2, 1, length=1, input1=strip)
    owner.node_group = scene_fixture.tree.copy()
    preview._poll_preview()
    assert read_preview_values(dissolve_node.node_tree)[0] == 1
    assert_full_quality(scene_fixture.render())


def test_a_linked_tree_follows_the_preference(scene_fixture, bpy, preview, dissolve_node):
    from morphnode.blender.storage.preferences import get_preferences

    path = str(scene_fixture.directory / "library.blend")
    bpy.data.libraries.write(path, {dissolve_node.node_tree})
    with bpy.data.libraries.load(path, link=True) as (_, linked):
        linked.node_groups = [dissolve_node.node_tree.name]
    get_preferences().preview_quality = "FULL"
    preview._poll_preview()
    assert read_preview_values(linked.node_groups[0])[0] == 1


def test_auto_reduces_only_playback(scene_fixture, bpy, preview, dissolve_node, monkeypatch):
    from morphnode.blender.storage.preferences import MorphPreferences, get_preferences

    default_quality = MorphPreferences.bl_rna.properties["preview_quality"].default
    for quality, is_playing, expected in (
        ("QUARTER", False, 4),
        ("FULL", True, 1),
        (default_quality, True, 2),
        (default_quality, False, 1),
    ):
        get_preferences().preview_quality = quality
        monkeypatch.setattr(preview, "_is_playing", lambda _screen, is_playing=is_playing: is_playing)
        scene_fixture.scene.frame_set(scene_fixture.scene.frame_current + 1)
        assert read_preview_values(dissolve_node.node_tree)[0] == expected, quality


@pytest.mark.one_blender
def test_a_preview_invalidates_no_node_and_survives_a_solve(scene_fixture, bpy, preview):
    from morphnode.blender.storage.baked import store_dissolve

    upstream_node = scene_fixture.add_morph(solution=Solution.create_dissolve())
    node = scene_fixture.add_morph(upstream_node.outputs["Image"], solution=Solution.create_dissolve())
    node.node_tree.morphnode.layers = "ONE"
    bpy.ops.morphnode.solve()
    preview._poll_preview()
    assert read_preview_values(upstream_node.node_tree)[0] == 2
    assert scene_fixture.get_stale_reason(node) == ""
    store_dissolve(node.node_tree)
    assert read_preview_values(node.node_tree)[0] == 2
