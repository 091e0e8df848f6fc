"""The directories of unpacked range maps: choosing them, copying them with a .blend, and deleting them."""

import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from ...core.atomic import FileTransaction, report_write_errors
from ...core.errors import MorphError
from ..files import get_file_path
from ..ownership import OWNED_KEY

MAPS_DIRECTORY = "morph_maps"

# The file names in each directory that this process wrote and that no saved .blend refers to.
_unsaved_directories: dict[Path, set[str]] = {}
# By image, its path before the save that is in progress.
_paths_before_save: dict[Any, str] = {}


def choose_range_directory() -> Path:
    """Return a new path beside the .blend. Before the first save, it is in Blender's temporary directory."""
    blend_path = Path(bpy.data.filepath or Path(bpy.app.tempdir, "untitled"))
    return blend_path.parent / MAPS_DIRECTORY / f"{blend_path.stem}-{secrets.token_hex(4)}"


def register_unsaved_directory(directory: Path) -> None:
    _unsaved_directories[directory.resolve()] = {path.name for path in directory.iterdir()}


def get_sequence_directory(image: Any) -> Path | None:
    return get_file_path(image).resolve().parent if image.source == "SEQUENCE" else None


def delete_unsaved_directories() -> None:
    """Call this when the undo history is discarded. Directories in use stay, as an autosave may need them."""
    used_directories = {directory for _, directory in _iterate_map_sequences()}
    for directory, written_names in _unsaved_directories.items():
        if directory in used_directories or not directory.is_dir():
            continue
        if {path.name for path in directory.iterdir()} <= written_names:
            shutil.rmtree(directory, ignore_errors=True)
    _unsaved_directories.clear()


def copy_maps_before_save(blend_path: Path) -> None:
    """If `blend_path` is in another directory, copy the maps there and point the images at the copies."""
    current_path = Path(bpy.data.filepath)
    for image, source in _iterate_map_sequences():
        target = blend_path.parent.resolve() / MAPS_DIRECTORY / source.name
        if target == source or not source.is_dir() or blend_path.parent == current_path.parent:
            _unsaved_directories.pop(source, None)
            continue
        try:
            with report_write_errors(target), FileTransaction(overwrite=False) as transaction:
                for path in source.glob("*.exr"):
                    if not (target / path.name).exists():
                        shutil.copyfile(path, transaction.stage_file(target / path.name))
        except MorphError:
            _unsaved_directories.clear()  # The new file will refer to them.
            raise
        _paths_before_save[image] = image.filepath_raw
        image.filepath_raw = _make_remap_safe_path(
            current_path, blend_path, target / get_file_path(image).name
        )


def update_paths_after_save(blend_path: Path | None) -> None:
    """Simplify the paths that `copy_maps_before_save` set. Restore them after Save Copy, or given None."""
    is_current_file = blend_path is not None and blend_path == Path(bpy.data.filepath)
    previous_paths = dict(_paths_before_save)
    _paths_before_save.clear()
    needs_resave = False
    for image, previous_path in previous_paths.items():
        path = bpy.path.relpath(str(get_file_path(image))) if is_current_file else previous_path
        needs_resave |= is_current_file and Path(path) != Path(image.filepath_raw)
        image.filepath_raw = path
    if needs_resave:
        # Remap Relative was off, or the drive changed, so the saved path would break if the files moved.
        preferences = bpy.context.preferences.filepaths
        backup_count = preferences.save_version
        preferences.save_version = 0
        try:
            bpy.ops.wm.save_mainfile()
        finally:
            preferences.save_version = backup_count


def _make_remap_safe_path(old_blend: Path, new_blend: Path, target: Path) -> str:
    """Return a relative path through the file system's root, which resolves to `target` from either .blend.

    A handler is not told whether the save will remap relative paths.
    """
    if not old_blend.name or old_blend.anchor != new_blend.anchor:
        return str(target)
    depth = max(len(old_blend.parts), len(new_blend.parts))
    return "//" + f"..{os.sep}" * depth + str(target.relative_to(target.anchor))


def _iterate_map_sequences() -> Iterator[tuple[Any, Path]]:
    for image in bpy.data.images:
        if OWNED_KEY in image and image.is_editable and (directory := get_sequence_directory(image)):
            yield image, directory
