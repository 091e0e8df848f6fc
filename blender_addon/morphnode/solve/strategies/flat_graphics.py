"""Two titles, logos or line drawings: one warp from their outlines, and interpolated distance fields."""

import numpy as np

from ...core.sampling import Array
from ...frame.matting import MATTE_SIZE
from ...frame.solution import LayerRole, MatteMode
from ..analysis.pair import PairAnalysis
from ..config import SolverConfig
from ..diagnostics import StrategyName
from ..features.image_features import ImageFeatures
from ..features.proxy import Proxy
from ..features.subject import OutlineSource
from ..graphics.flatness import key_proxy, measure_shaded_fraction
from ..graphics.parts import find_moving_parts
from ..graphics.transport import align_graphics
from ..plan import DenseMaps, FieldSource, LayerPlan
from ..settings import Settings
from .base import Decision, Strategy, accept_pair, reject_pair


class FlatGraphicsStrategy(Strategy):
    name = StrategyName.FLAT_GRAPHICS

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if not all(image.cues.outline for image in pair.images):
            return reject_pair("The images do not both have alpha or a plain backdrop.")
        if pair.settings.has_mask or pair.settings.layers != "auto":
            return reject_pair("A subject mask or a number of layers was given.")
        config = pair.config.graphics
        for side, image in zip("AB", pair.images, strict=True):
            shaded_fraction = image.proxy.get_or_compute(
                measure_shaded_fraction, _has_backdrop(image), config
            )
            if (
                pair.record_measurement(f"shaded_fraction_{side.lower()}", shaded_fraction)
                > config.max_shaded_fraction
            ):
                return reject_pair(f"{shaded_fraction:.0%} of {side} is not flat, opaque color.")
        return accept_pair("Both images are graphics in flat colors.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        mode_a, mode_b = (
            MatteMode.REFINED if _has_backdrop(image) else MatteMode.ALPHA for image in pair.images
        )
        proxies = pair.images[0].proxy, pair.images[1].proxy
        return plan_flat_layers(proxies, pair.settings, pair.config, (mode_a, mode_b))


def plan_flat_layers(
    proxies: tuple[Proxy, Proxy],
    settings: Settings,
    config: SolverConfig,
    matte_modes: tuple[MatteMode, MatteMode],
    part_count: int | None = None,
) -> list[LayerPlan]:
    """Return a base layer, and one in front of it for each part that moves on its own.

    Any pair gets layers, so this serves every frame of footage. There `part_count` is the reference frame's,
    and a missing part has an empty matte.
    """
    a, b = (
        proxy.get_or_compute(key_proxy, mode is MatteMode.REFINED)
        for proxy, mode in zip(proxies, matte_modes, strict=True)
    )
    aspect = settings.aspect or proxies[0].aspect
    empty_regions = np.zeros((MATTE_SIZE, MATTE_SIZE, 2), np.float32)
    parts = [] if part_count == 0 else find_moving_parts((a, b), aspect, config)
    if part_count:
        parts = [*parts, *[empty_regions] * part_count][:part_count]

    def plan_layer(role: LayerRole, regions: Array) -> LayerPlan:
        graphics = a.apply_region(regions[..., 0]), b.apply_region(regions[..., 1])
        field = align_graphics(graphics, aspect, settings.stiffness, config.graphics)
        # What the warp leaves unaligned is interpolated, so no part of the frame is damaged.
        dense_maps = DenseMaps(field, confidence=np.ones((8, 8), np.float32))
        mattes = regions if role is LayerRole.SUBJECT else None
        return LayerPlan(
            role,
            FieldSource.DENSE,
            mattes=mattes,
            matte_modes=matte_modes,
            dense_maps=dense_maps,
            is_flat=True,
        )

    base = plan_layer(LayerRole.BASE, 1 - sum(parts, empty_regions))
    return [base, *(plan_layer(LayerRole.SUBJECT, regions) for regions in parts)]


def _has_backdrop(image: ImageFeatures) -> bool:
    return image.cues.outline is OutlineSource.BACKDROP
