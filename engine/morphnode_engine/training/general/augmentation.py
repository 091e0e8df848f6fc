"""Augmenting pairs with new framing, colors, textures and backgrounds, while their alpha stays known."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from morphnode.model.sessions import to_nhwc
from morphnode.solve.features.subject import MIN_KEY_TOLERANCE, SubjectCues
from morphnode_engine.networks.blocks import downsample_to, gaussian_blur
from morphnode_engine.networks.images import composite_over_white, warp_images
from morphnode_engine.training.general.random_tensors import (
    make_centered_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_noise,
    sample_uniform,
)


@dataclass(frozen=True)
class SceneBatch:
    """N pairs as two layers, each a pair batch (2N, 4, S, S), with per-pair flags."""

    subjects: Tensor
    backgrounds: Tensor
    has_silhouette: Tensor
    """Whether both subjects' alpha is a silhouette. A photograph's alpha covers its whole frame."""
    has_same_background: Tensor

    def composite_layers(self) -> Tensor:
        return composite_over(self.subjects, self.backgrounds)

    def append_photographs(self, photographs: Tensor) -> "SceneBatch":
        """Return these scenes, followed by the pair batch `photographs` as subjects with no background."""
        flags = self.has_silhouette.new_zeros(len(photographs) // 2, 1, 1, 1)
        return SceneBatch(
            concatenate_pairs(self.subjects, photographs),
            concatenate_pairs(self.backgrounds, torch.zeros_like(photographs)),
            torch.cat([self.has_silhouette, flags]),
            torch.cat([self.has_same_background, ~flags]),
        )


def concatenate_pairs(first: Tensor, second: Tensor) -> Tensor:
    """Join two pair batches into one."""
    return torch.cat([first.unflatten(0, (2, -1)), second.unflatten(0, (2, -1))], dim=1).flatten(0, 1)


def composite_over(foreground: Tensor, background: Tensor) -> Tensor:
    return foreground + (1 - foreground[:, 3:]) * background


def repeat_for_pair(values: Tensor) -> Tensor:
    """Expand N items to a pair batch in which A and B are equal."""
    return torch.cat([values, values])


def extract_subjects(images: Tensor) -> tuple[Tensor, Tensor]:
    """Key out each image's backdrop as a solve does. Also return whether each has a silhouette."""
    arrays = to_nhwc(images.cpu().numpy())
    all_cues = [SubjectCues.from_image(image) for image in arrays]
    cutouts = [
        cues.remove_backdrop(image, MIN_KEY_TOLERANCE) for cues, image in zip(all_cues, arrays, strict=True)
    ]
    has_silhouette = torch.tensor([cues.outline is not None for cues in all_cues], device=images.device)
    subjects = torch.from_numpy(np.stack(cutouts)).permute(0, 3, 1, 2).to(images)
    return subjects, has_silhouette[:, None, None, None]


def augment_geometry(pairs: Tensor, field: Tensor, has_silhouette: Tensor) -> tuple[Tensor, Tensor]:
    """Flip, scale and shift each pair together with its halfway `field`. A photograph is never reduced."""
    zoom = torch.where(has_silhouette, sample_log_uniform(field, 0.9, 1.3), sample_uniform(field, 0.7, 1.0))
    is_anisotropic = has_silhouette & sample_bernoulli(field, 0.4)
    scale = zoom * torch.where(is_anisotropic, sample_uniform(field, 1.0, 1.7, channels=2), 1.0)
    shift = sample_uniform(field, -0.5, 0.5, channels=2) * (scale - 1).abs()
    scale = scale * torch.where(sample_uniform(field, channels=2) < 0.3, -1, 1)
    # An independent elastic distortion of each image gives new shapes, and a slightly wrong coarse field.
    distortion = sample_noise(pairs, 2, 5) * sample_uniform(pairs, 0, 0.015)
    image_offsets = repeat_for_pair(make_centered_grid(pairs) * (scale - 1) + shift) + distortion
    field_offsets = make_centered_grid(field) * (scale - 1) + shift
    return warp_images(pairs, image_offsets), warp_images(field, field_offsets) / scale


