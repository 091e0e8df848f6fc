"""The names of the files that Render Sequence writes."""

import pytest

from morphnode import MorphError
from morphnode.frame.solution import Solution


@pytest.mark.parametrize(
    ("file_name", "file_format", "expected"),
    [
        ("morph", "PNG", "morph_0012.png"),
        ("sh010_v2.", "OPEN_EXR", "sh010_v2.0012.exr"),
        ("take #1.######.beauty.EXR", "OPEN_EXR", "take #1.000012.beauty.exr"),
        ("faces.mp4", "MP4", "faces.mp4"),
        (" v1.2 ", "PRORES", "v1.2.mov"),
    ],
)
def test_a_name_gets_its_frame_number_and_one_extension(bpy, file_name, file_format, expected):
    from morphnode.blender.ui.sequence import OutputName

    assert OutputName.from_file_name(file_name, file_format).format_name(12) == expected


@pytest.mark.parametrize("file_name", ["", " ", "..", "../shot", "a\\b", "shot.mp4"])
def test_a_name_that_is_no_file_of_the_format_is_refused(bpy, file_name):
    from morphnode.blender.ui.sequence import OutputName

    with pytest.raises(MorphError, match=r"^The name"):
        OutputName.from_file_name(file_name, "PNG")


def test_takes_with_different_names_share_a_directory(scene_fixture, bpy, capfd):
    def render_take(file_name, frame_end, **options):
        bpy.ops.morphnode.render_sequence(
            directory=str(directory), file_name=file_name, frame_start=1, frame_end=frame_end, **options
        )

    scene_fixture.add_morph(solution=Solution.create_dissolve())
    directory = scene_fixture.directory / "out"
    render_take("v[1]", 2)
    render_take("v2", 1)
    render_take("v2", 1, file_format="MP4")
    expected_names = {"v[1]_0001.png", "v[1]_0002.png", "v2_0001.png", "v2.mp4"}
    assert {path.name for path in directory.iterdir()} == expected_names
    assert "older frame" not in capfd.readouterr().out
    render_take("v[1]", 1, overwrite=True)
    assert "1 older frame remains beside the new ones: v[1]_0002.png" in capfd.readouterr().out
