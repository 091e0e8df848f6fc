"""From an aligned layer to a finished one: the maps that mix its two images."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...core.parallel import map_pair, run_beside_first_step
from ...core.sampling import Array, resize_image
from ...core.steps import Steps
from ...frame.matting import MATTE_SIZE
from ...frame.solution import Layer, LayerRole, MatteMode
from ...guides.types import SIDES
from ...model.sessions import Sessions
from ..config.blending import BlendingConfig
from ..features.proxy import Proxy
from ..features.subject import OutlineSource
from ..match import LayerMatch, PairMatch
from ..plan import FieldSource, LayerPlan
from ..quantization import round_to_half_precision
from ..segmentation.painting import compute_alpha_bound
from ..settings import Settings
from .arrival import compute_arrival_map
from .fringe import FringedMatte, add_fringe
from .generator import predict_correction, tabulate_correction
from .retraction import retract_parts

# The fringes of each plan that is still in use, by side and proxy. No guide changes them.
_fringes: WeakKeyDictionary[LayerPlan, dict[object, FringedMatte]] = WeakKeyDictionary()


class BlendContext(NamedTuple):
    """What `blend_layer` needs of the whole solve. `template` is the same layer in the reference frame."""

    proxies: tuple[Proxy, Proxy]
    match: PairMatch
    settings: Settings
    perceptual: bool
    template: Layer | None


def blend_layer(
    layer_match: LayerMatch,
    context: BlendContext,
    sessions: Sessions,
    model_size: int,
    config: BlendingConfig,
) -> Steps[Layer]:
    """Return the finished layer. `model_size` is the side of the STN's images, in pixels."""
    plan, field = layer_match.plan, layer_match.field
    if plan.is_flat:  # the frame formula derives its maps from the plates
        return Layer(
            field,
            halfway=True,
            confidence=layer_match.confidence,
            role=plan.role,
            mattes=plan.mattes,
            matte_modes=plan.matte_modes,
            is_flat=True,
        )
    a, b = context.proxies
    cues = context.match.cues
    is_subject = plan.role is LayerRole.SUBJECT
    mattes, strands = build_stored_mattes(plan, context.proxies, context.settings, config)
    if plan.mattes is not None:
        a, b = a.apply_matte(plan.mattes[..., 0]), b.apply_matte(plan.mattes[..., 1])
        cues = replace(cues[0], outline=OutlineSource.ALPHA), replace(cues[1], outline=OutlineSource.ALPHA)

    has_outline = is_subject or all(cue.outline is OutlineSource.ALPHA for cue in context.match.cues)
    needs_arrival_map = context.template.spec.has_arrival_map if context.template else has_outline
    alphas, shrinkage = None, None
    if needs_arrival_map and not plan.dense_maps:
        alphas = np.dstack([proxy.get_display_image(len(field))[..., 3] for proxy in (a, b)])
        if strands is not None:  # they are narrower than a pixel of the field
            alphas = np.clip(4 * resize_image(strands, len(field)), alphas, 1)
    if alphas is not None and plan.field_source is FieldSource.NETWORKS:
        # At the highest stiffness the whole layer moves by one similarity.
        strength = min(2 - 2 * context.settings.stiffness, 1)
        field, shrinkage = retract_parts(field, alphas, layer_match.guides, strength)

    def build_arrival_map() -> Array | None:
        if alphas is None:
            return None
        return round_to_half_precision(compute_arrival_map(alphas, field, config, shrinkage))

    # A fixed layer is a plain dissolve, unless it is the only layer and it moves.
    is_only_layer = len(context.match.layers) == 1
    is_dissolve = plan.field_source is FieldSource.FIXED and not (is_only_layer and np.any(plan.field))
    if is_dissolve or plan.dense_maps:
        correction, arrival_map = None, build_arrival_map()
    else:
        predict = partial(
            predict_correction,
            sessions=sessions,
            field=field,
            cues=cues,
            perceptual=context.perceptual,
            config=config,
        )
        correction_steps = tabulate_correction(
            predict, a, b, model_size // 2, context.settings.separate_style, context.perceptual
        )
        correction, arrival_map = yield from run_beside_first_step(correction_steps, build_arrival_map)

    is_background = plan.mattes is None and any(
        layer.plan.role is LayerRole.SUBJECT for layer in context.match.layers
    )
    return Layer(
        field=field,
        halfway=True,
        confidence=layer_match.confidence,
        correction=correction,
        has_border_detail=(True, True) if is_subject else context.match.has_border_detail,
        role=plan.role,
        mattes=mattes,
        matte_modes=plan.matte_modes,
        is_same_scene=plan.is_same_scene or plan.mattes is not None,
        is_same_content=plan.field_source is FieldSource.DENSE or (is_background and plan.is_same_scene),
        is_static=not field.any(),
        arrival_map=arrival_map,
    )


def build_stored_mattes(
    plan: LayerPlan, proxies: tuple[Proxy, Proxy], settings: Settings, config: BlendingConfig
) -> tuple[Array | None, Array | None]:
    """Return the (M, M, 2) `Layer.mattes` of `plan`, and its `FringedMatte.strands`. Either may be None."""
    if plan.mattes is None:
        return None, None
    if plan.role is not LayerRole.SUBJECT or plan.field_source is not FieldSource.NETWORKS:
        return round_to_half_precision(plan.mattes), None
    fringed = map_pair(partial(_build_stored_matte, plan, settings, config), proxies, (0, 1))
    mattes, strands = (np.dstack(maps) for maps in zip(*fringed, strict=True))
    return round_to_half_precision(mattes), strands


def _build_stored_matte(
    plan: LayerPlan, settings: Settings, config: BlendingConfig, proxy: Proxy, side: int
) -> FringedMatte:
    """Return the (M, M) matte of A (`side` 0) or B (1), with its fringe if it may have one."""
    alpha, mode = plan.get_matte(side)
    edits = settings.edits
    edge = edits.get_edge(SIDES[side])
    # A fringe could take back what a click, a negative grow or a stroke removed.
    has_removal = any(click.remove and click.side == SIDES[side] for click in settings.clicks)
    if mode is not MatteMode.REFINED or has_removal or np.asarray(edge.grow).min() < 0:
        return FringedMatte(alpha, np.zeros_like(alpha))
    fringes = _fringes.setdefault(plan, {})
    cache_key = side, proxy, config
    if cache_key not in fringes:
        fringes[cache_key] = add_fringe(alpha, proxy.get_display_image(MATTE_SIZE), config)
    fringed = fringes[cache_key]
    max_alpha = compute_alpha_bound(edits.get_strokes(SIDES[side]), edge, initial_alpha=1)
    return FringedMatte(np.minimum(fringed.alpha, np.maximum(alpha, max_alpha)), fringed.strands * max_alpha)
