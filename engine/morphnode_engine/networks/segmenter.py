"""Frozen SAM 2.1 tiny at a fifth of its usual pixel count: an image encoder and a prompted mask decoder."""

import math

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from morphnode.model.default.hub import SAM2, fetch_weights_file
from morphnode_engine.networks.backbone import compute_attention, gelu
from morphnode_engine.networks.images import composite_over_gray
from morphnode_engine.networks.pretrained import load_pretrained_tensors
from morphnode_engine.networks.vgg import IMAGENET_MEAN, IMAGENET_STD

# Each encoder block's head count and window size. A window size of 0 means global attention.
BLOCKS = [(1, 8), (2, 8), (2, 4), (4, 4), (4, 14), (4, 0), (4, 14), (4, 0), (4, 14), (4, 0), (8, 14), (8, 7)]
POOLING_BLOCKS = (1, 3, 10)
STAGE_END_BLOCKS = (0, 2, 9, 11)
DECODER_HEAD_COUNT = 8
MASK_COUNT = 4


class _PretrainedModule(nn.Module):
    """Holds the hub's tensors under the hub's names, so that a bare graph can take them from its file."""

    def __init__(self, *prefixes: str) -> None:
        super().__init__()
        with safe_open(fetch_weights_file(SAM2), "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefixes)]  # noqa: SIM118
        for name, tensor in load_pretrained_tensors(SAM2, names).items():
            *path, leaf = name.split(".")
            parent: nn.Module = self
            for child_name in path:
                if not hasattr(parent, child_name):
                    parent.add_module(child_name, nn.Module())
                parent = parent.get_submodule(child_name)
            parent.register_buffer(leaf, tensor)

    def get_weight(self, name: str) -> Tensor:
        return self.get_buffer(f"{name}.weight")

    def get_weight_and_bias(self, name: str) -> tuple[Tensor, Tensor]:
        return self.get_weight(name), self.get_buffer(f"{name}.bias")

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, *self.get_weight_and_bias(name))

    def layer_norm(self, name: str, x: Tensor, epsilon: float = 1e-6) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self.get_weight_and_bias(name), epsilon)


