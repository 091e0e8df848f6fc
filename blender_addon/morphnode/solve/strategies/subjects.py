"""The general case: each image's subject, found by cosegmentation, over its background."""

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import MattePair
from ..segmentation.instances import assign_instances, find_instances
from .base import Decision, accept_pair, reject_pair
from .subject_layers import SubjectStrategy


class SubjectsStrategy(SubjectStrategy):
    name = StrategyName.SUBJECTS

    def check_applicability(self, pair: PairAnalysis) -> Decision:
        cosegmentation = pair.cosegment_images()
        if cosegmentation is None:
            return reject_pair("An image has no salient region to segment.")
        if pair.settings.layers == 2:
            return accept_pair("A subject layer was requested.")
        config = pair.config.mask
        for name, matte, quality, known in zip("AB", *cosegmentation, pair.find_known_mattes(), strict=True):
            if quality < config.min_quality:
                return reject_pair(
                    f"{name}'s mask has a quality of {quality:.2f} (minimum {config.min_quality})."
                )
            if not known and (area := matte.alpha.mean()) > config.max_area:
                return reject_pair(f"{name}'s mask covers {area:.0%} of the image.")
        return accept_pair("Both images have a subject.")

    def find_subjects(self, pair: PairAnalysis) -> list[MattePair]:
        cosegmentation = pair.cosegment_images()
        assert cosegmentation
        config = pair.config.instances
        subjects_a, subjects_b = pair.find_subjects()
        min_count, max_count = sorted((len(subjects_a), len(subjects_b)))
        # An unpaired subject dissolves in the background, unless a mask or a key states what the subject is.
        may_drop = min_count and not any(pair.find_known_mattes())
        # If only one image's group could be split, both stay whole.
        may_drop = (
            may_drop and len({len(find_instances(matte, config)) for matte in cosegmentation.mattes}) > 1
        )
        if (min_count == max_count or may_drop) and 1 < max_count <= config.max_count:
            return assign_instances(pair.images, subjects_a, subjects_b, config)
        return [cosegmentation.mattes]
