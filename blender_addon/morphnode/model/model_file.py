"""The `.morph` file: a zip of `model.json` and ONNX graphs. Nothing in it is extracted to disk or run."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from ..core.atomic import atomic_path
from ..core.errors import MorphError

FORMAT_VERSION = 3
MAX_BYTES = 512 * 2**20
MAX_METADATA_BYTES = 2**20
VALID_SIZES = range(16, 1025)
PRESET_GRAPHS = {"general": ("features", "stn", "generator"), "paper": ("stn", "generator")}
# SAM's image encoder and mask decoder. A general model has them from format version 2.
SEGMENTER_GRAPHS = ("embedder", "outliner")
# The foreground prior, the STN's stage for photographs and the skin segmenter. A general model has them from
# format version 3, in which its generator also takes the input "skin".
FOREGROUND_GRAPH = "foreground"
MATCHER_GRAPH = "matcher"
SKIN_GRAPH = "skin"
METADATA_FILE = "model.json"


@dataclass(frozen=True)
class ModelInfo:
    """The content of `model.json`."""

    preset: str
    size: int
    """The side of the STN's input images, in pixels."""
    axes: int
    """2 if content time and style time were trained separately, or else 1."""
    name: str = ""
    credits: str = ""
    format_version: int = FORMAT_VERSION

    @property
    def graph_names(self) -> tuple[str, ...]:
        names = PRESET_GRAPHS[self.preset]
        if self.preset == "general" and self.format_version >= 2:
            names += SEGMENTER_GRAPHS
        if self.preset == "general" and self.format_version >= 3:
            names += (FOREGROUND_GRAPH, MATCHER_GRAPH, SKIN_GRAPH)
        return names


def write_model(path: Path, info: ModelInfo, graphs: Mapping[str, bytes], overwrite: bool = True) -> None:
    """Write `info` and the serialized ONNX `graphs`, keyed by graph name, to `path` atomically."""
    metadata = json.dumps(asdict(info), indent=2).encode()
    members = {METADATA_FILE: metadata} | {f"{name}.onnx": graph for name, graph in graphs.items()}
    with atomic_path(path, overwrite) as staged_path, zipfile.ZipFile(staged_path, "w") as archive:
        for name, content in members.items():
            # No compression and no timestamp: weights barely compress, and the bytes are reproducible.
            archive.writestr(zipfile.ZipInfo(name), content)


def read_info(path: Path) -> ModelInfo:
    """Return the validated metadata without reading the graphs."""
    with _open_archive(path) as archive:
        return _parse_info(archive, path)


def read_model(path: Path) -> tuple[ModelInfo, dict[str, bytes]]:
    """Return the validated metadata, and the serialized ONNX graphs keyed by graph name."""
    with _open_archive(path) as archive:
        info = _parse_info(archive, path)
        return info, {name: _read_member(archive, f"{name}.onnx") for name in info.graph_names}


def make_damaged_error(path: Path) -> MorphError:
    return MorphError(f"{path} is damaged or is not a .morph model.")


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open the zip, and convert any parsing error inside the block to a `MorphError`."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise MorphError(f"Cannot read the model {path}: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            yield archive
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise make_damaged_error(path) from error


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    # These two methods stop at the requested size, so a false `file_size` cannot exhaust memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has the unsupported compression method {member.compress_type}")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _parse_info(archive: zipfile.ZipFile, path: Path) -> ModelInfo:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise MorphError(f"{path} unpacks to more than {MAX_BYTES >> 20} MB, the limit for a model.")
    if any(set(name) & set("/\\:") for name in archive.namelist()):
        raise MorphError(f"{path} is not a .morph model: its member names point to other directories.")
    if archive.getinfo(METADATA_FILE).file_size > MAX_METADATA_BYTES:
        raise make_damaged_error(path)
    fields = dict(json.loads(_read_member(archive, METADATA_FILE)))
    version = fields["format_version"]
    if version > FORMAT_VERSION:
        raise MorphError(f"{path} needs a newer morphnode: it has format version {version}.")
    info = ModelInfo(**fields)
    has_valid_format = version in range(1, FORMAT_VERSION + 1) and info.preset in PRESET_GRAPHS
    has_valid_strings = isinstance(info.name, str) and isinstance(info.credits, str)
    has_valid_numbers = isinstance(info.size, int) and info.size in VALID_SIZES and info.axes in (1, 2)
    if not (has_valid_format and has_valid_strings and has_valid_numbers):
        raise make_damaged_error(path)
    return info
