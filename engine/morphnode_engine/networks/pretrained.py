"""Reading pretrained weights as PyTorch tensors."""

from collections.abc import Iterable

from safetensors import safe_open
from torch import Tensor

from morphnode.model.default.hub import fetch_weights_file


def load_pretrained_tensors(repository: str, names: Iterable[str]) -> dict[str, Tensor]:
    """Read only the tensors in `names` from a hub model, converting floating-point ones to float32."""
    with safe_open(fetch_weights_file(repository), "pt") as file:
        tensors = {name: file.get_tensor(name) for name in names}
    return {name: x.float() if x.is_floating_point() else x for name, x in tensors.items()}
