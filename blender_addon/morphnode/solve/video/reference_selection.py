"""Choosing a reference frame that shows what the shot shows.

The first frame is the default. It is passed over if it is faded or blank, or if it lacks the content of later
frames, as a slate does, or an empty set before the subject enters.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.sampling import Array
from ...core.steps import Steps, limit_blas_per_step
from ..config.video import ReferenceConfig
from ..features.image_features import ImageFeatures
from ..features.proxy import Proxy
from ..pipeline import Pipeline, ProxyPair
from ..settings import Settings
from .content import measure_brightness, measure_contrast, measure_novelty
from .keyframe import count_subjects
from .reference import Reference, build_reference
from .tracker import SequenceTracker

logger = logging.getLogger(__name__)


def select_reference_sample(
    pipeline: Pipeline, samples: Sequence[ProxyPair], settings: Settings
) -> Steps[int]:
    """Return the index of the best reference among `samples`, which start with the shot's first frame."""
    config = pipeline.config.reference
    faded_counts = np.sum(
        [_find_faded([sample[side] for sample in samples], config) for side in (0, 1)], axis=0
    )
    candidates = np.flatnonzero(faded_counts == faded_counts.min()).tolist()
    novelty = np.zeros((len(candidates), len(candidates)))  # of each column's frame, given each row's
    for side in (0, 1) if _can_have_layers(pipeline, settings) else ():
        proxies = [samples[index][side] for index in candidates]
        if len(set(proxies)) == 1:  # a still
            continue
        features: dict[Proxy, ImageFeatures] = {}
        for proxy in reversed(proxies):  # so that the likeliest reference stays in the cache
            features[proxy] = pipeline.features.extract_image(proxy)
            yield 0.0
        side_novelty = [
            [_measure_novelty(features[row], features[column], config) for column in proxies]
            for row in proxies
        ]
        novelty = np.maximum(novelty, side_novelty)
    if novelty[0].max() < config.min_novelty:
        return candidates[0]
    # Squared, so that a missing subject outweighs the scenery that the subject hides in several frames.
    return candidates[int(np.square(novelty).sum(axis=1).argmin())]


@limit_blas_per_step
def find_replacement_reference(pipeline: Pipeline, tracker: SequenceTracker) -> Steps[Reference | None]:
    """Return the tracker's latest frame as a new reference, or None if the current reference still serves.

    This is for a stream, whose later frames cannot be sampled in advance.
    """
    config = pipeline.config.reference
    reference = tracker.reference
    proxies = tracker.frame.proxies
    proxy_pairs = list(zip(reference.frame.proxies, proxies, strict=True))
    settings = inherit_shot_settings(tracker.frame.settings, reference.frame.settings)
    old_contrast, new_contrast = (
        np.array(list(map(measure_contrast, pair))) for pair in (reference.frame.proxies, proxies)
    )
    if np.any(new_contrast < config.blank_contrast_ratio * old_contrast):
        return None
    has_subjects = count_subjects(reference.solution.layers) > 0
    is_blank = np.any(old_contrast < config.blank_contrast_ratio * new_contrast)
    is_faded = np.any(old_contrast < config.faded_contrast_ratio * new_contrast)
    # Contrast also rises when a subject starts to enter an empty set, which is too early for a reference.
    is_dark = any(
        measure_brightness(old) < config.faded_contrast_ratio * measure_brightness(new)
        for old, new in proxy_pairs
    )
    if is_blank or (is_faded and (has_subjects or is_dark)):
        logger.info("The reference frame is replaced: it is faded or blank.")
        return (yield from build_reference(pipeline, proxies, settings))

    is_search_due = (
        tracker.lost_tracking or tracker.frame_index % pipeline.config.keyframe.check_interval == 0
    )
    is_check_due = tracker.solved_keyframe if has_subjects else is_search_due
    if not is_check_due or not _can_have_layers(pipeline, settings):
        return None
    extract = pipeline.features.extract_image
    novelty = max(
        0.0 if old is new else _measure_novelty(extract(old), extract(new), config)
        for old, new in proxy_pairs
    )
    # A new reference makes the morph jump. That must gain a subject layer, or come with new content anyway.
    is_new_shot = novelty > config.max_missing_fraction and (has_subjects or tracker.lost_tracking)
    may_gain_subjects = not has_subjects and (is_faded or novelty >= config.min_novelty)
    if not (is_new_shot or may_gain_subjects):
        return None
    candidate = yield from build_reference(pipeline, proxies, replace(settings, even_pace=False))
    if not is_new_shot and not count_subjects(candidate.solution.layers):
        return None
    logger.info("The reference frame is replaced: it lacks %.0f%% of the content.", 100 * novelty)
    return candidate._replace(
        solution=replace(candidate.solution, time_remap=reference.solution.time_remap),
        frame=candidate.frame._replace(settings=settings),
    )


def inherit_shot_settings(settings: Settings, first: Settings) -> Settings:
    """Return one frame's `settings`, with those that hold for a whole shot taken from its `first` frame's."""
    return replace(
        settings,
        layers=first.layers,
        mix=first.mix,
        even_pace=first.even_pace,
        separate_style=first.separate_style,
    )


def _measure_novelty(reference: ImageFeatures, frame: ImageFeatures, config: ReferenceConfig) -> float:
    return measure_novelty(frame.get_patch_features(), reference.descriptors, config)


def _find_faded(proxies: list[Proxy], config: ReferenceConfig) -> Array:
    """Return 1 for each frame of one clip that has far less contrast than its typical frame, and else 0."""
    contrasts = np.array(list(map(measure_contrast, proxies)))
    # The median rather than the maximum, which may be a slate's.
    typical = np.median(contrasts[contrasts >= config.blank_contrast_ratio * contrasts.max()])
    return (contrasts < config.faded_contrast_ratio * typical).astype(np.float32)


def _can_have_layers(pipeline: Pipeline, settings: Settings) -> bool:
    return pipeline.has_sam and settings.layers != 1
