"""Fitting the foreground prior to cached backbone outputs, on the CPU."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.training.recipe import minimize_loss

STEP_COUNT = 800
BATCH_SIZE = 8
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
FINE_TUNING_STEP_COUNT = 100
FINE_TUNING_LEARNING_RATE = 1e-3


class Samples(NamedTuple):
    """descriptors (N, P * P, C) and saliency (N, P * P) are the backbone's. masks: (N, P, P), from 0 to 1."""

    descriptors: Tensor
    saliency: Tensor
    masks: Tensor


@torch.no_grad()
def predict_masks(prior: ForegroundPrior, samples: Samples) -> Tensor:
    """Return the (N, P, P) probabilities of `prior` for `samples`."""
    return prior.predict_logits(samples.descriptors.float(), _compute_cues(prior, samples)).sigmoid()


def fit_prior(samples: Samples, step_count: int = STEP_COUNT) -> ForegroundPrior:
    """Return a new head that is fitted to `samples`, in evaluation mode."""
    torch.manual_seed(0)
    prior = ForegroundPrior()
    sample_batch = _make_batch_sampler(prior, samples, BATCH_SIZE)
    optimizer = torch.optim.AdamW(prior.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    _run_one_cycle(optimizer, step_count, lambda: _compute_mask_loss(*sample_batch()))
    return prior.eval()


def fine_tune_prior(initial: ForegroundPrior, samples: Samples, anchors: Samples) -> ForegroundPrior:
    """Return a copy of `initial` that is fitted to `samples`, and keeps its outputs on `anchors`.

    The masks of `anchors` are not read. The result is the mean of the initial and the fitted weights, which
    keeps most of the gain on photographs and removes most of the loss on other kinds of subject.
    """
    prior = copy.deepcopy(initial).eval().requires_grad_(True)  # dropout would move the outputs on `anchors`
    anchors = anchors._replace(masks=predict_masks(prior, anchors))
    sample_batch = _make_batch_sampler(prior, samples, BATCH_SIZE // 2)
    sample_anchors = _make_batch_sampler(prior, anchors, BATCH_SIZE // 4)
    _run_one_cycle(
        torch.optim.Adam(prior.parameters(), FINE_TUNING_LEARNING_RATE),
        FINE_TUNING_STEP_COUNT,
        lambda: _compute_mask_loss(*sample_batch()) + F.binary_cross_entropy_with_logits(*sample_anchors()),
    )
    initial_weights = initial.state_dict()
    prior.load_state_dict({name: (x + initial_weights[name]) / 2 for name, x in prior.state_dict().items()})
    return prior


def _compute_cues(prior: ForegroundPrior, samples: Samples) -> Tensor:
    inputs = zip(samples.descriptors.split(1), samples.saliency.split(1), strict=True)
    return torch.cat([prior.compute_cues(descriptors.float(), saliency) for descriptors, saliency in inputs])


def _make_batch_sampler(
    prior: ForegroundPrior, samples: Samples, batch_size: int
) -> Callable[[], tuple[Tensor, Tensor]]:
    """Return a function that gives the logits of `prior` and the masks for a random batch of `samples`."""
    cues = _compute_cues(prior, samples)

    def sample_batch() -> tuple[Tensor, Tensor]:
        indices = torch.randint(len(cues), (batch_size,))
        logits = prior.predict_logits(samples.descriptors[indices].float(), cues[indices])
        return logits, samples.masks[indices]

    return sample_batch


def _compute_mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the cross-entropy plus a soft IoU loss."""
    intersection = (logits.sigmoid() * masks).sum((1, 2))
    iou = intersection / ((logits.sigmoid() + masks).sum((1, 2)) - intersection)
    return F.binary_cross_entropy_with_logits(logits, masks) + 0.5 * (1 - iou).mean()


def _run_one_cycle(
    optimizer: torch.optim.Optimizer, step_count: int, compute_loss: Callable[[], Tensor]
) -> None:
    """Minimize `compute_loss` under a schedule that peaks at the optimizer's learning rate."""
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, optimizer.defaults["lr"], total_steps=step_count
    )
    for _ in range(step_count):
        minimize_loss(optimizer, compute_loss())
        schedule.step()
