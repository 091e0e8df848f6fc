"""Guide tracking on synthetic footage with known motion. Errors are in pixels."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from morphnode import GuidePair, Guides, Key, MorphError, SubjectClick, follow_guides
from morphnode.core.steps import run_steps
from morphnode.guides.tracking import track_guides_in_steps

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from shots import make_clip_pair

FACE_CLIP, CAT_CLIP = make_clip_pair("face", "gravel", "cat", "lawn", (320, 180))
EYE = np.array([0.4, 0.45])  # on the subject, from 0 to 1
STILL_IMAGE = CAT_CLIP.render_frame(0)


def track_side_a(guide, frames):
    tracked = follow_guides(Guides([guide]), [(frame, STILL_IMAGE) for frame in frames])
    return np.array([guides.pairs[0].a for guides in tracked])


def compute_ground_truth(points, frame_count):
    return np.array([FACE_CLIP.to_frame(np.atleast_2d(points), index) for index in range(frame_count)])


@pytest.mark.exhaustive
def test_error_stays_under_three_pixels_over_100_hd_frames():
    clip = make_clip_pair("face", "gravel", "cat", "lawn")[0]
    points = np.array([EYE, [0.6, 0.45], [0.5, 0.7], [0.5, 0.2]])
    guides = Guides([GuidePair(clip.to_frame(point, 30), [9, 9], frame=30) for point in points])
    image_pairs = ((clip.render_frame(index), STILL_IMAGE) for index in range(100))
    for index, tracked in enumerate(follow_guides(guides, image_pairs, 100)):
        actual = np.concatenate([guide.a for guide in tracked.pairs])
        assert np.linalg.norm(actual - clip.to_frame(points, index), axis=1).max() < 3
        assert np.array_equal(tracked.pairs[0].b, [[9, 9]])


def test_keyframe_is_exact_and_its_correction_is_interpolated():
    expected = compute_ground_truth(EYE, 14)
    guide = GuidePair(expected[2], [9, 9], frame=2, keys=[Key(10, "a", expected[10] + [4, 0])])
    correction_x = (track_side_a(guide, map(FACE_CLIP.render_frame, range(14))) - expected)[:, 0, 0]
    assert correction_x[[2, 10]] == pytest.approx([0, 4], abs=1e-9)
    assert correction_x[[0, 13]] == pytest.approx([0, 4], abs=0.3)
    assert np.abs(np.diff(correction_x)).max() < 1


def test_occluded_feature_follows_local_motion_and_is_reacquired():
    expected = compute_ground_truth(EYE, 16)
    frames = [FACE_CLIP.render_frame(index) for index in range(16)]
    for frame, ((x, y),) in zip(frames[4:12], expected[4:12].astype(int), strict=True):
        frame[y - 12 : y + 12, x - 12 : x + 12, :3] = 0.02
    errors = np.linalg.norm(track_side_a(GuidePair(expected[0], [9, 9]), frames) - expected, axis=-1)
    assert errors.max() < 2
    assert errors[-1] < 0.5


def test_curve_keeps_its_shape_over_textureless_region():
    subject = FACE_CLIP.subject.copy()
    subject[230:410, 230:410, :3] = 0.3
    clip = replace(FACE_CLIP, subject=subject)
    expected = compute_ground_truth(np.linspace([0.25, 0.5], [0.75, 0.5], 9), 14)
    actual = track_side_a(GuidePair(expected[0], [[9, 9], [20, 9]]), map(clip.render_frame, range(14)))
    assert np.linalg.norm(actual - expected, axis=-1).max() < 1


def test_clicks_track_their_own_side_and_out_of_range_frames_are_clamped():
    clicks = [
        SubjectClick("b", CAT_CLIP.to_frame(EYE, 5), frame=99, remove=True),
        SubjectClick("a", [100, 90], frame=None),
        SubjectClick("a", FACE_CLIP.to_frame(EYE, 0), frame=-3),
    ]
    image_pairs = [
        (FACE_CLIP.render_frame(index)[..., :3], CAT_CLIP.render_frame(index)) for index in range(6)
    ]
    for index, tracked in enumerate(follow_guides(Guides(clicks=clicks), image_pairs)):
        expected = np.array([CAT_CLIP.to_frame(EYE, index), [100, 90], FACE_CLIP.to_frame(EYE, index)])
        assert np.array([click.point for click in tracked.clicks]) == pytest.approx(expected, abs=0.5)
        assert [click.remove for click in tracked.clicks] == [True, False, False]


def test_progress_is_monotonic_and_reported_for_every_frame():
    guides = Guides([GuidePair([0.4, 0.5], [0.5, 0.5])])
    progress = list(track_guides_in_steps(guides, [(STILL_IMAGE, STILL_IMAGE)] * 5, 5, 16 / 9))
    assert len(progress) >= 5
    assert progress == sorted(progress)
    assert progress[-1] == 1


def test_footage_shorter_than_frame_count_is_rejected():
    guides = Guides([GuidePair([0.4, 0.5], [0.5, 0.5])])
    with pytest.raises(MorphError, match="ended after 2 of its 5 frames"):
        run_steps(track_guides_in_steps(guides, [(STILL_IMAGE, STILL_IMAGE)] * 2, 5, 16 / 9))
