"""Fitting control points to a freehand stroke, whose positions are screen pixels."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from morphnode.guides.curves import compute_curve_distances, measure_arc_lengths
from morphnode.guides.freehand import fit_stroke, fit_stroke_to_partner, trim_overlap

SEEDS = st.integers(0, 2**16)
V_NECK = np.array([(0.0, 0), (45, 110), (170, -10)])
WINDOW = np.array([(0.0, 0), (160, 10), (150, 120), (-10, 100)])


def trace_polyline(vertices, seed):
    """Return the pointer's positions, with the jitter of a hand and rounded to whole pixels."""
    points = np.concatenate(
        [np.linspace(start, end, 25, endpoint=False) for start, end in pairwise(vertices)]
    )
    points = np.concatenate([points, vertices[-1:]])
    return (points + np.random.default_rng(seed).uniform(-0.7, 0.7, points.shape)).round()


def make_arc(radius, max_angle):
    angles = np.linspace(0, max_angle, 60)
    return (radius * np.c_[-np.cos(angles), np.sin(angles)]).round()


@given(SEEDS)
def test_a_v_neck_keeps_its_tip_opposite_its_partners_tip(seed):
    fitted = fit_stroke(trace_polyline(V_NECK, seed), closed=False)
    assert fitted.is_corner.sum() == 1
    assert np.linalg.norm(fitted.points[fitted.is_corner] - V_NECK[1]) < 3
    other_neck = np.array([(0.0, 0), (110, 100), (150, 10)])
    partner = fit_stroke_to_partner(trace_polyline(other_neck[::-1], seed), False, fitted, V_NECK)
    assert np.array_equal(partner.is_corner, fitted.is_corner)
    assert np.abs(partner.points[[0, fitted.is_corner.argmax(), -1]] - other_neck).max() < 3


@given(st.floats(14, 300), st.booleans())
def test_an_arc_has_no_corner(radius, closed):
    assert not fit_stroke(make_arc(radius, 2 * np.pi if closed else np.pi), closed).is_corner.any()


def test_a_v_neck_keeps_its_tip_opposite_a_round_neck():
    round_neck = make_arc(80, np.pi)
    partner = fit_stroke_to_partner(V_NECK, False, fit_stroke(round_neck, closed=False), round_neck)
    assert partner.is_corner.sum() == 1
    assert np.linalg.norm(partner.points[partner.is_corner] - V_NECK[1]) < 2
    assert compute_curve_distances(V_NECK, partner.points).max() < 1e-6


@given(SEEDS, st.integers(0, 3), st.sampled_from([1, -1]))
def test_the_corners_of_closed_strokes_meet_wherever_they_start(seed, start_index, direction):
    overshoot = 0.94 * WINDOW[0] + 0.06 * WINDOW[1]
    stroke = trim_overlap(trace_polyline(np.array([*WINDOW, WINDOW[0], overshoot]), seed))
    fitted = fit_stroke(stroke, closed=True)
    assert fitted.is_corner.sum() == 4
    other_window = np.roll(WINDOW[::direction] * (0.8, 1.3), start_index, axis=0)
    other_stroke = trace_polyline(np.array([*other_window, other_window[0]]), seed)[:-1]
    partner = fit_stroke_to_partner(other_stroke, True, fitted, fitted.points)
    assert np.array_equal(partner.is_corner, fitted.is_corner)
    assert np.abs(partner.points - fitted.points * (0.8, 1.3))[fitted.is_corner].max() < 6
    assert (
        measure_arc_lengths(partner.points, True)[1][-1]
        < 1.05 * measure_arc_lengths(other_window, True)[1][-1]
    )
