"""The general preset's weights as one float16 file, such as the shipped one. The prior has its own file."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from morphnode.core.atomic import atomic_path
from morphnode.core.errors import MorphError
from morphnode.model.default import FOREGROUND_WEIGHTS, SHIPPED_WEIGHTS

# The prefixes of the weights that run format 3 added.
VERSION_3_NETWORKS = ("matcher.", "skin.")
VERSION_3_LAYERS = "generator.skin_"
# The prefix of the weights that run format 4 added.
FOREGROUND_PREFIX = "foreground."


def save_weights(networks: nn.ModuleDict, path: Path) -> None:
    tensors = {
        name: tensor.half().contiguous().cpu()
        for name, tensor in networks.state_dict().items()
        if not name.startswith(FOREGROUND_PREFIX)
    }
    with atomic_path(path) as staged_path:
        save_file(tensors, staged_path)


def upgrade_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Add what a weights file or an older run lacks, so that its own networks' outputs do not change.

    The generator's skin layers are zero. The matcher, the skin segmenter and the prior are the shipped ones.
    """
    if not any(name.startswith(FOREGROUND_PREFIX) for name in weights):
        weights = weights | {FOREGROUND_PREFIX + name: x for name, x in load_file(FOREGROUND_WEIGHTS).items()}
    if any(name.startswith(VERSION_3_NETWORKS) for name in weights):
        return weights
    shipped = load_file(SHIPPED_WEIGHTS)
    networks = {name: x for name, x in shipped.items() if name.startswith(VERSION_3_NETWORKS)}
    layers = {name: x.new_zeros(x.shape) for name, x in shipped.items() if name.startswith(VERSION_3_LAYERS)}
    return weights | networks | layers


def load_weights(networks: nn.ModuleDict, source: str) -> None:
    """Load `networks` from `source`, which is "shipped" or the path of a weights file."""
    path = SHIPPED_WEIGHTS if source == "shipped" else Path(source)
    try:
        networks.load_state_dict(upgrade_weights(load_file(path)))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise MorphError(
            f"Cannot start from {path}: it is missing, or is not a general model's weights."
        ) from error
