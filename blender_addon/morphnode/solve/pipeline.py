"""The stages of a solve, in order.

    features -> analysis -> candidates (plans -> fields -> scores) -> guides -> blending -> solution

`Pipeline` is the outline that every model follows, and `GeneralPipeline` fills it in for a `general` model.
`frame/draw.py` continues from the solution to a frame.
"""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.sampling import resize_image
from ..core.steps import Steps, scale_progress
from ..frame.fields import TwoWayField
from ..frame.solution import Layer, Solution
from ..guides.constraints import Constraints
from ..guides.layer_edits import NO_EDITS
from ..model.model_file import SEGMENTER_GRAPHS, ModelInfo
from ..model.sessions import Sessions
from .alignment.guides import constrain_layer_field
from .alignment.layer_warp import LayerAligner
from .analysis.pair import PairAnalysis
from .blending.layer_blend import BlendContext, blend_layer
from .blending.time_remap import compute_even_time_remap
from .config import SolverConfig
from .diagnostics import DiagnosedSolution, StrategyName
from .features.cache import FeatureCache
from .features.image_features import ImageFeatures
from .features.proxy import Proxy
from .match import UNMET_GUIDES_WARNING, LayerMatch, PairMatch, ReferenceLayout
from .pair_matcher import PairMatcher
from .scoring.scorer import MidpointScorer
from .segmentation.matte_editor import list_matte_edits
from .settings import Settings
from .strategies.base import Verdict
from .strategies.flat_graphics import FlatGraphicsStrategy

logger = logging.getLogger(__name__)

CACHED_PAIR_COUNT = 3

ProxyPair = tuple[Proxy, Proxy]


class Pipeline(ABC):
    """A solve has two halves, because footage blends a new match with a tracked one between them."""

    def __init__(self, sessions: Sessions, info: ModelInfo, config: SolverConfig) -> None:
        self.sessions = sessions
        self.info = info
        self.config = config
        self.has_sam = set(SEGMENTER_GRAPHS) <= set(info.graph_names)
        self.features = FeatureCache(sessions, config.subject)
        # See `Solution`. Only a version 1 paper model needs it.
        self.basic_rendering = False

    def solve_pair(self, proxies: ProxyPair, settings: Settings) -> Steps[DiagnosedSolution]:
        match = yield from scale_progress(0, 0.8, self.match_layers(proxies, settings))
        yield 0.8
        return (yield from scale_progress(0.8, 1, self.build_solution(proxies, match, settings)))

    @abstractmethod
    def match_layers(
        self, proxies: ProxyPair, settings: Settings, layout: ReferenceLayout | None = None
    ) -> Steps[PairMatch]:
        """The first half: split the pair into layers, or into those of `layout`, and align each."""

    def build_solution(
        self, proxies: ProxyPair, match: PairMatch, settings: Settings, template: Solution | None = None
    ) -> Steps[DiagnosedSolution]:
        """The second half: guides, blending and time remapping. The result has the layout of `template`."""
        a, b = proxies
        has_default_blend = settings.mix == "perceptual" and not (settings.separate_style or template)
        if match.unguided and settings.guides is None and has_default_blend:
            blended = match.unguided.solution
        else:
            blended = yield from self.blend_layers(proxies, match, settings, template)
        solution = DiagnosedSolution(
            layers=_apply_confidence(blended, match, settings),
            warnings=match.warnings + blended.warnings,
            basic_rendering=blended.basic_rendering,
            perceptual=blended.perceptual,
            white_level=blended.white_level,
            time_offsets=settings.time_offsets,
            diagnostics=match.diagnostics,
        )
        if settings.even_pace:
            time_remap = compute_even_time_remap(solution, a.linear, b.linear, min(a.gain, b.gain))
            return replace(solution, time_remap=time_remap)
        return solution

    def blend_layers(
        self, proxies: ProxyPair, match: PairMatch, settings: Settings, template: Solution | None = None
    ) -> Steps[Solution]:
        """Return the layers of `match`, constrained by their guides and blended."""
        a, b = proxies
        # Emission has no alpha, so it can only be added, in linear light.
        perceptual = settings.mix == "perceptual" and not (
            self.basic_rendering or a.is_emissive or b.is_emissive
        )
        if template:
            perceptual = template.perceptual
        layers = []
        are_guides_met = True
        for index, layer_match in enumerate(match.layers):
            if layer_match.guides is not None:
                field, is_met = self.constrain_field(
                    layer_match.field, layer_match.guides, settings.aspect or a.aspect
                )
                layer_match = layer_match._replace(field=field)
                are_guides_met &= is_met
            context = BlendContext(
                proxies, match, settings, perceptual, template.layers[index] if template else None
            )
            progress_range = index / len(match.layers), (index + 1) / len(match.layers)
            layers.append(
                (yield from scale_progress(*progress_range, self.blend_layer(layer_match, context)))
            )
        return Solution(
            layers=tuple(layers),
            warnings=() if are_guides_met else (UNMET_GUIDES_WARNING,),
            basic_rendering=self.basic_rendering,
            perceptual=perceptual,
            white_level=1 / min(a.gain, b.gain, 1.0) ** (0.5 if perceptual else 1),
        )

    @abstractmethod
    def constrain_field(
        self, field: TwoWayField, guides: Constraints, aspect: float
    ) -> tuple[TwoWayField, bool]:
        """Return `field` constrained by `guides`, and whether it meets them all.

        `aspect` is the canvas's width over its height.
        """

    @abstractmethod
    def blend_layer(self, layer_match: LayerMatch, context: BlendContext) -> Steps[Layer]:
        """Return the finished layer: its field, and the maps that mix its two images."""


