"""Choosing the subject that a chain's images have in common, and following it through them."""

from collections import deque
from collections.abc import Mapping
from statistics import median_high
from typing import NamedTuple

import numpy as np

from ...core.steps import Steps
from ..config.segmentation import InstanceConfig
from ..sample_indices import SAMPLE_COUNT
from .exposure import ColorOffset, measure_color_offset
from .images import ChainImage, Pose
from .registration import register_template
from .subjects import PROMINENCE_EXPONENT, propose_subjects
from .template import Appearance, Template, create_template, sample_appearance

# An instance that scores under this fraction of the recent images' median may be another individual.
MIN_RELATIVE_SCORE = 0.85


class Observation(NamedTuple):
    """The subject in one image.

    `color_offset` is relative to the reference's color. `is_doubtful` if it may be another individual.
    """

    pose: Pose
    color_offset: ColorOffset
    is_doubtful: bool = False


class Reference(NamedTuple):
    """The subject's `template`, which was cut from image `image_index` at `pose`.

    `sample_scores` are its `Registration.score` in the other samples that show it.
    """

    image_index: int
    pose: Pose
    template: Template
    sample_scores: list[float]


def select_reference(samples: Mapping[int, ChainImage], config: InstanceConfig) -> Steps[Reference]:
    """Return the subject of one of `samples`, by image index, that the others show best and largest."""
    indices = list(samples)
    proposing_indices = {indices[0], indices[len(indices) // 2], indices[-1]}
    scored_references = []
    for position, (index, image) in enumerate(samples.items()):
        for subject in propose_subjects(image, config) if index in proposing_indices else ():
            template = create_template(image, subject)
            coarse_template = template.omit_finest_detail()
            score, sample_scores = 1e-6, []
            for other in (other for other in samples.values() if other is not image):
                yield position / len(samples)
                if registration := register_template(coarse_template, other, config.max_count):
                    radius = abs(registration.pose.axis) / other.patch_size
                    relative_size = radius / (abs(subject.pose.axis) / image.patch_size)
                    # The geometric mean of both sizes does not depend on which image is the reference.
                    prominence = subject.prominence * np.sqrt(relative_size)
                    score += registration.score * prominence**PROMINENCE_EXPONENT
                    sample_scores.append(registration.score)
            scored_references.append((score, Reference(index, subject.pose, template, sample_scores)))
    return max(scored_references, key=lambda scored: scored[0])[1]


class SubjectTracker:
    """Follows `reference` through consecutive images, in one direction from its own."""

    def __init__(self, reference: Reference, config: InstanceConfig) -> None:
        self._config = config
        self._reference = reference.template.appearance
        self._template = reference.template
        self._recent_appearances = deque([self._reference] * SAMPLE_COUNT, SAMPLE_COUNT)
        # Low scores enter too, so that a lasting change, such as a haircut, is accepted after a few images.
        self._recent_scores = deque(reference.sample_scores, SAMPLE_COUNT)

    def observe_image(self, image: ChainImage) -> Observation | None:
        """Return None if `image` shows nothing like the subject. Only the subject updates the template."""
        registration = register_template(self._template, image, self._config.max_count)
        if registration is None:
            return None
        appearance = sample_appearance(image, registration.pose)
        offset = measure_color_offset(self._template, appearance)
        min_score = MIN_RELATIVE_SCORE * median_high(self._recent_scores or [0.0])
        self._recent_scores.append(registration.score)
        if registration.score < min_score:
            return Observation(registration.pose, offset, is_doubtful=True)
        self._recent_appearances.append(appearance.remove_color_offset(offset.stops))
        # Recent images follow a subject that grows or ages, and the reference keeps them from drifting.
        self._template = self._template._replace(
            appearance=Appearance.from_mean([self._reference, *self._recent_appearances])
        )
        return Observation(registration.pose, offset)
