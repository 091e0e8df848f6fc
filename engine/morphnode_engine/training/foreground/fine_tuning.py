"""Fine-tuning the foreground prior on a run's own images, and the check that decides whether it is kept."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from morphnode.core.morphology import compute_iou
from morphnode.core.sampling import Array
from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.training.foreground.composites import generate_anchor_images
from morphnode_engine.training.foreground.fit import Samples, fine_tune_prior, predict_masks
from morphnode_engine.training.foreground.labels import (
    ImageLabeller,
    select_labellable_indices,
    stack_samples,
)
from morphnode_engine.training.recipe import TrainingContext

CHECK_IMAGE_COUNT = 8
MIN_TRAIN_IMAGE_COUNT = 8
MIN_IMAGE_COUNT = MIN_TRAIN_IMAGE_COUNT + CHECK_IMAGE_COUNT
MIN_SAMPLE_COUNT = 5  # of labelled samples, for the fit and for the check
ANCHOR_COUNT = 14
CHECK_ANCHOR_COUNT = 7
MIN_GAIN = 2  # in standard errors
MIN_ANCHOR_IOU = 0.95


class PriorCheck(NamedTuple):
    """The IoU of each held-out sample: with its label before and after, and between both on the anchors."""

    initial_ious: Array
    tuned_ious: Array
    anchor_ious: Array

    @property
    def rejection_reason(self) -> str | None:
        gains = self.tuned_ious - self.initial_ious
        if not gains.mean() > MIN_GAIN * gains.std(ddof=1) / np.sqrt(len(gains)):
            return "it was not clearly better"
        if self.anchor_ious.mean() < MIN_ANCHOR_IOU:
            return "it changed too much on other kinds of subject"
        return None

    def describe_result(self) -> str:
        reason = self.rejection_reason
        outcome = f"keeps its initial weights, since {reason}" if reason else "is fine-tuned"
        return (
            f"The foreground prior {outcome}: its IoU on {len(self.tuned_ious)} held-out samples"
            f" went from {self.initial_ious.mean():.3f} to {self.tuned_ious.mean():.3f}."
        )


def check_prior(
    initial: ForegroundPrior, tuned: ForegroundPrior, samples: Samples, anchors: Samples
) -> PriorCheck:
    """Compare both priors on `samples` and `anchors`, on neither of which `tuned` was trained."""

    def compute_ious(prior: ForegroundPrior, inputs: Samples, expected: Tensor) -> Array:
        return np.array(list(map(compute_iou, predict_masks(prior, inputs).numpy(), expected.numpy())))

    return PriorCheck(
        compute_ious(initial, samples, samples.masks),
        compute_ious(tuned, samples, samples.masks),
        compute_ious(tuned, anchors, predict_masks(initial, anchors)),
    )


def fine_tune_on_dataset(
    initial: ForegroundPrior, context: TrainingContext, max_images: int, seed: int
) -> ForegroundPrior:
    """Return a prior that is fine-tuned on up to `max_images` images, or `initial` if that fails the check.

    `initial` is on the CPU and in evaluation mode. The check has CHECK_IMAGE_COUNT further images: the
    run's held-out ones, and training images that the fit leaves out if those are too few.
    """
    dataset = context.dataset
    rng = np.random.default_rng(seed)
    check_indices = select_labellable_indices(dataset, dataset.held_out_indices, CHECK_IMAGE_COUNT)
    missing_count = CHECK_IMAGE_COUNT - len(check_indices)
    shuffled = rng.permutation(dataset.train_indices).tolist()
    indices = rng.permutation(
        select_labellable_indices(dataset, shuffled, max_images + missing_count)
    ).tolist()
    if len(indices) + len(check_indices) < MIN_IMAGE_COUNT:
        context.report_message(
            f"The foreground prior keeps its initial weights: it needs {MIN_IMAGE_COUNT} photographs"
            " or solid cut-outs."
        )
        return initial
    check_indices += indices[:missing_count]
    train_indices = indices[missing_count:]

    context.report_message(f"Fine-tuning the foreground prior on {len(train_indices)} images")
    labeller = ImageLabeller("auto" if context.hardware.device.type == "cuda" else "cpu")
    check_images = labeller.label_dataset_images(dataset, check_indices, seed + 1)
    can_check = len(check_images) >= MIN_SAMPLE_COUNT
    train_images = labeller.label_dataset_images(dataset, train_indices, seed) if can_check else []
    if len(train_images) < MIN_SAMPLE_COUNT:
        context.report_message(
            "The foreground prior keeps its initial weights: too few photographs have a reliable matte."
        )
        return initial
    anchors = list(map(labeller.encode_composite, generate_anchor_images(ANCHOR_COUNT + CHECK_ANCHOR_COUNT)))
    torch.manual_seed(seed)
    tuned = fine_tune_prior(initial, stack_samples(train_images), stack_samples(anchors[:ANCHOR_COUNT]))
    check = check_prior(initial, tuned, stack_samples(check_images), stack_samples(anchors[ANCHOR_COUNT:]))
    context.report_message(check.describe_result())
    return initial if check.rejection_reason else tuned
