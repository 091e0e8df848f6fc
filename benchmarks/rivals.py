"""Baseline morphing methods, each with `Morph`'s `frame`, `warped` and `track`.

Images are (H, W, 4), scene-linear and premultiplied, and of one size.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from flow_morph import Flow
from torch import Tensor

from morphnode import Morph
from morphnode.core.color import to_display
from morphnode.core.sampling import Array, resize_image, sample_bilinear
from morphnode.frame.solution import Solution
from morphnode.model.sessions import to_nchw
from morphnode_engine.evaluation.methods import make_dissolve
from morphnode_engine.evaluation.metrics import MorphLike
from morphnode_engine.networks.images import warp_images

HALFWAY_LEVELS = (8, 16, 32, 64, 128)
HALFWAY_STEPS = 60
HALFWAY_SMOOTHNESS = 2.0


def to_luminance(image: Array) -> Array:
    """Return the (H, W) display luminance over white, from 0 to 1."""
    display_image = to_display(image)
    return np.asarray(cv2.cvtColor(display_image[..., :3] + 1 - display_image[..., 3:], cv2.COLOR_RGB2GRAY))


class OpticalFlow:
    """OpenCV's DIS flow in both directions, combined into backward maps for each time."""

    def __init__(self, a: Array, b: Array) -> None:
        self._a, self._b = a, b
        self._flow = Flow(*(np.rint(255 * to_luminance(image)).astype(np.uint8) for image in (a, b)))

    def warped(self, time: float) -> tuple[Array, Array]:
        a, b = self._flow.warp_pair(self._a, self._b, time, cv2.INTER_LINEAR)
        return a, b

    def frame(self, time: float) -> Array:
        a, b = self.warped(time)
        return (1 - time) * a + time * b

    def track(self, points: Array, time: float) -> Array:
        return points + time * sample_bilinear(
            self._flow.forward, points / np.array(self._a.shape[1::-1], np.float32)
        )


def solve_halfway_morph(a: Array, b: Array) -> Morph:
    """After Liao et al. (2014), with no guides and with straight paths.

    One field on the halfway image is optimized for this pair, coarse to fine, for the structural
    similarity of the two warped images under a thin-plate penalty.
    """
    field = torch.zeros(1, 2, 2, 2)
    for size in HALFWAY_LEVELS:
        small_a, small_b = (
            torch.from_numpy(to_nchw(resize_image(to_luminance(p)[..., None], size))) for p in (a, b)
        )
        field = F.interpolate(field.detach(), size=size, mode="bilinear").requires_grad_()
        optimizer = torch.optim.Adam([field], lr=0.05 / size)
        with torch.enable_grad():
            for _ in range(HALFWAY_STEPS):
                similarity = compute_ssim(warp_images(small_a, -field), warp_images(small_b, field))
                optimizer.zero_grad()
                (HALFWAY_SMOOTHNESS * _compute_bending_energy(field * size) - similarity).backward()
                optimizer.step()
    displacement = 2 * field.detach()[0].permute(1, 2, 0).numpy()
    return Morph(Solution.from_field(np.dstack([-displacement, displacement])), a, b)


def compute_ssim(x: Tensor, y: Tensor) -> Tensor:
    """SSIM's contrast and structure terms in 5x5 windows. Brightness and an edge's sign do not count."""
    moments = F.avg_pool2d(torch.cat([x, y, x * x, y * y, x * y]), 5, 1, 2, count_include_pad=False)
    mean_x, mean_y, xx, yy, xy = moments
    stabilizer = 0.03**2
    return (
        (2 * (xy - mean_x * mean_y).abs() + stabilizer) / (xx - mean_x**2 + yy - mean_y**2 + stabilizer)
    ).mean()


def _compute_bending_energy(field: Tensor) -> Tensor:
    dxx, dyy, dxy = field.diff(2, dim=3), field.diff(2, dim=2), field.diff(dim=2).diff(dim=3)
    return dxx.square().mean() + dyy.square().mean() + 2 * dxy.square().mean()


RIVALS: dict[str, Callable[[Array, Array], MorphLike]] = {
    "dissolve": make_dissolve,
    "optical flow": OpticalFlow,
    "halfway": solve_halfway_morph,
}
