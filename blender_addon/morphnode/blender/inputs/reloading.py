"""Reloading the images whose files changed, and only those: Blender caches pixels, and decoding is slow."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import MorphError
from ..compositors import get_compositor_trees
from ..files import list_node_files
from ..nodes import MorphNode

# The coarsest file systems round their timestamps by this many seconds.
TIMESTAMP_RESOLUTION = 2.0


@dataclass
class LoadHistory:
    """Session UIDs are never reused, so this needs no reset."""

    # By image UID: its files' timestamps when Blender last read them.
    timestamps: dict[int, list[float]] = field(default_factory=dict)
    # The highest image UID at the last scan, and that scan's time.
    max_image_uid: float = math.inf
    scan_time: float = 0.0


load_history = LoadHistory()


def register_new_images(scene: Any) -> None:
    """Record as current each image that is newer than the last scan, if its file is older than that scan."""
    max_image_uid = max((image.session_uid for image in bpy.data.images), default=0)
    if max_image_uid > load_history.max_image_uid:
        for node in (node for tree in get_compositor_trees(scene) if tree for node in tree.nodes):
            if node.type == "IMAGE" and node.image and node.image.session_uid > load_history.max_image_uid:
                timestamps = _read_timestamps(list_node_files(node, range(0)))
                if max(timestamps, default=math.inf) < load_history.scan_time - TIMESTAMP_RESOLUTION:
                    load_history.timestamps[node.image.session_uid] = timestamps
    load_history.max_image_uid = max_image_uid
    load_history.scan_time = time.time()


def reload_changed_images(morph: MorphNode, frames: range) -> None:
    """Reload each image upstream of `morph` whose files for `frames` may differ from its cached pixels."""
    register_new_images(morph.scene)
    for node in morph.contributing_nodes:
        if node.type != "IMAGE" or node.image.is_dirty or not (paths := list_node_files(node, frames)):
            continue
        image = node.image
        timestamps = _read_timestamps(paths)
        if load_history.timestamps.get(image.session_uid) != timestamps:
            image.reload()
        load_history.timestamps[image.session_uid] = timestamps
        if image.source == "FILE" and not min(image.size) and image.type != "MULTILAYER":
            raise MorphError(f"{bpy.path.abspath(image.filepath)} is damaged, or is not an image.")


def _read_timestamps(paths: list[Path]) -> list[float]:
    """A copy can keep its original's mtime, but not its ctime."""
    try:
        return [seconds for status in map(Path.stat, paths) for seconds in (status.st_mtime, status.st_ctime)]
    except OSError:
        return [math.inf]
