"""The pipeline of a `paper` model: one layer, whose generator outputs whole frames at the model's size."""

from functools import partial

import numpy as np

from ..core.color import from_display, unpremultiply
from ..core.sampling import Array, gaussian_blur, get_pixel_grid, lerp, resize_image, sample_bilinear
from ..core.steps import Steps
from ..frame.fields import TwoWayField
from ..frame.operations import NUMPY_OPS
from ..frame.pixels import encode_sqrt
from ..frame.solution import Layer
from ..guides.constraints import Constraints
from ..model.model_file import ModelInfo
from ..model.sessions import Sessions, to_nchw, to_nhwc
from .alignment.guides import constrain_frame_field
from .blending.generator import prepare_generator_inputs, tabulate_correction
from .blending.layer_blend import BlendContext
from .config import SolverConfig
from .diagnostics import SolveDiagnostics, StrategyName
from .features.subject import CUE_SIZE, SubjectCues
from .match import LayerMatch, PairMatch, ReferenceLayout
from .pipeline import Pipeline, ProxyPair
from .plan import plan_matched_base
from .settings import DEFAULT_STIFFNESS, Settings

IGNORED_SETTINGS_WARNING = "A paper model has no use for stiffness or subject masks, so they were ignored."
CONFIDENCE_SIZE = 32


class PaperPipeline(Pipeline):
    def __init__(self, sessions: Sessions, info: ModelInfo, config: SolverConfig) -> None:
        super().__init__(sessions, info, config)
        self.basic_rendering = info.format_version == 1

    def match_layers(
        self, proxies: ProxyPair, settings: Settings, layout: ReferenceLayout | None = None
    ) -> Steps[PairMatch]:
        a, b = (proxy.get_display_image(self.info.size) for proxy in proxies)
        field = self._run_stn(proxies)
        yield 0.5
        difference = np.abs(np.subtract(*_warp_images(a, b, field, 0.5))).max(axis=-1, keepdims=True)
        confidence = 1 - resize_image(gaussian_blur(difference, 0.02), CONFIDENCE_SIZE)[..., 0]
        cues_a, cues_b = (
            SubjectCues.from_image(proxy.get_display_image(CUE_SIZE), config=self.config.subject)
            for proxy in proxies
        )
        has_ignored_settings = settings.has_mask or settings.stiffness != DEFAULT_STIFFNESS
        return PairMatch(
            cues=(cues_a, cues_b),
            layers=[LayerMatch(plan_matched_base(), field, confidence, settings.guides)],
            warnings=(IGNORED_SETTINGS_WARNING,) if has_ignored_settings else (),
            diagnostics=SolveDiagnostics(StrategyName.PAPER_MODEL, "A paper model solves one layer."),
        )

    def constrain_field(
        self, field: TwoWayField, guides: Constraints, aspect: float
    ) -> tuple[TwoWayField, bool]:
        return constrain_frame_field(field, guides)

    def blend_layer(self, layer_match: LayerMatch, context: BlendContext) -> Steps[Layer]:
        predict = partial(self._predict_correction, field=layer_match.field, perceptual=context.perceptual)
        correction = yield from tabulate_correction(
            predict, *context.proxies, self.info.size, context.settings.separate_style, context.perceptual
        )
        return Layer(
            field=layer_match.field,
            halfway=False,
            confidence=layer_match.confidence,
            correction=correction,
            bounded=False,
            has_border_detail=context.match.has_border_detail,
            is_static=not (self.basic_rendering or layer_match.field.any()),
        )

    def generate_frames(self, proxies: ProxyPair, times: Array) -> Array:
        """Return the generator's own (K, S, S, 4) display images at (K, 2) content and style times."""
        a, b, _ = prepare_generator_inputs(*proxies, self.info.size)
        return self._run_generator(a, b, self._run_stn(proxies), times)[0]

    def _run_stn(self, proxies: ProxyPair) -> TwoWayField:
        a, b = (to_nchw(proxy.get_display_image(self.info.size)) for proxy in proxies)
        return TwoWayField(to_nhwc(self.sessions.run("stn", a=a, b=b)[0])[0])

    def _run_generator(self, a: Array, b: Array, field: TwoWayField, times: Array) -> list[Array]:
        """Return the frames and, from a generator that blends, B's weight at each pixel."""
        outputs = self.sessions.run(
            "generator", a=to_nchw(a), b=to_nchw(b), field=to_nchw(field), times=times
        )
        return [to_nhwc(output) for output in outputs]

    def _predict_correction(
        self, a: Array, b: Array, times: Array, field: TwoWayField, perceptual: bool
    ) -> Array:
        """Return the (K, S, S, 4) `r` and `dm` that turn the plain blend into the generator's frame."""
        # A generator trained on one axis runs with style equal to time, and fades out away from there.
        trained_times = times if self.info.axes == 2 else times[:, [0, 0]]
        strengths = 1 - np.abs(times - trained_times).max(axis=1)
        generated, *blend_weights = self._run_generator(a, b, field, np.r_[[[0, 0], [1, 1]], trained_times])
        weights = blend_weights[0][2:] if blend_weights else trained_times[:, 1]
        images = map(from_display, (a, b, *generated))
        a, b, first, last, *frames = (
            encode_sqrt(NUMPY_OPS, image) if perceptual else image for image in images
        )
        corrections = []
        for frame, weight, (time, style) in zip(frames, weights, trained_times.tolist(), strict=True):
            # The generator's error at the ends is removed throughout, so that the ends are exact with no pop.
            end_error = lerp(*_warp_images(first - a, last - b, field, time), style)
            corrections.append(
                _fit_correction(frame - end_error, *_warp_images(a, b, field, time), weight, style)
            )
        return np.stack(corrections) * strengths[:, None, None, None]


def _warp_images(a: Array, b: Array, field: TwoWayField, time: float) -> tuple[Array, Array]:
    grid = get_pixel_grid(len(field))
    return sample_bilinear(a, grid + time * field[..., :2]), sample_bilinear(
        b, grid + (1 - time) * field[..., 2:]
    )


def _fit_correction(frame: Array, a: Array, b: Array, weight: Array, style: float) -> Array:
    """`dm` gives `weight`, adjusted toward the frame's alpha where A's and B's differ. `r` gives the rest."""
    alpha_difference = b[..., 3:] - a[..., 3:]
    alpha_error = frame[..., 3:] - lerp(a[..., 3:], b[..., 3:], weight)
    weight = np.clip(weight + alpha_error * alpha_difference / (alpha_difference**2 + 0.01), 0, 1)
    blend = lerp(a, b, weight)
    visibility = np.clip(np.minimum(frame[..., 3:], blend[..., 3:]) * 4, 0, 1)
    color_residual = np.clip(unpremultiply(frame), 0, 1) - unpremultiply(blend)
    return np.concatenate([color_residual * visibility, weight - style], axis=-1)