def augment_appearance(subjects: Tensor, has_silhouette: Tensor, probability: float) -> SceneBatch:
    """With `probability`, give a pair new colors, textures and backgrounds. Other pairs are unchanged."""
    is_augmented = sample_bernoulli(has_silhouette, probability)
    texture = _sample_texture(subjects)
    subjects = torch.where(repeat_for_pair(is_augmented), _jitter_color(subjects, texture), subjects)

    # Up to 0.25 the background is transparent, up to 0.6 one flat color, and up to 0.92 each side has its
    # own texture. Above that, each side is independently textured or transparent.
    selector = repeat_for_pair(sample_uniform(has_silhouette))
    is_white = repeat_for_pair(sample_bernoulli(has_silhouette, 0.7))
    flat_color = torch.where(is_white, 1.0, repeat_for_pair(sample_uniform(has_silhouette, channels=3)))
    base_color = sample_uniform(subjects, channels=3).expand_as(texture)
    textured = torch.lerp(base_color, texture.roll(1, 0), sample_uniform(subjects))
    textured = (textured + 0.08 * sample_noise(subjects, 3, 4) * sample_uniform(subjects)).clamp(0, 1)
    color = torch.where(selector < 0.6, flat_color, textured)
    is_opaque = torch.where(selector < 0.92, selector > 0.25, sample_bernoulli(subjects, 0.5))
    alpha = is_opaque.float().expand_as(color[:, :1])
    backgrounds = torch.cat([color * alpha, alpha], dim=1) * repeat_for_pair(is_augmented)
    has_same_background = (selector[: len(has_silhouette)] < 0.6) | ~is_augmented
    return SceneBatch(subjects, backgrounds, has_silhouette, has_same_background)


def erase_random_regions(subjects: Tensor, has_silhouette: Tensor) -> Tensor:
    """Cut holes and notches in some cut-outs, since a good warp leaves few unmatched parts to learn from."""
    holes = (20 * (sample_noise(subjects, 1, 6) - sample_uniform(subjects, 0.6, 1.4))).clamp(0, 1)
    return subjects * (1 - holes * repeat_for_pair(has_silhouette) * sample_bernoulli(subjects, 0.25))


def warp_to_halfway(pairs: Tensor, field: Tensor) -> Tensor:
    """Warp a pair batch onto the halfway grid of `field` (N, 2, s, s), giving (2N, C, s, s)."""
    return warp_images(downsample_to(pairs, field.shape[-1]), torch.cat([-field, field]))


def _jitter_color(images: Tensor, texture: Tensor) -> Tensor:
    """Randomize hue, saturation, gamma, gain and shading, and add the high frequencies of `texture`."""
    alpha = images[:, 3:]
    color = images[:, :3] / alpha.clamp_min(1e-2)
    color = torch.where(sample_bernoulli(color, 0.3), color.roll(1, 1), color)
    color = torch.lerp(color.mean(1, keepdim=True).expand_as(color), color, sample_uniform(color, 0.1, 1.2))
    color = color.clamp(1e-3, 1) ** sample_log_uniform(color, 0.6, 1.8)
    color = color * sample_uniform(color, 0.85, 1.15, channels=3)
    color = color * torch.where(sample_bernoulli(color, 0.3), sample_uniform(color, 0.2, 1.0), 1.0)
    color = color * (1 + 0.15 * sample_uniform(color) * sample_noise(color, 1, 6))
    grain = texture - gaussian_blur(texture, 3)
    color = color + grain * sample_uniform(color, 0, 1.2) * sample_bernoulli(color, 0.6)
    return torch.cat([color.clamp(0, 1) * alpha, alpha], dim=1)


def _sample_texture(images: Tensor) -> Tensor:
    """Return enlarged RGB crops of the batch's other images, with noise to imitate fur, grass and grain."""
    sources = images.flip(0).transpose(2, 3).roll(1, 0)
    zoom_offsets = make_centered_grid(sources) * sample_uniform(sources, -0.6, 0)
    crops = warp_images(sources, zoom_offsets + sample_uniform(sources, -0.1, 0.1, channels=2))
    noise = sum(
        sample_noise(sources, 1, sources.shape[-1] // spacing) * sample_log_uniform(sources, 3e-3, 0.08)
        for spacing in (2, 8)
    )
    flattened = composite_over_white(crops) - (1 - crops[:, 3:]) * sample_uniform(sources, channels=3)
    return (flattened + noise).clamp(0, 1)
