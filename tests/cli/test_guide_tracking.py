"""Tracking the guides of one guides file through clips."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from morphnode import Model
from morphnode.media.read import DecodedImage

PIN = {"a": [100, 20], "b": [100, 20]}
STATIC_GUIDE = {"a": [30, 70], "b": [34, 70], "follow": False}


@pytest.fixture
def run_with_guides(run_morph, monkeypatch):
    """Return the solver's guides, as (frame, pair, side, 2), for clips where A pans right and B down."""
    noise = cv2.resize(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8), (128, 96))
    for number in range(5):
        Image.fromarray(np.roll(noise, 2 * number, 1)).save(f"a_{number}.png")
        Image.fromarray(np.roll(noise, number, 0)).save(f"b_{number}.png")
    solve_range = Model.solve_range
    recorded_guides = []

    def record_guides(frame_inputs):
        recorded_guides.append(
            [[pair.get_points(side)[0] for side in "ab"] for pair in frame_inputs[2].pop("guides").pairs]
        )
        return frame_inputs

    monkeypatch.setattr(
        Model, "solve_range", lambda model, frames, samples: solve_range(model, map(record_guides, frames))
    )

    def run_with_points(*points):
        Path("guides.json").write_text(json.dumps({"version": 2, "points": points}))
        run_morph("a_#.png b_#.png -o out/#.png --guides guides.json --skip-a 1")
        return np.array(recorded_guides)

    return run_with_points


def test_guides_are_tracked_from_their_output_frame(run_with_guides):
    positions = run_with_guides({"a": [60, 40], "b": [70, 50], "frame": 2}, PIN, STATIC_GUIDE)
    expected = [[[60 + 2 * step, 40], [70, 50 + step]] for step in range(-1, 3)]
    assert positions[:, 0] == pytest.approx(np.array(expected), abs=0.3)
    assert positions[:, 1:] == pytest.approx(
        np.array([[[guide["a"], guide["b"]] for guide in (PIN, STATIC_GUIDE)]] * 4)
    )


def test_static_guides_need_no_tracking_pass(run_with_guides, monkeypatch):
    to_linear_rgba = DecodedImage.to_linear_rgba
    conversions = []
    monkeypatch.setattr(
        DecodedImage,
        "to_linear_rgba",
        lambda *arguments, **keywords: conversions.append(1) or to_linear_rgba(*arguments, **keywords),
    )
    assert len(run_with_guides(PIN, STATIC_GUIDE)) == 4
    assert len(conversions) == 8
