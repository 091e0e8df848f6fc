"""FROZEN: the fingerprint of data versions 1 to 3, which also hashes a 3D scene.

A node that one of those versions solved is checked with it until its next solve, so its digests must never
change. Do not extend it: no hash of Blender's data can be complete, which is why `scene_check` exists.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ..nodes import MorphNode
from .fingerprint import Fingerprinter, hash_value, to_plain_value

_NUMBER = re.compile(r"\d+")
_SEQUENCE_INDEX = re.compile(r"<UDIM>|<UVTILE>|\d+(?=\D*$)")


class FileSource(NamedTuple):
    """A file, a directory of files that are named by frame, or with `is_sequence` one file of a sequence."""

    path: Path
    is_sequence: bool = False

    def list_files(self, frames: range) -> list[Path]:
        if self.is_sequence:
            pattern = re.compile(".+".join(map(re.escape, _SEQUENCE_INDEX.split(self.path.stem))))
            siblings = self.path.parent.glob(f"*{self.path.suffix}")
            return sorted(path for path in siblings if pattern.fullmatch(path.stem))
        if not self.path.is_dir():
            return [self.path]
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return sorted(
            path for path in paths if any(int(number) in frames for number in _NUMBER.findall(path.stem))
        )


class LegacyFingerprinter(Fingerprinter):
    """Also gathers the files that a scene reads during playback, and the settings of its physics."""

    def __init__(self, morph: MorphNode, frames: range, ignore_grades: bool = False) -> None:
        super().__init__(morph, frames, ignore_grades)
        self.time_scale = 1.0
        self._file_sources: list[FileSource] = []
        self._physics: list[object] = []
        self._is_in_scene = False

    def list_tracked_files(self) -> tuple[Path, ...]:
        sources = dict.fromkeys(self._file_sources)
        return tuple(path for source in sources for path in source.list_files(self.frames))

    def track_file(self, path: Path) -> None:
        self._file_sources.append(FileSource(path))

    def hash_physics(self) -> str:
        return hash_value(self._physics)

    def is_addon_property(self, struct: Any, definition: Any) -> bool:
        return False

    def describe_struct(self, struct: Any, parents: tuple[Any, ...]) -> object:
        if self._is_in_scene:
            self._file_sources += _list_file_sources(struct)
            self._physics += _describe_bake(struct)
        return super().describe_struct(struct, parents)

    def describe_scene(self, scene: Any) -> object:
        description, file_sources, physics = self.describe_cached("Scene", scene, self._traverse_scene)
        self._file_sources += file_sources
        self._physics += physics
        return description

    def describe_view_layer(self, view_layer: Any) -> object:
        return self._describe_properties(view_layer)

    def _traverse_scene(self, scene: Any) -> tuple[object, list[FileSource], list[object]]:
        """Return the scene's description with its file sources and physics, so that all three are cached."""
        outer_state = self._file_sources, self._physics, self._is_in_scene, self.ignore_grades
        self._file_sources = []
        self._physics = []
        self._is_in_scene = True
        self.ignore_grades = False
        render = scene.render
        markers = [marker for marker in scene.timeline_markers if marker.camera]
        description = (
            [self.hash_struct(datablock) for datablock in (scene.camera, scene.world, *scene.objects)],
            [(marker.frame, self.hash_struct(marker.camera)) for marker in markers],
            [_describe_visibility(view_layer.layer_collection) for view_layer in scene.view_layers],
            (render.engine, render.film_transparent, render.resolution_x, render.resolution_y),
        )
        rigid_body_world = self.hash_struct(scene.rigidbody_world)
        physics = [*self._physics, rigid_body_world, to_plain_value(scene.gravity), scene.use_gravity]
        file_sources = self._file_sources
        self._file_sources, self._physics, self._is_in_scene, self.ignore_grades = outer_state
        return description, file_sources, physics


def compute_legacy_inputs_fingerprint(morph: MorphNode, frames: range) -> str:
    return LegacyFingerprinter(morph, frames).hash_inputs()


def _describe_visibility(layer: Any) -> object:
    flags = layer.exclude, layer.holdout, layer.indirect_only, layer.collection.hide_render
    return flags, [_describe_visibility(child) for child in layer.children]


def _list_file_sources(struct: Any) -> list[FileSource]:
    """Caches that are not baked are left out: playback writes them, and the scene's settings decide them."""
    types = bpy.types
    path = ""
    is_sequence = False
    if (cache := getattr(struct, "point_cache", None)) and cache.use_external:
        path = cache.filepath
    elif cache and cache.is_baked and cache.use_disk_cache:
        path = f"//blendcache_{Path(bpy.data.filepath).stem}"
    elif isinstance(struct, types.FluidDomainSettings) and struct.cache_type != "REPLAY":
        path = struct.cache_directory
    elif isinstance(struct, types.NodesModifier):
        path = struct.bake_directory
    elif isinstance(struct, types.NodesModifierBake) and struct.use_custom_path:
        path = struct.directory
    elif isinstance(struct, types.MeshCacheModifier | types.OceanModifier):
        path = struct.filepath if getattr(struct, "is_cached", True) else ""
    elif isinstance(struct, types.CacheFile | types.Volume) and not getattr(struct, "packed_file", None):
        path = struct.filepath
        is_sequence = struct.is_sequence
    elif isinstance(struct, types.Image) and struct.source in ("SEQUENCE", "MOVIE", "TILED"):
        path = "" if struct.packed_file else struct.filepath
        is_sequence = struct.source != "MOVIE"
    if not path:
        return []
    return [FileSource(Path(bpy.path.abspath(path, library=struct.id_data.library)), is_sequence)]


def _describe_bake(struct: Any) -> list[object]:
    """Return all that Blender exposes of a simulation that is baked inside the .blend."""
    cache = getattr(struct, "point_cache", None)
    return [(cache.frame_start, cache.frame_end, cache.name)] if cache and cache.is_baked else []
