"""The generator's view of DINOv2's features: the probability that each pixel is skin."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode.solve.features.image_features import CELLS_PER_PATCH
from morphnode_engine.networks.backbone import FEATURE_CHANNELS
from morphnode_engine.networks.blocks import gaussian_blur, make_conv_relu
from morphnode_engine.networks.images import composite_over_gray

COLOR_SIGMA = 20.0  # in pixels: from a face to its chest
# Training shows no real animal, and the classifier takes one for a person. So skin must be near a patch that
# resembles the mean human face: by a cosine of 0.5 to 0.75 for people, and of up to 0.35 for animals.
HUMAN_SIMILARITY_RANGE = (0.4, 0.5)
HUMAN_RADIUS = 14  # in patches
# In pixels. DINOv2 stores global data in single patches of flat regions, which would be holes in a chest.
HOLE_RADIUS = 4


class SkinSegmenter(nn.Module):
    """The features find the face, and that face's own color, of any tone, finds the rest of its skin."""

    def __init__(self) -> None:
        super().__init__()
        self.classify = nn.Sequential(make_conv_relu(FEATURE_CHANNELS, 48, 1), nn.Conv2d(48, 5, 1))
        self.refine = nn.Sequential(
            make_conv_relu(10, 24, 1), make_conv_relu(24, 8, 1), nn.Conv2d(8, 1, 3, padding=1)
        )
        self.mean_face = nn.Parameter(0.01 * torch.randn(1, FEATURE_CHANNELS, 1, 1))

    def forward(self, images: Tensor, features: Tensor) -> Tensor:
        """Map images (N, 4, 4P, 4P) and unit-length features (N, C, P, P) to (N, 1, 4P, 4P), from 0 to 1."""
        skin_logit, _, similarity = self.compute_scores(images, features)
        low, high = HUMAN_SIMILARITY_RANGE
        is_human = ((similarity - low) / (high - low)).clamp(0, 1)
        closed_logit = -_dilate_map(-_dilate_map(skin_logit, HOLE_RADIUS), HOLE_RADIUS)
        return closed_logit.sigmoid() * _upsample_to_cells(_dilate_map(is_human, HUMAN_RADIUS))

    def compute_scores(self, images: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits (N, 1, 4P, 4P) of skin and of a face, and cosines (N, 1, P, P) to a face."""
        tokens = _upsample_to_cells(self.classify(features * FEATURE_CHANNELS**0.5).float())
        face_logit = tokens[:, :1]
        face = face_logit.detach().sigmoid() ** 4
        red, green, blue = (composite_over_gray(images) + 0.03).log().chunk(3, dim=1)
        color = torch.cat([(red + green + blue) / 3, red - blue, red + blue - 2 * green], dim=1)
        face_density = gaussian_blur(face, COLOR_SIGMA) + 1e-4
        face_color = gaussian_blur(color * face, COLOR_SIGMA) / face_density
        # Pale skin differs from white cloth by little, so chroma is measured relative to the face's.
        brightness, chroma = (color - face_color).split([1, 2], dim=1)
        face_redness = face_color[:, 1:2]
        relative_chroma = (2 * chroma / (face_redness.abs() + 0.08)).clamp(-4, 4)
        inputs = [tokens.tanh(), brightness, relative_chroma, face_redness, face_density.log() / 4 + 1]
        x = torch.cat(inputs, dim=1).contiguous(memory_format=torch.channels_last)
        return 3 * self.refine(x).float(), face_logit, F.conv2d(features, F.normalize(self.mean_face)).float()


def _dilate_map(x: Tensor, radius: int) -> Tensor:
    return F.max_pool2d(x, 2 * radius + 1, 1, radius)


def _upsample_to_cells(patches: Tensor) -> Tensor:
    return F.interpolate(patches, scale_factor=float(CELLS_PER_PATCH), mode="bilinear")
