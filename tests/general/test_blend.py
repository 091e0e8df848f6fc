"""Weighted blends with the default model, on cutouts whose correspondences are known."""

import cv2
import numpy as np
import pytest
from synthetic_shots import CAT, FACE, SKY, draw_cutout

from morphnode import MorphError

# The x, y and radius in pixels, and the angle in degrees, of each copy of one cutout.
POSES = ((130, 150, 70, 0), (330, 170, 110, 30), (240, 120, 90, -70))
# In the pixels of `CAT`.
LANDMARKS = np.array([[62.0, 95], [205, 115], [152, 220]])


def locate_landmarks(x, y, radius, angle):
    transform = cv2.getRotationMatrix2D((0, 0), angle, 2 * radius / len(CAT))
    return (LANDMARKS - len(CAT) / 2) @ transform[:, :2].T + (x + 0.5, y + 0.5)


@pytest.fixture(scope="module")
def images():
    return [draw_cutout(CAT, *pose) for pose in POSES]


@pytest.fixture(scope="module")
def blend(model, images):
    return model.solve_blend(images)


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 6, 1), (0, 1, 3)])
def test_moved_copies_of_one_subject_blend_to_a_single_copy_in_the_mean_pose(blend, weights):
    mean_pose = np.average(POSES, 0, weights)
    points = [blend.track_points(index, locate_landmarks(*pose), weights) for index, pose in enumerate(POSES)]
    assert np.ptp(points, axis=0).max() < 1.5
    assert points[0] == pytest.approx(locate_landmarks(*mean_pose), abs=5)
    alpha = blend.render_frame(weights)[..., 3]
    assert (alpha > 0.85).sum() / (alpha > 0.15).sum() > 0.96
    assert alpha.sum() == pytest.approx(draw_cutout(CAT, *mean_pose)[..., 3].sum(), rel=0.05)


@pytest.mark.exhaustive
def test_the_order_of_the_inputs_does_not_matter(model, images, blend):
    reordered = model.solve_blend(iter(images[::-1]))
    assert np.abs(reordered.render_frame([3, 2, 1]) - blend.render_frame([1, 2, 3])).max() < 1e-3


def test_two_inputs_have_the_correspondences_of_one_layer(model):
    a, b = (cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA) for image in (FACE, CAT))
    points = np.array([[40.0, 40], [88, 42], [64, 90]])
    expected = model.solve(a, b, layers=1).track(points, 1)
    assert np.abs(expected - points).max() > 5
    assert model.solve_blend([a, b]).track_points(0, points, [0, 1]) == pytest.approx(expected, abs=0.3)


@pytest.mark.exhaustive
def test_a_warning_names_the_input_that_has_no_counterpart(model):
    faces = [cv2.resize(image, SKY.shape[1::-1]) for image in (FACE, FACE[5:, 8:])]
    (warning,) = model.solve_blend([faces[0], SKY, faces[1]]).warnings
    assert warning.startswith("images[1] matches images[")


def test_invalid_images_get_one_sentence(model):
    with pytest.raises(MorphError, match="from 2 to 500 images, not 1"):
        model.solve_blend([CAT])
    with pytest.raises(MorphError, match=r"images\[1\] must have the shape"):
        model.solve_blend([CAT, CAT[..., 0]])
