"""The shipped matcher, skin segmenter and neckline front, in ONNX Runtime."""

import cv2
import numpy as np
import pytest
from skimage import data

from morphnode.core.sampling import get_pixel_grid, resize_image, sample_bilinear
from morphnode.model.default import get_default_model_path
from morphnode.model.model_file import read_model
from morphnode.model.sessions import Sessions, to_nchw, to_nhwc
from morphnode.solve.features.image_features import extract_descriptors

FACE = np.s_[22:42, 24:40]  # in the 64 px grid of `crop_astronaut`


@pytest.fixture(scope="module")
def sessions():
    path = get_default_model_path()
    graphs = read_model(path)[1]
    return Sessions(
        path, {name: graphs[name] for name in ("features", "matcher", "skin", "generator")}, "cpu"
    )


def to_display_image(rgb):
    return np.dstack([rgb / 255, np.ones(rgb.shape[:2])]).astype(np.float32)


def crop_astronaut(offsets=0.0):
    """Return a 224 px crop of the face, sampled at `offsets` from each pixel."""
    return sample_bilinear(to_display_image(data.astronaut()[20:220, 125:325]), get_pixel_grid(224) + offsets)


def run_matcher(sessions, images, visibility=1.0, initial_field=0.0):
    outputs = sessions.run(
        "matcher",
        images=np.concatenate([to_nchw(resize_image(image, 128)) for image in images]),
        visibility=np.ones((2, 1, 64, 64)) * visibility,
        features=np.concatenate([to_nchw(extract_descriptors(sessions, image)) for image in images]),
        field=np.zeros((1, 2, 64, 64)) + initial_field,
    )
    return [to_nhwc(output)[0] for output in outputs]


@pytest.fixture(scope="module")
def shifted_pair():
    """A face, and the same face darker, blurred and moved by (0.04, -0.03)."""
    moved = crop_astronaut(np.float32([-0.04, 0.03])) * np.float32([0.5, 0.42, 0.36, 1])
    return crop_astronaut(), cv2.GaussianBlur(moved, (0, 0), 1.5)


def test_matcher_aligns_a_face_across_tone_and_blur(sessions, shifted_pair):
    field, confidence = run_matcher(sessions, shifted_pair)
    assert np.linalg.norm(2 * field[FACE] - (0.04, -0.03), axis=-1).mean() < 0.006
    assert confidence[FACE].mean() > 0.7

    swapped_field, swapped_confidence = run_matcher(sessions, shifted_pair[::-1])
    np.testing.assert_allclose(swapped_field, -field, atol=1e-6)
    np.testing.assert_allclose(swapped_confidence, confidence, atol=1e-4)


def test_matcher_has_no_confidence_in_unrelated_images(sessions):
    _, confidence = run_matcher(
        sessions, (crop_astronaut(), resize_image(to_display_image(data.coffee()), 224))
    )
    assert confidence.mean() < 0.25


def test_matcher_ignores_samples_outside_a_frame(sessions, shifted_pair):
    field, confidence = run_matcher(
        sessions, shifted_pair, visibility=np.float32([1, 0])[:, None, None, None]
    )
    assert not field.any() and not confidence.any()
    _, confidence = run_matcher(sessions, shifted_pair, initial_field=0.25)
    assert not confidence[:, -8:].any() and not confidence[:8].any()


def segment_skin(sessions, image):
    image = resize_image(image, 448)
    features = to_nchw(extract_descriptors(sessions, image))
    return sessions.run("skin", images=to_nchw(resize_image(image, 128)), features=features)[0][0, 0]


@pytest.mark.parametrize("gain", [(1, 1, 1), (0.45, 0.36, 0.3)], ids=["light", "dark"])
def test_skin_is_the_face_and_not_the_suit(sessions, gain):
    skin = segment_skin(sessions, to_display_image(data.astronaut() * gain))
    assert skin[24:38, 50:62].mean() > 0.9
    assert skin[64:].mean() < 0.03


def test_animal_has_no_skin(sessions):
    assert segment_skin(sessions, to_display_image(data.chelsea())).max() < 0.1


def draw_neck(depth):
    """Return an image and its (1, 1, 128, 128) skin: a head over a V-neck that ends at `depth`."""
    x, y = np.moveaxis(get_pixel_grid(128) - (0.5, 0), -1, 0)
    skin = (np.hypot(x / 0.16, (y - 0.35) / 0.22) < 1) | (
        (y > 0.4) & (np.abs(x) < 0.12 * np.minimum(1, (depth - y) / 0.1))
    )
    return to_nchw(np.where(skin[..., None], (0.7, 0.5, 0.4, 1), (0.2, 0.3, 0.6, 1))), skin[None, None]


def predict_weights(sessions, a, b, skin):
    styles = np.linspace(0, 1, 9)[1:-1]
    (maps,) = sessions.run("generator", a=a, b=b, times=np.c_[styles, styles], skin=skin)
    return np.clip(styles[:, None, None] + maps[:, 3], 0, 1)


def test_neckline_moves_as_a_front(sessions):
    (a, skin_a), (b, skin_b) = draw_neck(0.7), draw_neck(0.95)
    weights = predict_weights(sessions, a, b, np.r_[skin_a, skin_b])[:, (skin_a != skin_b)[0, 0]]
    assert (np.abs(weights[3] - 0.5) < 0.4).mean() < 0.25
    areas = weights.mean(axis=1)
    assert (np.diff(areas) > 0).all() and np.diff(areas).max() < 0.4

    reversed_weights = predict_weights(sessions, b, a, np.r_[skin_b, skin_a])[:, (skin_a != skin_b)[0, 0]]
    np.testing.assert_allclose(reversed_weights[::-1], 1 - weights, atol=1e-3)


def test_skin_on_one_side_only_dissolves(sessions):
    (a, skin_a), (b, _) = draw_neck(0.7), draw_neck(0.95)
    weights = predict_weights(sessions, a, b, np.r_[skin_a, 0 * skin_a])
    assert np.abs(weights[3][skin_a[0, 0]] - 0.5).mean() < 0.1
