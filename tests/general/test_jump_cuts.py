"""A cut in a drawn clip, against the frames that were dropped."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from morphnode.core.color import to_display

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from flow_morph import Flow
from shots import BACKGROUNDS, SUBJECTS, Clip

LAST_FRAME_BEFORE_CUT = 20
GAP = 12
TIMES = (0, 0.25, 0.5, 0.75)
# The velocity is constant, as no method could recover any other motion in the dropped frames.
CLIP = Clip(
    SUBJECTS["face"](),
    BACKGROUNDS["workshop"](),
    position=((0.4, 0.5), (0.66, 0.5)),
    rotation=(-8, 20.8),
    height=(0.6, 0.7),
    size=(640, 360),
    sway=0,
)


def compute_errors(morph, time, ground_truth):
    """Return the mean error of the morph, optical flow and a dissolve, in 8-bit code values."""
    morphed, a, b, expected = (
        255 * to_display(image)[..., :3]
        for image in (morph.frame(time), morph.frame(0), morph.frame(1), ground_truth)
    )
    lumas = (np.round(image @ [0.299, 0.587, 0.114]).astype(np.uint8) for image in (a, b))
    flow_warped = Flow(*lumas).warp_pair(a, b, time, cv2.INTER_CUBIC)
    baselines = ((1 - time) * first + time * second for first, second in (flow_warped, (a, b)))
    return [np.abs(image - expected).mean() for image in (morphed, *baselines)]


@pytest.mark.parametrize("kind", ["stills", "held", "running"])
def test_a_jump_cut_is_hidden_better_than_by_optical_flow_or_a_dissolve(model, kind):
    starts = [LAST_FRAME_BEFORE_CUT + step * (kind == "running") for step in range(len(TIMES))]
    shots = [(CLIP.render_frame(start), CLIP.render_frame(start + GAP), {}) for start in starts]
    morphs = [model.solve(*shots[0][:2])] * len(shots) if kind == "stills" else model.solve_range(shots)
    for morph, time, start in list(zip(morphs, TIMES, starts, strict=True))[1:]:
        error, *baseline_errors = compute_errors(morph, time, CLIP.render_frame(start + time * GAP))
        assert error < min(baseline_errors)
        assert morph.diagnostics.strategy == "dense_flow"


@pytest.mark.exhaustive
def test_a_head_that_changes_direction_stays_single_through_a_running_cut(model):
    """A's subject moves right while B's moves left, so the flow between them differs on every frame."""
    shots = [(CLIP.render_frame(20 + step), CLIP.render_frame(32 - step), {}) for step in range(6)]
    expected = to_display(CLIP.render_frame(26))
    morphs = list(model.solve_range(shots))
    assert {morph.diagnostics.strategy for morph in morphs} == {"dense_flow"}
    assert len({morph.solution.top_layer.field.shape for morph in morphs}) == 1
    head = np.s_[130:230, 270:330]
    for morph in morphs:
        assert 255 * np.abs(to_display(morph.frame(0.5)) - expected)[head].mean() < 3
