"""Pretrained weights, downloaded once from the Hugging Face hub and never stored in the project."""

from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from ...core.errors import MorphError

DINOV2 = "timm/vit_small_patch14_dinov2.lvd142m"
SAM2 = "facebook/sam2.1-hiera-tiny"
# Pinned, so that a change on the hub cannot change what a given version of morphnode does.
REVISIONS = {
    DINOV2: "4610ca143709d58a633b6397a74412c2c3842454",
    SAM2: "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
}
WEIGHTS_FILE = "model.safetensors"


def fetch_weights_file(repository: str) -> Path:
    """Return the path of `repository`'s weights in the hub's cache. Only a cache miss uses the network."""
    download = partial(hf_hub_download, repository, WEIGHTS_FILE, revision=REVISIONS[repository])
    try:
        return Path(download(local_files_only=True))
    except EntryNotFoundError:
        pass
    try:
        return Path(download())
    except Exception as error:  # the hub raises its HTTP library's errors, and that library varies
        raise MorphError(
            f"The weights of {repository} must be downloaded once from huggingface.co, "
            f"and that failed ({type(error).__name__}): check the network and the free disk space."
        ) from error