class ImageEncoder(_PretrainedModule):
    """The Hiera trunk and its neck: the `embedder` graph of a model file."""

    def __init__(self) -> None:
        super().__init__("vision_encoder.", "mask_decoder.conv_s", "no_memory_embedding")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map one image (1, 4, S, S), with S a multiple of 224, to feature maps at strides 16, 8 and 4."""
        mean, std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        rgb = (composite_over_gray(image) - mean) / std
        trunk = "vision_encoder.backbone"
        x = F.conv2d(rgb, *self.get_weight_and_bias(f"{trunk}.patch_embed.projection"), stride=4, padding=3)
        size = x.shape[-1]
        x = x + F.interpolate(self.get_buffer(f"{trunk}.pos_embed"), (size, size), mode="bicubic")
        x = x + self.get_buffer(f"{trunk}.pos_embed_window").repeat(1, 1, size // 8, size // 8)
        x = x.permute(0, 2, 3, 1)
        stages: list[Tensor] = []
        for index, (head_count, window_size) in enumerate(BLOCKS):
            x = self._run_block(
                f"{trunk}.blocks.{index}", x, head_count, window_size or x.shape[1], index in POOLING_BLOCKS
            )
            if index in STAGE_END_BLOCKS:
                neck = self.get_weight_and_bias(f"vision_encoder.neck.convs.{3 - len(stages)}")
                stages.append(F.conv2d(x.permute(0, 3, 1, 2), *neck))
        fine, middle = (
            F.conv2d(stages[level], *self.get_weight_and_bias(f"mask_decoder.conv_s{level}"))
            for level in (0, 1)
        )
        coarse = stages[2] + F.interpolate(stages[3], scale_factor=2.0)
        return coarse + self.get_buffer("no_memory_embedding").reshape(1, -1, 1, 1), middle, fine

    def _run_block(self, name: str, x: Tensor, head_count: int, window_size: int, pool: bool) -> Tensor:
        """Apply one windowed transformer block to `x` (1, H, W, C). With `pool`, it halves H and W."""
        normalized = self.layer_norm(f"{name}.layer_norm1", x)
        window_count = x.shape[1] // window_size  # along each side
        windows = normalized.reshape(window_count, window_size, window_count, window_size, -1)
        windows = windows.transpose(1, 2).flatten(0, 1)
        query, key, value = self.linear(f"{name}.attn.qkv", windows).chunk(3, dim=-1)
        if pool:
            x = _max_pool_nhwc(self.linear(f"{name}.proj", normalized))
            query = _max_pool_nhwc(query)
        attended = compute_attention(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), head_count)
        attended = attended.reshape(window_count, window_count, *query.shape[1:]).transpose(1, 2)
        x = x + self.linear(f"{name}.attn.proj", attended.reshape(x.shape))
        hidden = self.linear(f"{name}.mlp.proj_in", self.layer_norm(f"{name}.layer_norm2", x))
        return x + self.linear(f"{name}.mlp.proj_out", gelu(hidden))


class MaskDecoder(_PretrainedModule):
    """The prompt encoder and the two-way transformer: the `outliner` graph of a model file."""

    def __init__(self) -> None:
        super().__init__("mask_decoder.", "prompt_encoder.")

    def forward(self, coarse: Tensor, middle: Tensor, fine: Tensor, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """Return mask logits (4, h, w) at the size of `fine`, and each mask's predicted IoU (4,).

        `prompt` is (K, 3): x and y in canvas units, then a label: 0 for background, 1 for foreground, or 2
        and 3 for a box's corners.
        """
        label_embeddings = self.get_weight("prompt_encoder.point_embed")
        point_tokens = self._encode_positions(prompt[:, :2]) + label_embeddings[prompt[:, 2].long()]
        output_tokens = (
            self.get_weight(f"mask_decoder.{name}")
            for name in ("obj_score_token", "iou_token", "mask_tokens")
        )
        padding_token = self.get_weight("prompt_encoder.not_a_point_embed")
        # As in SAM, `pe` is a positional encoding, and the initial tokens serve as their own.
        tokens = token_pe = torch.cat([*output_tokens, point_tokens, padding_token])[None]
        size = coarse.shape[-1]
        axis = (torch.arange(size) + 0.5) / size
        pixel_grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
        image_pe = self._encode_positions(pixel_grid.reshape(1, -1, 2))
        image = coarse.flatten(2).transpose(1, 2) + self.get_weight("prompt_encoder.no_mask_embed")

        for index in range(2):
            name = f"mask_decoder.transformer.layers.{index}"
            queries = tokens + token_pe if index else tokens
            delta = self._apply_attention(f"{name}.self_attn", queries, queries, tokens)
            tokens = self.layer_norm(f"{name}.layer_norm1", tokens + delta if index else delta, 1e-5)
            delta = self._apply_attention(
                f"{name}.cross_attn_token_to_image", tokens + token_pe, image + image_pe, image
            )
            tokens = self.layer_norm(f"{name}.layer_norm2", tokens + delta, 1e-5)
            delta = self.linear(f"{name}.mlp.proj_out", self.linear(f"{name}.mlp.proj_in", tokens).relu())
            tokens = self.layer_norm(f"{name}.layer_norm3", tokens + delta, 1e-5)
            delta = self._apply_attention(
                f"{name}.cross_attn_image_to_token", image + image_pe, tokens + token_pe, tokens
            )
            image = self.layer_norm(f"{name}.layer_norm4", image + delta, 1e-5)
        name = "mask_decoder.transformer"
        delta = self._apply_attention(
            f"{name}.final_attn_token_to_image", tokens + token_pe, image + image_pe, image
        )
        tokens = self.layer_norm(f"{name}.layer_norm_final_attn", tokens + delta, 1e-5)[0]

        x = image.transpose(1, 2).reshape(coarse.shape)
        x = F.conv_transpose2d(x, *self.get_weight_and_bias("mask_decoder.upscale_conv1"), stride=2) + middle
        x = self.layer_norm("mask_decoder.upscale_layer_norm", x.permute(0, 2, 3, 1))
        x = gelu(x).permute(0, 3, 1, 2)
        x = F.conv_transpose2d(x, *self.get_weight_and_bias("mask_decoder.upscale_conv2"), stride=2)
        x = gelu(x + fine)
        filters = [
            self._run_mlp(f"output_hypernetworks_mlps.{index}", tokens[2 + index : 3 + index])
            for index in range(MASK_COUNT)
        ]
        masks = (torch.cat(filters) @ x[0].flatten(1)).reshape(MASK_COUNT, *x.shape[2:])
        return masks, self._run_mlp("iou_prediction_head", tokens[1:2])[0].sigmoid()

    def _encode_positions(self, points: Tensor) -> Tensor:
        """Return the Fourier features (..., C) of `points` (..., 2), which are in canvas units."""
        frequencies = self.get_buffer("prompt_encoder.shared_embedding.positional_embedding")
        angles = 2 * math.pi * (2 * points - 1) @ frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def _apply_attention(self, name: str, *inputs: Tensor) -> Tensor:
        """Apply the attention layer `name` to `inputs`, which are the query, the key and the value."""
        query, key, value = (
            self.linear(f"{name}.{letter}_proj", x) for letter, x in zip("qkv", inputs, strict=True)
        )
        return self.linear(f"{name}.o_proj", compute_attention(query, key, value, DECODER_HEAD_COUNT))

    def _run_mlp(self, name: str, x: Tensor) -> Tensor:
        for layer in ("proj_in", "layers.0"):
            x = self.linear(f"mask_decoder.{name}.{layer}", x).relu()
        return self.linear(f"mask_decoder.{name}.proj_out", x)


def _max_pool_nhwc(x: Tensor) -> Tensor:
    return F.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
