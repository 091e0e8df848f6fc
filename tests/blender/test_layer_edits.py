"""A node's strokes, matte edges, links and chosen strategy: storage, invalidation, export and rendering."""

import json

import numpy as np
import pytest
from dot_scenes import (
    CANVASES,
    DOTS,
    IMAGE_SIZES,
    add_unsolved_morph,
    draw_dot,
    export_document,
    get_morph,
    locate_dot,
)

from morphnode import read_guides

DOCUMENT = {
    "version": 3,
    "strategy": "subjects",
    "subject": [{"a": [5, 6], "after_strokes": 1}],
    "strokes": [
        {"a": [list(DOTS["a"]), [-3, 40]], "radius": 4, "remove": True},
        {"b": [[9, 9]], "radius": 2},
    ],
    "edges": [{"side": "a", "grow": -1.5}, {"side": "b", "grow": 2, "feather": 6}],
    "links": [{"a": list(DOTS["a"]), "b": list(DOTS["b"]), "in_front": True}],
}


def import_document(scene_fixture, document):
    path = scene_fixture.directory / "edits.json"
    path.write_text(json.dumps(document))
    scene_fixture.bpy.ops.morphnode.import_guides(filepath=str(path), replace=True)
    return path


def assert_edits_are_on_dots(scene_fixture, frame=1, tolerance_pixels=0.15):
    from morphnode.blender.guides.reading import GuideTracks, read_frame_guides

    morph = get_morph(scene_fixture)
    inputs = scene_fixture.capture_inputs(frame=frame)
    edits = read_frame_guides(morph, frame, inputs, GuideTracks.load(morph.tree)).edits
    positions = np.array([edits.strokes[0].points[0], edits.links[0].a, edits.links[0].b])
    expected = [locate_dot(image) for image in (inputs.a, inputs.a, inputs.b)]
    assert np.abs((positions - expected) * inputs.size).max() < tolerance_pixels


def test_edits_stay_on_their_features_on_every_canvas_and_export_whole(scene_fixture, bpy):
    add_unsolved_morph(scene_fixture, *(draw_dot(IMAGE_SIZES[side], DOTS[side]) for side in "ab"))
    import_document(scene_fixture, DOCUMENT)
    bpy.ops.wm.open_mainfile(filepath=str(scene_fixture.save()))
    for resolution, settings in (CANVASES[1], CANVASES[3], CANVASES[6]):
        scene_fixture.set_resolution(*resolution)
        for name, value in settings.items():
            setattr(scene_fixture.settings, name, value)
        assert_edits_are_on_dots(scene_fixture)
        assert export_document(scene_fixture) == DOCUMENT


def test_each_edit_changes_the_fingerprint_and_its_removal_restores_it(scene_fixture):
    from morphnode.blender.invalidation.record import compute_node_fingerprint

    def get_fingerprint(*names):
        import_document(scene_fixture, {name: DOCUMENT[name] for name in ("version", *names)})
        return tuple(compute_node_fingerprint(get_morph(scene_fixture), range(1, 2)).parts.values())

    add_unsolved_morph(scene_fixture, *(draw_dot(IMAGE_SIZES[side], DOTS[side]) for side in "ab"))
    unedited = get_fingerprint()
    assert len({unedited, *map(get_fingerprint, ("strategy", "strokes", "edges", "links"))}) == 5
    assert get_fingerprint() == unedited


def test_edits_are_exchanged_with_their_images(scene_fixture):
    from morphnode.blender.guides.layer_edits import read_layer_edits, swap_layer_edits

    add_unsolved_morph(scene_fixture, *(draw_dot(IMAGE_SIZES[side], DOTS[side]) for side in "ab"))
    import_document(scene_fixture, DOCUMENT)
    original = read_layer_edits(scene_fixture.settings)
    swap_layer_edits(scene_fixture.settings)
    swapped = read_layer_edits(scene_fixture.settings)
    assert [stroke.side for stroke in swapped.strokes] == ["b", "a"]
    assert (swapped.links[0].a, swapped.links[0].b) == (original.links[0].b, original.links[0].a)
    assert swapped.get_edge("a").feather == original.get_edge("b").feather > 0


@pytest.mark.exhaustive
def test_edits_are_tracked_through_footage(scene_fixture, bpy):
    from morphnode.blender.guides.tracking import track_guides
    from morphnode.core.steps import run_steps

    for frame in (1, 2, 3):
        path = scene_fixture.write_image(draw_dot((96, 64), (36 + 2 * frame, 25)), f"dot_{frame}.exr")
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    footage = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=3, frame_offset=0)
    add_unsolved_morph(scene_fixture, footage.outputs[0], draw_dot(IMAGE_SIZES["b"], DOTS["b"]))
    import_document(scene_fixture, DOCUMENT)
    morph = get_morph(scene_fixture)
    steps = track_guides(morph.handle, range(1, 4), lambda frames: map(scene_fixture.capture_inputs, frames))
    run_steps(steps).store(morph.tree)
    assert_edits_are_on_dots(scene_fixture, frame=3, tolerance_pixels=0.5)


@pytest.mark.exhaustive
def test_the_node_renders_its_edits_as_the_library_does(scene_fixture, bpy, library):
    scene_fixture.add_morph()
    document = {
        "version": 3,
        "strategy": "subjects",
        "strokes": [{"a": [[38, 32], [85, 20]], "radius": 4}],
        "edges": [{"side": "b", "grow": 1, "feather": 5}],
    }
    path = import_document(scene_fixture, document)
    assert scene_fixture.get_stale_reason()
    bpy.ops.morphnode.solve()
    size = scene_fixture.a.shape[1::-1]
    morph = library.solve(scene_fixture.a, scene_fixture.b, guides=read_guides(path, size, size))
    assert morph.mattes[0][21, 80] > 0.9
    assert np.abs(scene_fixture.render({"Time": 0.4}) - morph.frame(0.4)).mean() < 0.002
