"""Arrival times and instances, on drawn shapes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from morphnode.core.morphology import blur_mask, find_components
from morphnode.core.sampling import get_pixel_grid
from morphnode.frame import matting
from morphnode.solve.blending.arrival import compute_arrival_map
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.plan import Matte
from morphnode.solve.segmentation.instances import find_instances

SIZE = 128
ZERO_FIELD = np.zeros((SIZE, SIZE, 4), np.float32)


def draw_box(left, top, right, bottom, size=SIZE):
    x, y = np.moveaxis(get_pixel_grid(size), -1, 0)
    return np.float32((left < x) & (x < right) & (top < y) & (y < bottom))[..., None]


BUST = draw_box(0.3, 0.1, 0.7, 0.3) + draw_box(0.4, 0.3, 0.6, 0.8) + draw_box(0.1, 0.8, 0.9, 1)
BRAID = draw_box(0.3, 0.3, 0.35, 0.7)


def compute_weight(arrival_map, time):
    return np.clip((time - arrival_map[..., 0]) * arrival_map[..., 1] + 0.5, 0, 1)


def test_a_braid_shrinks_into_the_head_as_one_piece():
    arrival_map = compute_arrival_map(np.dstack([BUST + BRAID, BUST]), ZERO_FIELD)
    lengths = []
    for time in (0.3, 0.5, 0.7):
        (remainder,) = find_components((BRAID[..., 0] > 0) & (compute_weight(arrival_map, time) < 0.5))
        rows = np.flatnonzero(remainder.any(axis=1))
        assert rows[0] == round(0.3 * SIZE)
        lengths.append(len(rows) / (0.4 * SIZE))
    np.testing.assert_allclose(lengths, (0.76, 0.5, 0.24), atol=0.08)


def test_the_overlap_of_two_crossing_limbs_stays_attached_to_the_body():
    trunk = draw_box(0.1, 0.1, 0.9, 0.4)
    straight_leg = draw_box(0.2, 0.4, 0.28, 0.9)
    bent_leg = np.maximum(draw_box(0.5, 0.4, 0.58, 0.85), draw_box(0.15, 0.77, 0.58, 0.85))
    a, b = trunk + straight_leg, trunk + bent_leg
    arrival_map = compute_arrival_map(np.dstack([a, b]), ZERO_FIELD)
    for time in np.linspace(0, 1, 11):
        weight = compute_weight(arrival_map, time)
        silhouette = a[..., 0] * (1 - weight) + b[..., 0] * weight > 0.5
        assert find_components(silhouette)[0][round(0.81 * SIZE), round(0.24 * SIZE)], time


def test_a_detached_fragment_is_gone_long_before_the_midpoint():
    fragment = draw_box(0.8, 0.3, 0.9, 0.4)
    arrival_map = compute_arrival_map(np.dstack([BUST + fragment, BUST]), ZERO_FIELD)
    is_fragment = fragment[..., 0] > 0
    assert arrival_map[is_fragment, 2].min() == 1 and compute_weight(arrival_map, 0.3)[is_fragment].min() == 1


def test_a_part_that_the_field_shrinks_stays_whole_past_the_midpoint():
    shrinkage = np.dstack([0.8 * BRAID[..., 0], 0 * BRAID[..., 0]])
    arrival_map = compute_arrival_map(np.dstack([BUST + BRAID, BUST]), ZERO_FIELD, shrinkage=shrinkage)
    assert compute_weight(arrival_map, 0.65)[BRAID[..., 0] > 0].max() == 0


def test_a_sliver_along_an_outline_gets_no_front():
    wider = np.maximum(BUST, draw_box(0.3 - 1 / SIZE, 0.1, 0.7, 0.3))
    assert compute_arrival_map(np.dstack([wider, BUST]), ZERO_FIELD)[..., 2].max() == 0


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**16), st.floats(0, 1))
def test_arrival_times_keep_the_ends_exact_and_reverse_with_the_pair(seed, max_shrinkage):
    rng = np.random.default_rng(seed)
    a, b = (np.float32(blur_mask(rng.random((SIZE, SIZE)), 0.04) > 0.497) for _ in range(2))
    shrinkage = np.float32(max_shrinkage * rng.random((SIZE, SIZE, 2)))
    forward = compute_arrival_map(np.dstack([a, b]), ZERO_FIELD, shrinkage=shrinkage)
    backward = compute_arrival_map(np.dstack([b, a]), ZERO_FIELD, shrinkage=shrinkage[..., ::-1].copy())
    assert compute_weight(forward, 0).max() < 1e-4 and compute_weight(forward, 1).min() > 1 - 1e-4
    np.testing.assert_allclose(backward * (-1, 1, 1, -1) + (1, 0, 0, 0), forward, atol=1e-3)


def test_instances_share_out_the_whole_matte():
    size = matting.MATTE_SIZE
    left, right = draw_box(0.1, 0.2, 0.35, 0.9, size), draw_box(0.6, 0.3, 0.8, 0.9, size)
    balloon = draw_box(0.85, 0.1, 0.9, 0.15, size)
    matte = Matte((left + right + balloon)[..., 0])
    instances = find_instances(matte, DEFAULT_CONFIG.instances)
    np.testing.assert_array_equal(
        [instance.alpha[..., None] for instance in instances], [left, right + balloon]
    )
    assert find_instances(Matte(0 * matte.alpha), DEFAULT_CONFIG.instances) == []
