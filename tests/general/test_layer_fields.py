"""The field of a subject layer, on composites whose correspondences are known."""

import cv2
import numpy as np
import pytest
from skimage import data

from morphnode.core.color import srgb_to_linear

PORTRAIT = data.astronaut()[:300, 90:360]
PORTRAIT_MASK = np.zeros(PORTRAIT.shape[:2], np.float32)
cv2.ellipse(PORTRAIT_MASK, (135, 100), (62, 84), 0, 0, 360, 1, -1)
cv2.ellipse(PORTRAIT_MASK, (135, 300), (125, 130), 0, 0, 360, 1, -1)
# The pupils, the tip of the nose and the corners of the mouth.
LANDMARKS = np.float32([[114, 101], [157, 103], [135, 126], [113, 141], [155, 144]])
PUPIL_DISTANCE = 43
HAIR_POINTS = np.float32([[135, 35], [143, 35]])
PLATES = cv2.blur(data.coffee(), (61, 61)), cv2.blur(data.rocket(), (61, 61))
TINT = (1, 0.8, 0.6)


def create_transform(center, scale=1.0, degrees=0.0):
    """Return the (2, 3) similarity that takes the portrait's nose to `center`."""
    matrix = cv2.getRotationMatrix2D(tuple(map(float, LANDMARKS[2])), degrees, scale)
    matrix[:, 2] += center - LANDMARKS[2]
    return matrix


def transform_points(points, matrix):
    return points @ matrix[:, :2].T + matrix[:, 2]


def render_side(side, size, matrices, subject=PORTRAIT, subject_mask=PORTRAIT_MASK):
    """Return a linear image with a copy of `subject` for each of `matrices`, and their mask. B is tinted."""
    image, mask = np.float32(cv2.resize(PLATES[side], size)), np.zeros(size[::-1], np.float32)
    for matrix in matrices:
        alpha = cv2.warpAffine(subject_mask, matrix, size)
        color = cv2.warpAffine(cv2.GaussianBlur(subject, (0, 0), 0.6), matrix, size) * (TINT if side else 1)
        image += alpha[..., None] * (color - image)
        mask = np.maximum(mask, alpha)
    return srgb_to_linear(image / np.float32(255)), mask


def solve_sides(model, side_a, side_b, **options):
    (a, mask_a), (b, mask_b) = side_a, side_b
    return model.solve(a, b, mask_a=mask_a, mask_b=mask_b, exact_masks=True, **options)


def measure_transfer_error(morph, points, matrix_a, matrix_b):
    """Return the largest error of `points` of the portrait, in pupil distances."""
    errors = morph.track(transform_points(points, matrix_a), 1) - transform_points(points, matrix_b)
    return np.linalg.norm(errors, axis=1).max() / (PUPIL_DISTANCE * np.linalg.norm(matrix_b[0, :2]))


@pytest.fixture(scope="module")
def loose_shot():
    matrices = create_transform((800, 560), 2.2, 8), create_transform((1100, 500), 2.9, -10)
    return matrices, [render_side(side, (1920, 1080), [matrix]) for side, matrix in enumerate(matrices)]


def test_a_loosely_framed_face_is_aligned(model, loose_shot):
    matrices, sides = loose_shot
    assert measure_transfer_error(solve_sides(model, *sides), LANDMARKS, *matrices) < 0.03


def test_a_guide_on_the_hair_leaves_the_eyes(model, loose_shot):
    (matrix, _), sides = loose_shot
    points = transform_points(np.concatenate([HAIR_POINTS, LANDMARKS[:2]]), matrix)
    unguided = solve_sides(model, *sides).track(points, 1)
    guided = solve_sides(model, *sides, guides=[[points[0], unguided[0] + (0, -30)]]).track(points, 1)
    guide_move, neighbor_move, *eye_moves = guided - unguided
    assert np.abs(guide_move - (0, -30)).max() < 0.5
    assert neighbor_move[1] < -15
    assert np.linalg.norm(eye_moves, axis=1).max() < 0.5


def test_a_head_that_the_frame_cuts_off_keeps_its_shape(model):
    matrices = create_transform((224, 250), 0.9), create_transform((224, 95), 1.4)
    morph = solve_sides(model, *(render_side(side, (448, 448), [matrices[side]]) for side in (0, 1)))
    crown = np.float32([[135, 20], [105, 30], [165, 30]])
    assert transform_points(crown, matrices[1])[:, 1].max() < -30
    assert measure_transfer_error(morph, crown, *matrices) < 0.3


