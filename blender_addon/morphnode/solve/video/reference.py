"""A shot's reference frame, which decides all that would pop if it changed: the layers, mix and pace."""

from dataclasses import replace
from typing import NamedTuple

from ...core.steps import Steps
from ..diagnostics import DiagnosedSolution
from ..match import PairMatch
from ..pipeline import Pipeline, ProxyPair
from ..settings import Settings
from .keyframe import VideoFrame
from .layer_tracker import build_pyramid
from .propagation import downsample_layer, quantize_layer


class Reference(NamedTuple):
    """`solution` has the layout of every frame's solution.

    has_lead_in: whether the shot starts with frames that may not show the reference's subjects.
    """

    solution: DiagnosedSolution
    match: PairMatch
    frame: VideoFrame
    has_lead_in: bool = False


def build_reference(pipeline: Pipeline, proxies: ProxyPair, settings: Settings) -> Steps[Reference]:
    """Solve one frame as a shot's reference."""
    settings = replace(settings, is_footage=True)
    match = yield from pipeline.match_layers(proxies, settings)
    solution = yield from pipeline.build_solution(proxies, match, settings)
    # Any layer may start to move.
    layers = tuple(
        quantize_layer(replace(downsample_layer(layer, bool(layer_match.plan.dense_maps)), is_static=False))
        for layer, layer_match in zip(solution.layers, match.layers, strict=True)
    )
    a, b = proxies
    frame = VideoFrame(proxies, (build_pyramid(a, a.gain), build_pyramid(b, b.gain)), settings)
    return Reference(replace(solution, layers=layers), match, frame)
