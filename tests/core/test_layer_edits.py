"""Brush strokes, matte edges and subject links: their geometry, order, file and tracking."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from morphnode import (
    Guides,
    LayerEdits,
    MatteEdge,
    MorphError,
    SubjectClick,
    SubjectLink,
    SubjectStroke,
    follow_guides,
    read_guides,
    write_guides,
)
from morphnode.core.sampling import get_pixel_grid
from morphnode.frame.matting import MATTE_SIZE
from morphnode.frame.solution import MatteMode
from morphnode.solve.plan import Matte
from morphnode.solve.segmentation.matte_editor import list_final_strokes, list_matte_edits
from morphnode.solve.segmentation.painting import (
    apply_matte_edge,
    apply_stroke,
    enforce_strokes,
    rasterize_stroke,
)
from morphnode.solve.settings import Settings

SIZE = (200, 100)
X = get_pixel_grid(MATTE_SIZE)[..., 0]


def draw_rectangle(left, right, top=0.3, bottom=0.7):
    grid = get_pixel_grid(MATTE_SIZE)
    return Matte(((grid > (left, top)) & (grid < (right, bottom))).all(axis=-1).astype(np.float32))


def measure_extents(alpha):
    """Return the width and the height of a convex `alpha`, in canvas units."""
    return alpha.sum(axis=1).max() / MATTE_SIZE, alpha.sum(axis=0).max() / MATTE_SIZE


@given(st.floats(0.01, 0.1), st.floats(0, 0.4), st.floats(0, np.pi))
def test_a_stroke_covers_the_area_of_its_capsule(radius, length, angle):
    offset = length / 2 * np.array([np.cos(angle), np.sin(angle)])
    coverage = rasterize_stroke(SubjectStroke("a", [0.5 - offset, (0.5, 0.5), 0.5 + offset], radius))
    assert coverage.mean() == pytest.approx(np.pi * radius**2 + 2 * radius * length, rel=0.02)


@given(st.floats(-np.pi, np.pi), st.floats(1, 3), st.sampled_from([-1, 1]))
def test_a_brush_stays_round_on_a_rotated_and_mirrored_canvas(angle, aspect, mirror):
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.diag([mirror / aspect, 1]) @ rotation / 100
    edits = LayerEdits(strokes=[SubjectStroke("a", (0, 0), 10)], edges=[MatteEdge("a", grow=-2, feather=4)])
    on_canvas = edits.transform_points(lambda _, points: points @ matrix.T + 0.5)
    extents = measure_extents(rasterize_stroke(on_canvas.strokes[0]))
    assert extents == pytest.approx((0.2 / aspect, 0.2), abs=0.002)
    restored = on_canvas.transform_points(lambda _, points: (points - 0.5) @ np.linalg.inv(matrix).T)
    assert np.allclose([restored.edges[0].grow, restored.edges[0].feather], [(-2, -2), (4, 4)])


@given(st.floats(-0.05, 0.05), st.floats(1, 2))
def test_grow_moves_the_edge_by_its_length_along_each_axis(grow, aspect):
    subject = draw_rectangle(0.3, 0.7)
    (grown,) = apply_matte_edge([subject], MatteEdge("a", grow=(grow / aspect, grow)))
    change = np.subtract(measure_extents(grown.alpha), measure_extents(subject.alpha))
    assert change == pytest.approx((2 * grow / aspect, 2 * grow), abs=1.1 / MATTE_SIZE)
    assert grown.mode is MatteMode.REFINED


def test_shrinking_keeps_the_frames_border_and_the_border_between_two_subjects():
    subjects = [draw_rectangle(0.2, 0.5, bottom=1), draw_rectangle(0.5, 0.8, bottom=1)]
    left, right = apply_matte_edge(subjects, MatteEdge("a", grow=-0.03))
    assert np.array_equal(left.alpha[-1] > 0.99, (X[-1] > 0.232) & (X[-1] < 0.5))
    assert (left.alpha + right.alpha)[-1, 150:300].min() == 1


def test_a_feather_fades_outward_over_its_width_and_is_not_keyed():
    subject = draw_rectangle(0.25, 0.75, 0.25, 0.75)
    (feathered,) = apply_matte_edge([subject], MatteEdge("a", feather=(0.1, 0.05)))
    assert (feathered.alpha >= subject.alpha).all() and feathered.mode is MatteMode.PLAIN
    center = MATTE_SIZE // 2
    for profile, width in ((feathered.alpha[center], 0.1), (feathered.alpha[:, center], 0.05)):
        assert np.interp(0.75 + width * np.array([0, 0.5, 1]), X[0], profile) == pytest.approx(
            [1, 0.5, 0], abs=0.04
        )


def test_a_stroke_paints_the_subject_that_it_starts_on_over_the_other():
    subjects = [draw_rectangle(0.2, 0.5), draw_rectangle(0.5, 0.8)]
    left, right = apply_stroke(subjects, SubjectStroke("a", [(0.6, 0.5), (0.4, 0.5)], 0.02))
    row, column = MATTE_SIZE // 2, round(0.42 * MATTE_SIZE)
    assert (left.alpha[row, column], right.alpha[row, column]) == (0, 1)
    assert np.allclose(left.alpha + right.alpha, subjects[0].alpha + subjects[1].alpha)


def test_strokes_are_enforced_on_a_drifted_matte_without_growing_the_rest_again():
    strokes = [SubjectStroke("a", (0.85, 0.5), 0.03), SubjectStroke("a", (0.5, 0.5), 0.06, remove=True)]
    subject = draw_rectangle(0.3, 0.7)
    (enforced,) = enforce_strokes([subject], strokes, MatteEdge("a", grow=0.02))
    change = enforced.alpha - subject.alpha
    assert measure_extents(change.clip(0)) == pytest.approx((0.1, 0.1), abs=0.003)
    assert measure_extents(-change.clip(max=0)) == pytest.approx((0.08, 0.08), abs=0.003)


def test_clicks_and_strokes_apply_in_the_order_in_which_they_were_made():
    strokes = [SubjectStroke("a", (0.5, 0.5), 0.1) for _ in range(2)]
    clicks = SubjectClick("a", (0.5, 0.5)), SubjectClick("a", (0.5, 0.5), after_strokes=1)
    settings = Settings(clicks=clicks, edits=LayerEdits(strokes=strokes))
    assert list_matte_edits(settings) == [clicks[0], strokes[0], clicks[1], strokes[1]]
    assert list_final_strokes(settings, "a") == strokes[1:]


def test_the_file_keeps_every_edit(tmp_path):
    document = {
        "version": 3,
        "strategy": "subjects",
        "subject": [{"a": [5, 6], "after_strokes": 1}],
        "strokes": [
            {"a": [[-4, 10], [30.5, 12]], "radius": 8, "remove": True, "frame": 4},
            {"b": [[50, 50]], "radius": [3, 6], "follow": False},
        ],
        "edges": [{"side": "b", "grow": -1.5, "feather": 6}],
        "links": [{"a": [20, 30], "b": [150, 30], "in_front": True, "frame": 2}],
    }
    path = tmp_path / "guides.json"
    path.write_text(json.dumps(document))
    guides = read_guides(path, SIZE, SIZE)
    assert [stroke.frame for stroke in guides.edits.strokes] == [3, None]
    write_guides(path, guides)
    assert json.loads(path.read_text()) == document


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"strategy": "best"}, "'strategy' must be one of"),
        ({"strokes": [{"a": [[1, 1]], "radius": 0}]}, "'strokes 1.radius' must be from"),
        ({"strokes": [{"a": [[1, 1]]}]}, "'strokes 1.radius' is missing"),
        ({"strokes": [{"a": [[1e9, 1]], "radius": 1}]}, "far outside A"),
        ({"strokes": [{"a": [[1, 1]] * 20_001, "radius": 1}]}, "the limit is 20000"),
        ({"edges": [{"side": "a", "feather": -1}]}, "'edges 1.feather' must be from 0"),
        ({"edges": [{"side": "a"}] * 2}, "at most one matte edge"),
        ({"links": [{"a": [1, 1], "b": [1, 101]}]}, "outside B"),
        ({"links": [{"a": [1, 1], "b": [1, 1]}] * 4}, "the limit is 3"),
    ],
)
def test_an_invalid_edit_in_the_file_is_refused(tmp_path, members, message):
    path = tmp_path / "guides.json"
    path.write_text(json.dumps({"version": 3} | members))
    with pytest.raises(MorphError, match=message):
        read_guides(path, SIZE, SIZE)


def test_strokes_and_links_follow_their_features():
    photograph = data.astronaut() / np.float32(255)
    shots = [
        (photograph[:256, 100 + 4 * frame : 356 + 4 * frame], photograph[:256, :256]) for frame in range(3)
    ]
    points = np.linspace((100, 100), (150, 130), 12)
    edits = LayerEdits(
        strokes=[SubjectStroke("a", points, 7, frame=1), SubjectStroke("a", points, 7, frame=None)],
        links=[SubjectLink((120, 110), (220, 110))],
    )
    last = follow_guides(Guides(edits=edits), shots)[-1].edits
    assert np.abs(last.strokes[0].points - (points - (4, 0))).max() < 0.5
    assert np.allclose(last.strokes[1].points, points) and np.allclose(last.strokes[0].radius, 7)
    assert np.abs(np.subtract([last.links[0].a, last.links[0].b], [(112, 110), (220, 110)])).max() < 0.5