class GeneralPipeline(Pipeline):
    def __init__(self, sessions: Sessions, info: ModelInfo, config: SolverConfig) -> None:
        super().__init__(sessions, info, config)
        # With these, a solve in which only guides changed selects and aligns nothing again.
        self._matchers: dict[tuple[object, ...], PairMatcher] = {}

    def match_layers(
        self, proxies: ProxyPair, settings: Settings, layout: ReferenceLayout | None = None
    ) -> Steps[PairMatch]:
        pair = None if layout else self._analyze_flat_pair(proxies, settings)
        pair = pair or self._analyze_pair(proxies, settings, may_segment=not layout)
        yield 0.3
        matcher = self._create_matcher(pair) if layout else self._get_cached_matcher(pair)
        match = yield from scale_progress(0.3, 1, matcher.match_layers(pair, layout))
        if not layout:
            diagnostics = match.diagnostics
            logger.info(
                "Strategy %s, %d layer(s): %s", diagnostics.strategy, len(match.layers), diagnostics.reason
            )
            logger.debug("Measurements: %s", diagnostics.measurements)
        return match

    def prepare_pair(self, proxies: ProxyPair, settings: Settings) -> tuple[PairAnalysis, PairMatcher]:
        """Return the analysis and the cached matcher that `match_layers` uses after running the backbone."""
        pair = self._analyze_pair(proxies, settings, may_segment=True)
        return pair, self._get_cached_matcher(pair)

    def _analyze_pair(self, proxies: ProxyPair, settings: Settings, may_segment: bool) -> PairAnalysis:
        images = self.features.extract_pair(*proxies, may_segment=may_segment and settings.layers != 1)
        return PairAnalysis(images, settings, self.config, self.has_sam)

    def _analyze_flat_pair(self, proxies: ProxyPair, settings: Settings) -> PairAnalysis | None:
        """Return an analysis that has run no backbone, or None unless the layers will be flat graphics."""
        edits = settings.edits
        if (
            edits.strategy not in (None, StrategyName.FLAT_GRAPHICS)
            or edits.links
            or list_matte_edits(settings)
        ):
            return None
        a, b = map(self.features.classify_border, proxies)
        pair = PairAnalysis((a, b), settings, self.config, self.has_sam)
        return None if FlatGraphicsStrategy().evaluate_pair(pair).verdict is Verdict.REJECTED else pair

    def _get_cached_matcher(self, pair: PairAnalysis) -> PairMatcher:
        cache_key = _build_cache_key(pair.images, pair.settings)
        matcher = self._matchers.pop(cache_key, None) or self._create_matcher(pair)
        self._matchers = dict([*self._matchers.items(), (cache_key, matcher)][-CACHED_PAIR_COUNT:])
        return matcher

    def _create_matcher(self, pair: PairAnalysis) -> PairMatcher:
        def create_scorer() -> MidpointScorer:
            aspect = pair.settings.aspect or pair.images[0].proxy.aspect
            has_unrelated_backgrounds = not (pair.are_cutouts or pair.estimate_alignment().is_same_scene)
            return MidpointScorer(
                self.sessions, pair.images, aspect, has_unrelated_backgrounds, self.config.scoring
            )

        proxies = pair.images[0].proxy, pair.images[1].proxy
        blend_settings = replace(
            pair.settings, guides=None, clicks=(), edits=NO_EDITS, mix="perceptual", separate_style=False
        )
        return PairMatcher(
            LayerAligner(self.sessions, self.info.size, pair.images, pair.settings, self.config),
            create_scorer,
            partial(self.blend_layers, proxies, settings=blend_settings),
        )

    def constrain_field(
        self, field: TwoWayField, guides: Constraints, aspect: float
    ) -> tuple[TwoWayField, bool]:
        return constrain_layer_field(field, guides, aspect)

    def blend_layer(self, layer_match: LayerMatch, context: BlendContext) -> Steps[Layer]:
        return blend_layer(layer_match, context, self.sessions, self.info.size, self.config.blending)


def _apply_confidence(solution: Solution, match: PairMatch, settings: Settings) -> tuple[Layer, ...]:
    """Return the layers of `solution` with the confidence of its own midpoint, if `match` is scored."""
    if match.scorer is None:
        return solution.layers
    if match.unguided and (settings.guides is None or settings.is_draft):
        score = match.unguided.score
    elif settings.is_draft:  # the subjects were edited
        score = min(match.diagnostics.candidates.values(), key=lambda candidate: candidate.total)
    else:
        score = match.scorer.score_solution(solution)
    confidence = match.scorer.compute_confidence(score)[..., None]
    layers = []
    for layer, layer_match in zip(solution.layers, match.layers, strict=True):
        values = confidence[..., 0]
        if layer_match.plan.dense_maps:  # the photometric residual also finds a ghost, and at finer scale
            values = np.minimum(resize_image(confidence, len(layer.confidence))[..., 0], layer.confidence)
        layers.append(replace(layer, confidence=values))
    return tuple(layers)


def _build_cache_key(images: tuple[ImageFeatures, ImageFeatures], settings: Settings) -> tuple[object, ...]:
    """Return all that the layers and their unguided fields depend on, apart from clicks and edits."""
    masks = (None if mask is None else (mask.shape, mask.tobytes()) for mask in settings.masks)
    options = settings.stiffness, settings.layers, settings.exact_masks, settings.aspect, settings.is_footage
    return *images, *masks, *options
