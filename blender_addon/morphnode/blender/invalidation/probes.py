"""Probes: tiny renders of the inputs that come from a 3D scene, and comparing them despite render noise.

A probe is a (GRID_SIZE, GRID_SIZE, C) array of linear values over the canvas. C counts the channels of all
those inputs.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.sampling import Array
from ...core.steps import Steps
from ..inputs.capture import capture_inputs
from ..inputs.quality import RenderQuality
from ..inputs.sources import list_scene_inputs
from ..nodes import MorphNode, NodeHandle, resolve_handle

Probe = Array

# A change in 0.5% of the frame covers 20 cells.
GRID_SIZE = 64
PROBE_QUALITY = RenderQuality(short_side=2 * GRID_SIZE, sample_count=16, eevee_sample_count=2, seed=0)
# Differences are relative above this linear value and absolute below it. A dark channel gets a lower one.
MAX_KNEE, MIN_KNEE = 0.05, 1e-4
# The relative difference that another render device or driver may cause.
BASE_TOLERANCE = 0.04
# The side, in cells, of the window in which noise is estimated and changed cells are counted.
NEIGHBORHOOD_SIZE = 7
# So many cells anywhere are a change if each differs by more than the worst noise in the image.
MIN_SCATTERED_CELL_COUNT = 10


class ChangeTest(NamedTuple):
    """Finds a change where `min_cell_count` cells of one neighborhood differ, which fireflies rarely do.

    A cell differs if the median difference over `median_size` cells a side exceeds the base tolerance plus
    `noise_factor` times the local RMS noise.
    """

    median_size: int
    noise_factor: float
    min_cell_count: int


# For thin changes of high contrast, small ones of less contrast, and broad faint ones.
CHANGE_TESTS = (ChangeTest(1, 4.0, 7), ChangeTest(3, 2.5, 8), ChangeTest(9, 1.0, 10))


def capture_probe(morph: MorphNode, frame: int, seed: int = 0) -> Steps[Probe]:
    input_names = list_scene_inputs(morph)
    (inputs,) = yield from capture_inputs(
        morph, [frame], quality=replace(PROBE_QUALITY, seed=seed), input_names=input_names, is_uncropped=True
    )
    limit = np.finfo(np.float16).max
    image = np.dstack([inputs.images[name] for name in input_names])
    return _average_cells(np.nan_to_num(image).clip(-limit, limit)).astype(np.float16)


def matches_probe(
    handle: NodeHandle, frame: int, reference: Probe, probe: Probe | None = None
) -> Steps[bool]:
    """Return whether the inputs on `frame` show `reference`. `probe` is a current one, if there is one.

    An unchanged scene renders the same noise, so a second seed is rendered only if the two differ.
    """
    if probe is None:
        probe = yield from capture_probe(resolve_handle(handle), frame)
    if not has_visible_change(reference, probe, probe):
        return True
    reseeded_probe = yield from capture_probe(resolve_handle(handle), frame, seed=1)
    return not has_visible_change(reference, probe, reseeded_probe)


def has_visible_change(reference: Probe, probe: Probe, reseeded_probe: Probe) -> bool:
    """Return whether `probe` differs from `reference` by more than the noise between the last two."""
    if not reference.shape == probe.shape == reseeded_probe.shape:
        return True
    if np.array_equal(reference, probe):
        return False
    knee = np.clip(np.abs(reference, dtype=np.float32).mean(axis=(0, 1)) / 4, MIN_KNEE, MAX_KNEE)
    before, after, reseeded = (np.arcsinh(image / knee) for image in (reference, probe, reseeded_probe))
    difference = after - before
    squared_noise = (after - reseeded) ** 2
    exceeds_all_noise = np.abs(difference) > BASE_TOLERANCE + np.sqrt(squared_noise.max(axis=(0, 1)))
    if exceeds_all_noise.any(axis=-1).sum() >= MIN_SCATTERED_CELL_COUNT:
        return True
    # Most edits leave most samples as they were. Only the noise that was not reproduced can hide a change.
    unreproduced_fraction = min(4 * (difference**2).mean() / max(squared_noise.mean(), 1e-12), 1)
    local_variance = _get_windows(squared_noise, NEIGHBORHOOD_SIZE).mean(axis=(-2, -1))
    noise = np.sqrt(unreproduced_fraction * local_variance)
    for test in CHANGE_TESTS:
        median = np.median(_get_windows(difference, test.median_size), axis=(-2, -1))
        differs = (np.abs(median) > BASE_TOLERANCE + test.noise_factor * noise).any(axis=-1)
        neighborhoods = sliding_window_view(differs, (NEIGHBORHOOD_SIZE, NEIGHBORHOOD_SIZE))
        if neighborhoods.sum(axis=(-2, -1)).max() >= test.min_cell_count:
            return True
    return False


def encode_probes(probes: Mapping[int, Probe]) -> str:
    """Return JSON that maps each frame to its probe: little-endian half floats, deflated, in Base64."""
    return json.dumps(
        {
            frame: base64.b64encode(zlib.compress(probe.astype("<f2").tobytes())).decode()
            for frame, probe in probes.items()
        }
    )


def decode_probe(encoded_probes: str, frame: int) -> Probe | None:
    if not (text := json.loads(encoded_probes or "{}").get(str(frame))):
        return None
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f2").reshape(GRID_SIZE, GRID_SIZE, -1)


def _average_cells(image: Array) -> Array:
    """Return the mean of an (H, W, C) image over each cell. A wider filter would spread a firefly."""
    for _ in range(2):
        cell_edges = np.linspace(0, len(image), GRID_SIZE + 1)[:, None]
        coverage = np.diff(np.clip(cell_edges - np.arange(len(image)), 0, 1), axis=0)
        image = np.tensordot(coverage / coverage.sum(axis=1, keepdims=True), image, 1).swapaxes(0, 1)
    return image


def _get_windows(image: Array, side: int) -> Array:
    """Return each cell's neighborhood in an (H, W, C) image, as (H, W, C, side, side)."""
    padding = (side // 2, side // 2)
    padded = np.pad(image, (padding, padding, (0, 0)), mode="reflect")
    return sliding_window_view(padded, (side, side), axis=(0, 1))
