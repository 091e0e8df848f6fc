"""The frame formula's pointwise operations on (N, C, H, W) tensors, with gradients."""

from typing import cast

import torch
from torch import Tensor

from morphnode.frame.operations import PointwiseOperations


class TorchOps(PointwiseOperations[Tensor]):
    def split(self, image: Tensor, *widths: int) -> list[Tensor]:
        return list(image[:, : sum(widths)].split(list(widths), dim=1))

    def join(self, *parts: Tensor | float) -> Tensor:
        """Concatenate along the channels. At least one of `parts` is a tensor, which gives the size."""
        channel = next(part for part in parts if isinstance(part, Tensor))[:, :1]
        tensors = [part if isinstance(part, Tensor) else torch.full_like(channel, part) for part in parts]
        return torch.cat(tensors, dim=1)

    # `clamp` takes either a tensor or a number, but its overloads do not admit their union.
    def minimum(self, x: Tensor, y: Tensor | float) -> Tensor:
        return x.clamp(max=cast(Tensor, y))

    def maximum(self, x: Tensor, y: Tensor | float) -> Tensor:
        return x.clamp(min=cast(Tensor, y))

    def floor(self, x: Tensor) -> Tensor:
        return x.floor()

    def signed_sqrt(self, x: Tensor) -> Tensor:
        # Zero counts as positive and the epsilon is added, so that the gradient there is finite and not zero.
        sign = torch.where(x < 0, -1, 1)
        return sign * (sign * x + 1e-10).sqrt()

    def greater(self, x: Tensor, y: Tensor | float) -> Tensor:
        return (x > y).to(x.dtype)


TORCH_OPS = TorchOps()