def test_each_of_two_faces_finds_its_counterpart(model):
    matrices_a = create_transform((200, 170), 0.9), create_transform((390, 190), 0.8)
    matrices_b = create_transform((260, 200), 0.75), create_transform((440, 160), 0.95)
    morph = solve_sides(model, render_side(0, (640, 330), matrices_a), render_side(1, (640, 330), matrices_b))
    assert len(morph.solution.layers) == 2
    for matrices in zip(matrices_a, matrices_b, strict=True):
        assert measure_transfer_error(morph, LANDMARKS, *matrices) < 0.06


def test_a_cheek_is_not_stretched_to_meet_long_hair(model):
    matrix = create_transform((224, 220), 1.2)
    hair = np.zeros_like(PORTRAIT_MASK)
    cv2.ellipse(hair, (135, 130), (80, 105), 0, 0, 360, 1, -1)
    bare = PORTRAIT_MASK.copy()
    bare[115:172, :96] = bare[115:172, 171:] = 0
    strands = cv2.resize(np.random.default_rng(0).random((4, 200)), PORTRAIT.shape[1::-1])[..., None]
    long_haired = np.where(bare[..., None] > 0, PORTRAIT, np.uint8((0.3 + strands) * (110, 80, 45)))
    morph = solve_sides(
        model,
        render_side(0, (448, 448), [matrix], subject_mask=bare),
        render_side(1, (448, 448), [matrix], long_haired, np.maximum(bare, hair)),
    )
    assert measure_transfer_error(morph, np.float32([[100, 135], [167, 135]]), matrix, matrix) < 0.1


def test_a_half_turn_keeps_the_face_and_reverses_when_swapped(model):
    matrices = create_transform((224, 200)), create_transform((224, 248), 0.9, 180)
    a, b = (render_side(side, (448, 448), [matrices[side]]) for side in (0, 1))
    forward, backward = solve_sides(model, a, b), solve_sides(model, b, a)
    assert measure_transfer_error(forward, LANDMARKS, *matrices) < 0.06
    assert np.abs(forward.frame(0.25) - backward.frame(0.75)).mean() < 1e-3
    for time in (0.05, 0.5, 0.95):
        # The renderer inverts the field by other means than `track` does, and must agree with it.
        x, y = forward.track(transform_points(LANDMARKS, matrices[0]), time).T.astype(int)
        assert np.hypot(x[1] - x[0], y[1] - y[0]) == pytest.approx(PUPIL_DISTANCE, rel=0.2)
        ramp = np.float32(np.dstack([*np.indices((448, 448))[::-1], np.ones((448, 448))]))
        sources = type(forward)(forward.solution, ramp, ramp).warped(time)[0][y, x, :2]
        assert np.abs(sources - transform_points(LANDMARKS, matrices[0])).max() < 3


def test_straight_edges_stay_straight_and_a_wheel_round(model):
    def draw_cart(roof, color):
        image, mask = np.zeros((300, 400, 3), np.uint8), np.zeros((300, 400), np.float32)
        for canvas, paint, tire in ((image, color, (25, 25, 25)), (mask, 1, 1)):
            cv2.fillPoly(canvas, np.int32([[(30, 220), *roof, (370, 220)]]), paint)
            for x in (110, 290):
                cv2.circle(canvas, (x, 225), 42, tire, -1)
        for x in (110, 290):
            cv2.circle(image, (x, 225), 22, (200, 200, 200), -1, cv2.LINE_AA)
        cv2.line(image, (45, 150), (355, 150), (255, 255, 255), 5)
        return image, mask

    carts = (
        draw_cart([(30, 120), (110, 120), (140, 60), (230, 60), (270, 120), (370, 120)], (200, 40, 30)),
        draw_cart([(30, 70), (250, 70), (300, 125), (370, 130)], (40, 90, 200)),
    )
    matrix = np.float32([[1, 0, 24], [0, 1, 20]])
    morph = solve_sides(model, *(render_side(side, (448, 340), [matrix], *carts[side]) for side in (0, 1)))
    stripe = morph.track(np.linspace((90, 170), (360, 170), 16), 0.5) @ (1, 1j)
    assert np.abs(((stripe - stripe[0]) / (stripe[-1] - stripe[0])).imag).max() < 0.01
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rim = morph.track((134, 245) + 40 * np.stack([np.cos(angles), np.sin(angles)], axis=1), 0.5)
    radii = np.linalg.norm(rim - rim.mean(axis=0), axis=1)
    assert radii.max() < 1.1 * radii.min()
