"""The matcher's losses. Errors are in patches."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.blocks import gaussian_blur
from morphnode_engine.networks.matcher import compute_shared_visibility
from morphnode_engine.training.general.augmentation import warp_to_halfway
from morphnode_engine.training.general.view_pairs import Correspondences, ViewPairs
from morphnode_engine.training.general.views import VIEW_GRID_SIZE, Label, ViewKind
from morphnode_engine.training.general.warp_losses import compute_charbonnier_norm

STEP_WEIGHTS = (0.15, 0.25, 0.6)  # deep supervision of the matcher's steps
# A correspondence with this transfer error should have a confidence of one half.
HALF_CONFIDENCE_ERROR = 0.3


def compute_matcher_losses(pairs: ViewPairs, fields: list[Tensor], logit: Tensor) -> dict[str, Tensor]:
    """Return the losses, keyed as in `GeneralWeights`, of the outputs of `Matcher.run_steps`."""
    field = fields[-1]
    background = warp_to_halfway(pairs.get_label(Label.BACKGROUND), field.detach())
    background = background.unflatten(0, (2, -1)).amax(0)
    visibility = compute_shared_visibility(pairs.visibility, field.detach())
    known, estimated = (
        points._replace(weights=points.weights * (1 - points.sample_at_midpoints(background)[..., 0]))
        for points in (pairs.known, pairs.estimated)
    )
    # An estimate counts only where no label is near.
    distances = torch.cdist(estimated.in_a, known.in_a) + (known.weights[:, None] < 0.5)
    is_unlabelled = distances.amin(2) > 1 / VIEW_GRID_SIZE
    estimated = estimated._replace(
        weights=estimated.weights * is_unlabelled * estimated.sample_at_midpoints(visibility)[..., 0]
    )

    halfway_frames = warp_to_halfway(pairs.views.images, field).unflatten(0, (2, -1))
    frame_error = (halfway_frames - F.avg_pool2d(pairs.middle_images, 2)).abs().mean((0, 2))[:, None]
    masks = torch.cat([pairs.get_label(Label.SKIN), pairs.get_label(Label.BACKGROUND)], dim=1)
    masks_a, masks_b = warp_to_halfway(gaussian_blur(masks, 1), field).chunk(2)
    update = (field - pairs.initial_field) * field.shape[-1]
    return {
        "known_points": _compute_transfer_loss(known, fields),
        "estimated_points": _compute_transfer_loss(estimated, fields),
        "middle_frame": (frame_error * visibility * pairs.has_kind(ViewKind.FIRST_FRAME)).mean(),
        "regions": ((masks_a - masks_b).abs() * visibility * pairs.has_kind(ViewKind.PORTRAIT)).mean(),
        "smoothness": torch.stack(
            [compute_charbonnier_norm(update.diff(2, axis), 0.02).mean() for axis in (2, 3)]
        ).sum(),
        "confidence": _compute_confidence_loss(known, field, logit)
        + _compute_confidence_loss(estimated, field, logit)
        + (F.softplus(logit) * background).mean(),
    }


def compute_distillation_loss(field: Tensor, teacher_field: Tensor, teacher_confidence: Tensor) -> Tensor:
    """Penalize departure from a teacher where it is confident, which keeps what labels have taught it."""
    error = compute_charbonnier_norm(2 * VIEW_GRID_SIZE * (field - teacher_field), 0.03)
    return (_apply_robust_loss(error) * teacher_confidence).mean()


def _compute_errors(points: Correspondences, field: Tensor) -> Tensor:
    residuals = VIEW_GRID_SIZE * points.compute_residuals(field)
    return compute_charbonnier_norm(residuals.transpose(1, 2), 0.03)[:, 0]


def _apply_robust_loss(error: Tensor) -> Tensor:
    return torch.log1p(error / HALF_CONFIDENCE_ERROR)


def _compute_transfer_loss(points: Correspondences, fields: list[Tensor]) -> Tensor:
    losses = [
        weight * _apply_robust_loss(_compute_errors(points, field))
        for weight, field in zip(STEP_WEIGHTS, fields, strict=True)
    ]
    return (torch.stack(losses).sum(0) * points.weights).mean()


def _compute_confidence_loss(points: Correspondences, field: Tensor, logit: Tensor) -> Tensor:
    target = 1 / (1 + (_compute_errors(points, field.detach()) / HALF_CONFIDENCE_ERROR) ** 2)
    return F.binary_cross_entropy_with_logits(
        points.sample_at_midpoints(logit)[..., 0], target, points.weights
    )
