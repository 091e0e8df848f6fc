"""Retraction of unshared parts, on drawn shapes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from morphnode.core.morphology import blur_mask
from morphnode.core.sampling import get_pixel_grid, sample_bilinear
from morphnode.frame.solution import Solution
from morphnode.frame.track import track_points
from morphnode.guides.constraints import Constraint, Constraints
from morphnode.solve.blending.retraction import retract_parts

SIZE = 256
ZERO_FIELD = np.zeros((SIZE, SIZE, 4), np.float32)
GRID = get_pixel_grid(SIZE)


def draw_box(left, top, right, bottom):
    return np.float32(((left, top) < GRID).all(axis=-1) & ((right, bottom) > GRID).all(axis=-1))


BODY = draw_box(0.2, 0.1, 0.8, 0.5)
LIMB = draw_box(0.45, 0.5, 0.55, 0.8)
TIP_CORNERS = np.array([[0.46, 0.79], [0.54, 0.79]])


def track(field, points, time):
    return track_points(Solution.from_field(field, True), np.asarray(points), time)


def test_a_limb_shrinks_about_its_root_and_the_body_stays():
    field, shrinkage = retract_parts(ZERO_FIELD, np.dstack([BODY + LIMB, BODY]))
    for time, expected_scale in ((0.5, 0.6), (1, 0.2)):
        left, right = track(field, TIP_CORNERS, time)
        scales = (right[0] - left[0]) / 0.08, (left[1] - 0.5) / 0.29
        np.testing.assert_allclose(scales, expected_scale, atol=0.15)
    assert np.abs(field[BODY > 0]).max() < 1e-3
    assert shrinkage[150, 128, 0] > 0.6 and shrinkage[..., 1].max() < 0.05


def test_an_enclosed_part_and_one_that_the_frame_cuts_off_keep_their_length():
    hole, leg = draw_box(0.3, 0.2, 0.4, 0.3), draw_box(0.45, 0.5, 0.55, 1)
    field, _ = retract_parts(ZERO_FIELD, np.dstack([BODY + leg, BODY - hole]))
    points = [[0.33, 0.23], [0.5, 0.75], [0.5, 0.99]]
    np.testing.assert_allclose(track(field, points, 1), points, atol=0.005)


def test_guides_and_locked_regions_keep_their_paths():
    alphas = np.dstack([BODY + LIMB, BODY])
    pins = np.stack([TIP_CORNERS] * 2, axis=1)
    outline = np.stack([[[0.4, 0.55], [0.6, 0.55], [0.6, 0.85], [0.4, 0.85]]] * 2, axis=1)
    for constraint in (Constraint(pins), Constraint(pins[:0], locked_outline=outline)):
        field, _ = retract_parts(ZERO_FIELD, alphas, Constraints([constraint]))
        np.testing.assert_allclose(track(field, TIP_CORNERS, 1), TIP_CORNERS, atol=1e-4)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.integers(0, 2**16))
def test_retraction_keeps_the_shared_body_and_reverses_with_the_pair(seed):
    rng = np.random.default_rng(seed)
    alphas = np.dstack([blur_mask(rng.random((SIZE, SIZE)), 0.06) > 0.501 for _ in "ab"]).astype(np.float32)
    field = np.float32(np.broadcast_to(rng.uniform(-0.1, 0.1, 4), ZERO_FIELD.shape))
    forward, _ = retract_parts(field, alphas)
    backward, _ = retract_parts(np.roll(field, 2, axis=-1), alphas[..., ::-1].copy())
    # Rounding decides single points in empty space, where the velocities of two parts diverge.
    assert np.quantile(np.abs(np.roll(backward, 2, axis=-1) - forward), 0.999) < 1e-4
    a, b = (sample_bilinear(alphas, GRID + field[..., 2 * side :][..., :2] / 2)[..., side] for side in (0, 1))
    assert np.abs(forward - field)[a * b == 1].max(initial=0) < 2e-3 < np.abs(forward - field).max()
    np.testing.assert_allclose(retract_parts(field, alphas, strength=0).field, field, atol=1e-6)
