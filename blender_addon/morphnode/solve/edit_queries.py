"""What an interface asks before it makes or solves an edit. The queries share the caches of the solves."""

from dataclasses import replace

import numpy as np

from ..core.morphology import compute_iou
from ..core.sampling import Array
from ..core.steps import Steps, limit_blas_per_step, limit_blas_threads
from ..frame.solution import Layer, Solution
from ..guides.types import SIDES, SubjectClick
from .alignment.guides import constrain_layer_field
from .blending.layer_blend import build_stored_mattes
from .diagnostics import StrategyName
from .guide_mapping import assign_guides_to_layers
from .pipeline import GeneralPipeline
from .plan import LayerPlan
from .settings import Settings
from .solver import Solver
from .strategies.choice import list_usable_strategies

# A layer's warp still suits an edited matte that overlaps the previous one by this much.
MIN_MATTE_IOU = 0.5


@limit_blas_per_step
def preview_click(
    solver: Solver, a: Array, b: Array, settings: Settings, click: SubjectClick
) -> Steps[Array | None]:
    """Return the (M, M) change of its side's matte that `click`, in canvas units, would make.

    It is None if the model, the settings or the images allow no subject clicks.
    """
    if not isinstance(solver.pipeline, GeneralPipeline):
        return None
    proxies = solver.create_proxies(a, b)
    alphas = []
    for clicks in (settings.clicks, (*settings.clicks, click)):
        pair, matcher = solver.pipeline.prepare_pair(proxies, replace(settings, clicks=clicks))
        alpha = yield from matcher.compute_subject_alpha(pair, SIDES.index(click.side))
        if alpha is None:
            return None
        alphas.append(alpha)
    return alphas[1] - alphas[0]


@limit_blas_per_step
def preview_edit(
    solver: Solver, a: Array, b: Array, settings: Settings, previous: Solution
) -> Steps[Solution | None]:
    """Return `previous`, a solution of the same images, with the mattes and the guides of `settings`.

    It runs no network but SAM: the fields are only constrained, and the blend maps stay. It is None if that
    changes nothing, or if the layers differ too much. It is also None unless a layer has an outline, since
    the solve is then as fast.
    """
    pipeline = solver.pipeline
    has_outline = any(layer.arrival_map is not None for layer in previous.layers)
    if not (isinstance(pipeline, GeneralPipeline) and has_outline):
        return None
    proxies = solver.create_proxies(a, b)
    pair, matcher = pipeline.prepare_pair(proxies, settings)
    plans = yield from matcher.plan_layers(pair)
    if len(plans) != len(previous.layers) or not all(map(_is_similar, previous.layers, plans)):
        return None
    guides_by_layer = assign_guides_to_layers(plans, settings.guides)
    layers = []
    for index, (layer, plan) in enumerate(zip(previous.layers, plans, strict=True)):
        field = layer.field
        if (guides := guides_by_layer.get(index)) is not None:
            aspect = settings.aspect or proxies[0].aspect
            field, _ = constrain_layer_field(field, guides, aspect, matcher.get_guide_reach(plan))
        mattes, _ = build_stored_mattes(plan, proxies, settings, pipeline.config.blending)
        layers.append(replace(layer, field=field, mattes=mattes, is_static=not field.any()))
    if not any(map(_has_visibly_changed, previous.layers, layers)):
        return None
    return replace(previous, layers=tuple(layers))


def list_strategies(solver: Solver, a: Array, b: Array, settings: Settings) -> list[StrategyName]:
    """Return the strategies that `LayerEdits.strategy` may name for this pair. A paper model has none."""
    if not isinstance(solver.pipeline, GeneralPipeline):
        return []
    with limit_blas_threads():
        pair, matcher = solver.pipeline.prepare_pair(solver.create_proxies(a, b), settings)
        return list_usable_strategies(matcher.reuse_measurements(pair))


def _is_similar(layer: Layer, plan: LayerPlan) -> bool:
    """Return whether `layer` has the role of `plan`, and most of its matte in both images."""
    if plan.is_flat or not layer.halfway or (layer.role, layer.matte_modes) != (plan.role, plan.matte_modes):
        return False
    if layer.mattes is None or plan.mattes is None:
        return layer.mattes is plan.mattes
    return all(
        compute_iou(layer.mattes[..., side], plan.mattes[..., side]) > MIN_MATTE_IOU for side in (0, 1)
    )


def _has_visibly_changed(layer: Layer, edited: Layer) -> bool:
    """Return whether the field differs by one of its pixels, or a matte by an 8-bit code value."""
    if np.abs(edited.field - layer.field).max() > 1 / len(layer.field):
        return True
    if layer.mattes is None or edited.mattes is None:
        return False
    return bool(np.abs(edited.mattes - layer.mattes).max() > 1 / 255)
