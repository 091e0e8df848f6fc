"""Building and caching the default model. The extension bundles the result instead of this package."""

import hashlib
import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path

from ...core.atomic import CommitError
from ...core.errors import MorphError
from ..model_file import (
    FOREGROUND_GRAPH,
    MATCHER_GRAPH,
    SEGMENTER_GRAPHS,
    SKIN_GRAPH,
    ModelInfo,
    read_info,
    write_model,
)

SOURCE_DIRECTORY = Path(__file__).parent
SHIPPED_WEIGHTS = SOURCE_DIRECTORY / "general.safetensors"
FOREGROUND_WEIGHTS = SOURCE_DIRECTORY / "foreground.safetensors"
CREDITS = (
    "Features: DINOv2-small. Outlines: SAM 2.1 tiny. Both are by Meta Platforms (Apache-2.0). "
    "The other networks first learnt from Microsoft Fluent Emoji (MIT), Google Noto Emoji (Apache-2.0), "
    "Alexey Grigorev's clothing dataset (CC0), FairFace by Karkkainen and Joo (CC BY 4.0), "
    "the US Government Publishing Office's portraits (public domain), Intel's sample videos (CC BY 4.0) "
    "and scikit-image's photographs."
)
INFO = ModelInfo("general", size=256, axes=2, name="General", credits=CREDITS)
# Graph name to the prefix of its weights' names in `SHIPPED_WEIGHTS`.
WEIGHT_PREFIXES = {
    "stn": "refiner.",
    MATCHER_GRAPH: "matcher.",
    SKIN_GRAPH: "skin.",
    "generator": "generator.",
}


def get_default_model_path() -> Path:
    """Return the cached default model, after building it from this directory and the hub if necessary.

    The cache key is a digest of this directory. The write is atomic, so first runs may be interrupted or
    run concurrently.
    """
    digest = hashlib.sha256()
    for source in sorted(filter(Path.is_file, SOURCE_DIRECTORY.iterdir())):
        digest.update(source.read_bytes())
    path = user_cache_path("morphnode", appauthor=False) / f"general-{digest.hexdigest()[:12]}.morph"
    try:
        read_info(path)
    except MorphError:
        print("Fetching and building the general model. This is done once.", file=sys.stderr)
        try:
            write_model(path, INFO, build_default_graphs())
        except CommitError as error:
            # On Windows, a process that finished first may hold the file open.
            for directory in error.directories:
                shutil.rmtree(directory, ignore_errors=True)
            read_info(path)
    return path


def build_default_graphs() -> dict[str, bytes]:
    """Return every graph of the default model with its weights embedded, keyed by graph name."""
    from safetensors.numpy import load_file

    from .hub import DINOV2, fetch_weights_file
    from .initializers import embed_weights

    backbone = {f"vit.{name}": values for name, values in load_file(fetch_weights_file(DINOV2)).items()}
    graphs = {
        "features": embed_weights(get_bare_graph_path("features").read_bytes(), backbone, quantize=True)
    }
    shipped_weights = load_file(SHIPPED_WEIGHTS)
    for graph_name, prefix in WEIGHT_PREFIXES.items():
        weights = {name.removeprefix(prefix): values for name, values in shipped_weights.items()}
        graphs[graph_name] = embed_weights(get_bare_graph_path(graph_name).read_bytes(), weights)
    graphs[FOREGROUND_GRAPH] = embed_weights(
        get_bare_graph_path(FOREGROUND_GRAPH).read_bytes(), load_file(FOREGROUND_WEIGHTS)
    )
    return graphs | build_segmenter_graphs()


def build_segmenter_graphs() -> dict[str, bytes]:
    """Return SAM's graphs. No run trains them, so exports take them from here."""
    from safetensors.numpy import load_file

    from .hub import SAM2, fetch_weights_file
    from .initializers import embed_weights

    weights = load_file(fetch_weights_file(SAM2))
    return {
        name: embed_weights(get_bare_graph_path(name).read_bytes(), weights, quantize=True)
        for name in SEGMENTER_GRAPHS
    }


def get_bare_graph_path(name: str) -> Path:
    """Return the file of graph `name` without weights, which `scripts/write_bare_graphs.py` writes."""
    return SOURCE_DIRECTORY / f"{name}.onnx"
