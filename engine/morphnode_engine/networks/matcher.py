"""The general STN's stage for photographs: learned dense descriptors, aligned by Gauss-Newton steps.

The descriptors combine DINOv2's patch features, which say what a region is, with the pixels, which say where
its edges are. The steps have almost no parameters, so they apply to subjects that training never saw.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode.solve.features.image_features import CELLS_PER_PATCH
from morphnode_engine.networks.backbone import FEATURE_CHANNELS
from morphnode_engine.networks.blocks import (
    ResidualBlock,
    compute_gradients,
    gaussian_blur,
    make_conv_relu,
    upsample_2x,
)
from morphnode_engine.networks.images import composite_over_gray, warp_images

# Each step's pyramid level, and its window's standard deviation in patches. Level 1 is half the field's size.
STEPS = ((1, 1.2), (1, 0.6), (0, 0.35))
# A wider window with a small weight fills in where the descriptors are flat.
WIDE_WINDOW_SCALE = 3


class DescriptorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Conv2d(FEATURE_CHANNELS, 128, 1)
        self.context = nn.Sequential(make_conv_relu(128, 64, 3), nn.Conv2d(64, 128, 1))
        self.narrow = nn.Conv2d(128, 48, 1)
        self.stem = make_conv_relu(4, 16, 4, stride=2)
        self.down = nn.Sequential(make_conv_relu(16, 24, 4, stride=2), nn.Conv2d(24, 48, 1))
        self.mix = ResidualBlock(48)
        self.coarse = nn.Conv2d(48, 24, 1)
        self.shortcut = nn.Conv2d(128, 24, 1)
        self.up = nn.Conv2d(48, 16, 1)
        self.fine = nn.Sequential(nn.ReLU(), make_conv_relu(16, 16, 3), nn.Conv2d(16, 12, 1))
        self.fine_shortcut = nn.Conv2d(48, 12, 1)

    def forward(self, images: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map images (N, 4, 8P, 8P) and unit-length features (N, C, P, P) to descriptors at 4P and at 2P."""
        rgb = composite_over_gray(images)
        gray = rgb.mean(1, keepdim=True)
        # Contrast normalization gives dark and light skin edges of equal strength.
        detail = gray - gaussian_blur(gray, 4)
        detail = detail * (gaussian_blur(detail.square(), 8) + 2e-4).rsqrt()
        pixels = self.stem(torch.cat([2 * rgb - 1, detail], 1).contiguous(memory_format=torch.channels_last))

        projected = self.project(features * FEATURE_CHANNELS**0.5)
        tokens = F.relu(projected)
        tokens = tokens + self.context(tokens)
        x = self.mix(upsample_2x(self.narrow(tokens)) + self.down(pixels))
        coarse = self.coarse(x) + upsample_2x(self.shortcut(projected))
        fine = self.fine(pixels + upsample_2x(self.up(x))) + upsample_2x(self.fine_shortcut(x))
        return fine.float(), coarse.float()


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.describe = DescriptorNetwork()
        self.log_damping = nn.Parameter(torch.full((len(STEPS),), -5.0))
        self.log_wide_weight = nn.Parameter(torch.full((len(STEPS),), -1.5))
        # It sees only how well the steps converged, and never what the images show.
        self.confidence = nn.Sequential(
            make_conv_relu(3 * len(STEPS) + 1, 16, 3), make_conv_relu(16, 16, 1), nn.Conv2d(16, 1, 1)
        )

    def forward(
        self, images: Tensor, visibility: Tensor, features: Tensor, field: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Refine a halfway `field` (N, 2, 4P, 4P), in canvas units. Also return its confidence, from 0 to 1.

        The other inputs are pair batches: `images` (2N, 4, 8P, 8P), `visibility` (2N, 1, 4P, 4P), which is 0
        outside an image's frame, and `features` (2N, C, P, P). Swapping A and B negates the field exactly.
        """
        fields, logit = self.run_steps(images, visibility, features, field)
        return fields[-1], logit.sigmoid() * compute_shared_visibility(visibility, fields[-1])

    def run_steps(
        self, images: Tensor, visibility: Tensor, features: Tensor, field: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """Return the field after each of `STEPS`, and the confidence's logit (N, 1, 4P, 4P)."""
        pyramid = self.describe(images, features)
        fields = []
        statistics = []
        with torch.autocast(field.device.type, enabled=False):
            for index, (level, _) in enumerate(STEPS):
                field = field.detach()
                level_field = F.avg_pool2d(field, 2) if level else field
                update, step_statistics = self._solve_step(index, pyramid[level], visibility, level_field)
                field = field + (upsample_2x(update) if level else update)
                fields.append(field)
                statistics.append(step_statistics if level else F.avg_pool2d(step_statistics, 2))
            patch_field = F.avg_pool2d(field.detach(), CELLS_PER_PATCH)
            a, b = F.normalize(warp_images(features, torch.cat([-patch_field, patch_field]))).chunk(2)
            similarity = upsample_2x(4 * (a * b).sum(1, keepdim=True) - 2)
            logit = self.confidence(torch.cat([*statistics, similarity], dim=1).detach())
        return fields, upsample_2x(logit)

    def _solve_step(
        self, index: int, descriptors: Tensor, visibility: Tensor, field: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return one damped step (N, 2, s, s) in canvas units, and three channels on its reliability."""
        level, window = STEPS[index]
        cells_per_patch = CELLS_PER_PATCH >> level
        a, b = warp_images(descriptors, torch.cat([-field, field])).chunk(2)
        residual = a - b
        dx, dy = compute_gradients(a + b)
        products = (dx * dx, dx * dy, dy * dy, dx * residual, dy * residual, residual * residual)
        *terms, error = (product.mean(1, keepdim=True) for product in products)
        weight = compute_shared_visibility(visibility, field) / (1 + error)  # a Cauchy loss
        system = torch.cat(terms, dim=1) * weight
        sigma = window * cells_per_patch
        wide_system = self.log_wide_weight[index].exp() * gaussian_blur(system, WIDE_WINDOW_SCALE * sigma)
        xx, xy, yy, x_target, y_target = (gaussian_blur(system, sigma) + wide_system).chunk(5, dim=1)
        damping = self.log_damping[index].exp()
        xx, yy = xx + damping, yy + damping
        determinant = xx * yy - xy * xy
        step = torch.cat([yy * x_target - xy * y_target, xx * y_target - xy * x_target], dim=1) / determinant
        information = determinant / (xx + yy)
        step_energy = step.square().sum(1, keepdim=True)
        statistics = (torch.cat([error, information, step_energy], dim=1) + 1e-3).log() / 2 + 1
        return step / field.shape[-1], statistics


def compute_shared_visibility(visibility: Tensor, field: Tensor) -> Tensor:
    """Return (N, 1, s, s): 1 where `field` (N, 2, s, s) samples both of a pair batch inside their frames."""
    offsets = torch.cat([-field, field])
    size = field.shape[-1]
    axis = (torch.arange(size, device=field.device) + 0.5) / size - 0.5
    distance = torch.maximum((axis + offsets[:, :1]).abs(), (axis[:, None] + offsets[:, 1:]).abs())
    a, b = (warp_images(visibility, offsets) * ((0.5 - distance) * size + 0.5).clamp(0, 1)).chunk(2)
    return a * b
