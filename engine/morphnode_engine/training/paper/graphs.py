"""The paper's networks, wrapped to have the inputs and outputs of a model file's graphs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.blending import BlendingGenerator
from morphnode_engine.networks.stn import GridStn, apply_partial_warps
from morphnode_engine.training.recipe import GraphSpec


class StnGraph(nn.Module):
    def __init__(self, stn: GridStn) -> None:
        super().__init__()
        self.stn = stn

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Map images (N, 4, S, S) to a dense field (N, 4, S, S) in canvas units."""
        return self.stn.upsample_grids(self.stn(a, b))


class GeneratorGraph(nn.Module):
    def __init__(self, generator: nn.Module) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, a: Tensor, b: Tensor, field: Tensor, times: Tensor) -> Tensor:
        """Map one unwarped pair, its `field` and content and style `times` (K, 2) to frames (K, 4, S, S)."""
        return self.generator(*apply_partial_warps(a, b, field, times[None, :, 0]), times)


class BlendingGraph(nn.Module):
    def __init__(self, generator: BlendingGenerator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, a: Tensor, b: Tensor, field: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Return `GeneratorGraph`'s frames, and B's blend weights (K, 1, S, S), which apply at any size."""
        return self.generator.blend_images(*apply_partial_warps(a, b, field, times[None, :, 0]), times)


def build_paper_specs(stn: GridStn, generator: nn.Module, size: int) -> dict[str, GraphSpec]:
    noise = torch.rand(3, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    a, b, field_noise = F.interpolate(noise, size=size, mode="bilinear").split(1)
    a, b = (torch.cat([image[:, :3] * image[:, 3:], image[:, 3:]], dim=1) for image in (a, b))
    times = torch.tensor([[0.0, 0.0], [0.3, 0.8], [1.0, 1.0]])
    generator_graph, output_names = (
        (BlendingGraph(generator), ("frames", "shares"))
        if isinstance(generator, BlendingGenerator)
        else (GeneratorGraph(generator), ("frames",))
    )
    return {
        "stn": GraphSpec(StnGraph(stn), {"a": a, "b": b}, ("field",)),
        "generator": GraphSpec(
            generator_graph,
            {"a": a, "b": b, "field": 0.2 * (field_noise - 0.5), "times": times},
            output_names,
            dynamic_axes={"times": {0: "frames"}},
        ),
    }
