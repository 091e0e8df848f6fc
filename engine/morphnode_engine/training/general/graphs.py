"""The general preset's ONNX graphs. The solver and stored models depend on these names."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode.model.default import get_bare_graph_path
from morphnode.model.model_file import FOREGROUND_GRAPH, MATCHER_GRAPH, SKIN_GRAPH
from morphnode.solve.features.image_features import CELLS_PER_PATCH, PATCH_GRID_SIZE
from morphnode.solve.features.proxy import PROXY_SIZE
from morphnode_engine.networks.backbone import FEATURE_CHANNELS, Backbone
from morphnode_engine.networks.segmenter import ImageEncoder, MaskDecoder
from morphnode_engine.training.recipe import GraphSpec


def build_general_specs(networks: nn.ModuleDict, size: int) -> dict[str, GraphSpec]:
    noise = torch.rand(2, 3, 12, 12, generator=torch.Generator().manual_seed(0))

    def make_example_pair(side: int) -> dict[str, Tensor]:
        color = F.interpolate(torch.cat([noise[:1], noise.mean(0, keepdim=True)]), side, mode="bilinear")
        return dict(zip("ab", F.pad(color, (0, 0, 0, 0, 0, 1), value=1.0).split(1), strict=True))

    def make_example_batch(side: int) -> Tensor:
        return torch.cat(list(make_example_pair(side).values()))

    def make_example_features(grid_size: int) -> Tensor:
        projection = torch.randn(FEATURE_CHANNELS, 4, 1, 1, generator=torch.Generator().manual_seed(0))
        return F.normalize(F.conv2d(make_example_batch(grid_size), projection))

    def make_matcher_inputs(grid_size: int) -> dict[str, Tensor]:
        cells = make_example_batch(CELLS_PER_PATCH * grid_size)
        return {
            "images": make_example_batch(2 * CELLS_PER_PATCH * grid_size),
            "visibility": (cells[:, :1] > 0.2).float(),
            "features": make_example_features(grid_size),
            "field": 0.02 * (cells[:1, :2] - 0.5),
        }

    matcher_inputs = make_matcher_inputs(PATCH_GRID_SIZE // 2)
    skin_inputs = {
        "images": make_example_pair(CELLS_PER_PATCH * PATCH_GRID_SIZE)["a"],
        "features": make_example_features(PATCH_GRID_SIZE)[:1],
    }
    prior_inputs = {
        "descriptors": skin_inputs["features"].flatten(2).mT.contiguous(),
        "saliency": F.normalize(make_example_batch(PATCH_GRID_SIZE)[:1, 0].flatten(1), p=1),
    }
    skin = make_example_batch(size // 2)[:, :1]
    field = 0.02 * (make_example_pair(size // 2)["a"][:, :2] - 0.5)
    times = torch.tensor([[0.25, 0.25], [0.3, 0.8], [0.5, 0.5]])
    image = make_example_pair(PROXY_SIZE)["a"]
    return {
        "features": GraphSpec(
            Backbone(),
            {"picture": image},
            ("features", "saliency"),
            {"picture": {2: "height", 3: "width"}},
            quantize=True,
            bare_graph_path=get_bare_graph_path("features"),
        ),
        "stn": GraphSpec(networks["refiner"], {**make_example_pair(size), "field": field}, ("refined",)),
        MATCHER_GRAPH: GraphSpec(
            networks["matcher"],
            matcher_inputs,
            ("refined", "confidence"),
            {name: {2: f"{name}_height", 3: f"{name}_width"} for name in matcher_inputs},
            resized_inputs=make_matcher_inputs(PATCH_GRID_SIZE),
            bare_graph_path=get_bare_graph_path(MATCHER_GRAPH),
        ),
        SKIN_GRAPH: GraphSpec(
            networks["skin"], skin_inputs, ("probability",), bare_graph_path=get_bare_graph_path(SKIN_GRAPH)
        ),
        FOREGROUND_GRAPH: GraphSpec(
            networks["foreground"],
            prior_inputs,
            ("probability",),
            bare_graph_path=get_bare_graph_path(FOREGROUND_GRAPH),
        ),
        "generator": GraphSpec(
            networks["generator"],
            {**make_example_pair(size // 2), "times": times, "skin": skin},
            ("maps",),
            {"times": {0: "frames"}},
        ),
    }


def build_segmenter_specs() -> dict[str, GraphSpec]:
    """Return SAM's graphs. No run exports them: the package holds them bare."""
    image = torch.ones(1, 4, PROXY_SIZE, PROXY_SIZE)
    image[:, :2, 100:300, 150:350] = 0.3
    encoder = ImageEncoder()
    feature_names = ("coarse", "middle", "fine")
    prompt = torch.tensor([[0.3, 0.2, 2], [0.8, 0.7, 3], [0.5, 0.5, 1]])
    decoder_inputs = dict(zip(feature_names, encoder(image), strict=True)) | {"prompt": prompt}
    return {
        "embedder": GraphSpec(encoder, {"picture": image}, feature_names, quantize=True),
        "outliner": GraphSpec(
            MaskDecoder(), decoder_inputs, ("masks", "scores"), {"prompt": {0: "marks"}}, quantize=True
        ),
    }
