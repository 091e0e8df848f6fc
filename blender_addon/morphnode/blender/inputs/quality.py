"""Small, low-sample renders of a 3D scene, for captures that need not have the final render's quality."""

import math
from dataclasses import dataclass
from typing import Any

from ...solve.features.proxy import PROXY_SIZE
from .copying import mute_fcurves


@dataclass(frozen=True)
class RenderQuality:
    """A sample budget: `sample_count` samples for each pixel of an image whose shorter side is `short_side`.

    A render at another size gets the same total. With `seed`, nothing depends on the scene's own resolution,
    sampling or denoising, so that renders are comparable. Without it, the scene's quality is never exceeded.
    """

    short_side: int
    sample_count: int
    # EEVEE's samples are less noisy, and cost much the same at any resolution.
    eevee_sample_count: int
    seed: int | None = None

    def compute_scale(self, size: tuple[int, int]) -> float:
        """Return the factor from `size`, in pixels, to the size that the budget is stated for."""
        scale = self.short_side / min(size)
        return min(scale, 1.0) if self.seed is None else scale


# For solving the frames of a range. The solver reads no more pixels than this.
DRAFT_QUALITY = RenderQuality(short_side=PROXY_SIZE, sample_count=16, eevee_sample_count=8)


def limit_samples(scene_copy: Any, quality: RenderQuality, render_size: tuple[int, int]) -> None:
    """Configure Cycles and EEVEE to spend the budget of `quality` on a render of `render_size` pixels."""
    uses_cycles = scene_copy.render.engine == "CYCLES"
    samples_per_pixel = quality.sample_count if uses_cycles else quality.eevee_sample_count
    # The 1% margin keeps a side that was rounded down from costing another sample.
    sample_count = math.ceil(0.99 * samples_per_pixel * quality.compute_scale(render_size) ** 2)
    original_count = scene_copy.cycles.samples if uses_cycles else scene_copy.eevee.taa_render_samples
    if quality.seed is None and original_count <= sample_count:
        return
    overrides = {"eevee.taa_render_samples": sample_count}
    if uses_cycles:
        cycles = scene_copy.cycles
        # Some builds have no denoiser, and OptiX needs a GPU that the render farm may lack.
        use_denoising = quality.seed is None and bool(cycles.denoiser)
        if use_denoising:
            cycles.denoiser = "OPENIMAGEDENOISE"
        overrides = {
            "cycles.samples": sample_count,
            "cycles.seed": quality.seed or 0,
            "cycles.use_animated_seed": False,
            "cycles.use_adaptive_sampling": False,
            "cycles.use_sample_subset": False,
            "cycles.use_guiding": False,
            "cycles.time_limit": 0,
            "cycles.use_denoising": use_denoising,
        }
    mute_fcurves(scene_copy, tuple(overrides))
    for path, value in overrides.items():
        owner_name, property_name = path.split(".")
        setattr(getattr(scene_copy, owner_name), property_name, value)
    for view_layer in scene_copy.view_layers:
        view_layer.samples = 0  # which means no override
