"""Guides files of released format versions open whole. Never regenerate the files in `stored`."""

from pathlib import Path

import numpy as np
import pytest

from morphnode import make_ellipse, read_guides, write_guides

STORED_DIRECTORY = Path(__file__).with_name("stored")
IMAGE_SIZES = (100, 100), (200, 50)
TRIANGLES = [[10, 10], [90, 10], [50, 90]], [[20, 5], [60, 5], [180, 45]]
# By version: each pair's a, b, closed, timing, muted, name, frame and keys.
EXPECTED_PAIRS = {
    1: [
        ([[10, 20.5]], [[30, 40]], False, 0, False, "œil", 0, []),
        ([[7, 7]], [[7, 7]], False, 0, False, "", None, []),
        ([[0, 0], [100, 0]], [[0, 0], [0, 5], [0, 50]], False, 0, False, "jaw", 0, []),
        (*TRIANGLES, True, 0, False, "", 0, []),
    ],
    2: [
        ([[10, 20.5]], [[30, 40]], False, 0.5, False, "œil", 2, []),
        ([[1, 2]], [[3, 4]], False, 0, True, "", 0, [(8, "b", [[5, 6]])]),
        ([[7, 7]], [[7, 7]], False, 0, False, "", None, []),
        (*TRIANGLES, True, -1, False, "", 0, [(4, "a", [[11, 10], [91, 10], [51, 90]])]),
    ],
}
EXPECTED_CLICKS = {1: [], 2: [("b", [150, 10], True, 1), ("a", [5, 9], False, None)]}


def describe_pair(pair):
    keys = [(key.frame, key.side, key.points.tolist()) for key in pair.keys]
    return pair.a.tolist(), pair.b.tolist(), pair.closed, pair.timing, pair.muted, pair.name, pair.frame, keys


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_opens_whole_and_survives_a_rewrite(tmp_path, version):
    stored = read_guides(STORED_DIRECTORY / f"guides_version_{version}.json", *IMAGE_SIZES)
    write_guides(tmp_path / "copy.json", stored)
    for guides in (stored, read_guides(tmp_path / "copy.json", *IMAGE_SIZES)):
        assert [describe_pair(pair) for pair in guides.pairs] == EXPECTED_PAIRS[version]
        clicks = [(click.side, click.point.tolist(), click.remove, click.frame) for click in guides.clicks]
        assert clicks == EXPECTED_CLICKS[version]
        # Curves are still paired by arc length, even with equal point counts: these vertices do not meet.
        second_vertices = np.array([TRIANGLES[0][1], TRIANGLES[1][1]])
        assert np.abs(np.array(guides) - second_vertices).max(axis=(1, 2)).min() > 10


def test_a_stored_file_keeps_its_shapes_and_layer_edits(tmp_path):
    stored = read_guides(STORED_DIRECTORY / "guides_version_3.json", *IMAGE_SIZES)
    write_guides(tmp_path / "copy.json", stored)
    for guides in (stored, read_guides(tmp_path / "copy.json", *IMAGE_SIZES)):
        roof, wheel = guides.pairs
        assert (roof.shape, roof.name, roof.b.tolist()) == ("polyline", "roof", [[20, 5], [60, 5]])
        assert wheel.shape == "ellipse" and wheel.rigid and wheel.locked
        np.testing.assert_allclose(wheel.b, make_ellipse([100, 25], [10, 20]), atol=1e-3)
        (stroke,), (edge,), (link,) = guides.edits.strokes, guides.edits.edges, guides.edits.links
        assert np.array_equal(stroke.points, [[40, 8], [44, 6]]) and stroke.remove
        assert edge.side == "b" and link.in_front and np.array_equal(link.b, [38, 32])
        for length, expected in ((stroke.radius, 3), (edge.grow, -2), (edge.feather, 6)):
            np.testing.assert_allclose(length, expected)
        assert guides.edits.strategy == "subjects" and guides.clicks[0].after_strokes == 1
