"""Frozen DINOv2-small: a feature vector and a saliency for each 14 px patch of an image."""

import math

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode.model.default.hub import DINOV2
from morphnode.solve.features.image_features import PATCH_GRID_SIZE
from morphnode_engine.networks.images import composite_over_gray
from morphnode_engine.networks.pretrained import load_pretrained_tensors
from morphnode_engine.networks.vgg import IMAGENET_MEAN, IMAGENET_STD

FEATURE_CHANNELS = 384
HEAD_COUNT = 6


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor
    resampling: Tensor

    def __init__(self) -> None:
        super().__init__()
        with torch.device("meta"):
            self.vit = timm.models.vision_transformer.vit_small_patch14_dinov2(num_classes=0)
        self.vit.load_state_dict(load_pretrained_tensors(DINOV2, self.vit.state_dict()), assign=True)
        # The weights stay as the hub has them, so the graph itself resizes the position embeddings.
        pretrained_grid_size = self.vit.patch_embed.grid_size[0]
        resampling = F.interpolate(
            torch.eye(pretrained_grid_size)[None, None],
            (PATCH_GRID_SIZE, pretrained_grid_size),
            mode="bicubic",
            antialias=True,
        )
        self.register_buffer("resampling", resampling[0, 0], persistent=False)
        for name, values in (("mean", IMAGENET_MEAN), ("std", IMAGENET_STD)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map (N, 4, 14P, 14P) images to unit-length features (N, P * P, C) and saliency (N, P * P)."""
        patches = self.vit.patch_embed.proj((composite_over_gray(images) - self.mean) / self.std)
        positions = self.vit.pos_embed[0, 1:].T.unflatten(1, (self.resampling.shape[1], -1))
        positions = (self.resampling @ positions @ self.resampling.T)[None]
        positions = F.interpolate(positions, patches.shape[-2:], mode="bilinear")
        patches = (patches + positions).flatten(2).transpose(1, 2)
        class_token = self.vit.cls_token + self.vit.pos_embed[:, :1]
        x = torch.cat([class_token.expand(len(patches), -1, -1), patches], dim=1)
        # timm's blocks, written out so that ONNX Runtime fuses attention and GELU into one kernel each.
        for block in self.vit.blocks:
            query, key, value = block.attn.qkv(block.norm1(x)).chunk(3, dim=-1)
            x = x + block.ls1(block.attn.proj(compute_attention(query, key, value, HEAD_COUNT)))
            hidden = block.mlp.fc1(block.norm2(x))
            x = x + block.ls2(block.mlp.fc2(gelu(hidden)))
        features = F.normalize(self.vit.norm(x)[:, 1:], dim=-1)

        # Saliency is the class token's attention in the last block, averaged over heads.
        logits = (query[:, :1] * key[:, 1:]).unflatten(-1, (HEAD_COUNT, -1)).sum(-1) * block.attn.scale
        return features, logits.softmax(1).mean(-1)


def gelu(x: Tensor) -> Tensor:
    return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5


def compute_attention(query: Tensor, key: Tensor, value: Tensor, head_count: int) -> Tensor:
    """Return multi-head attention. The inputs and the result are (N, tokens, C)."""
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, key, value),
            {"num_heads": head_count},
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )
    per_head = (x.unflatten(-1, (head_count, -1)).transpose(1, 2) for x in (query, key, value))
    return F.scaled_dot_product_attention(*per_head).transpose(1, 2).flatten(2)
