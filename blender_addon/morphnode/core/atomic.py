"""Atomic file writes: either every file of a job appears complete, or none does. All writers use this."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from .errors import MorphError
from .signals import defer_stop_signals

STAGING_PREFIX = ".partial-"
# A staging directory is renamed with this prefix when its commit fails, so that the user can see it.
RECOVERY_PREFIX = "unsaved-"
# On Windows, a name with a colon would address an alternate data stream of another file.
FORBIDDEN_CHARACTERS = frozenset('<>:"|?*' if sys.platform == "win32" else "")
_BACKUP_DIRECTORY = "replaced"


class CommitError(MorphError):
    """The staged files could not be moved to their destinations. They remain in `directories`."""

    def __init__(self, message: str, directories: list[Path]) -> None:
        super().__init__(message)
        self.directories = directories


class FileTransaction:
    """A context manager that moves its staged files to their destinations if the block succeeds.

    It modifies no other path. Without `overwrite`, an existing destination fails the commit.
    """

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._token = secrets.token_hex(4)
        self._staged_paths: dict[Path, Path] = {}  # by destination path
        self._staging_directories: dict[Path, Path] = {}  # by destination directory
        self._created_directories: list[Path] = []

    def stage_file(self, path: Path) -> Path:
        """Return the temporary path at which to write the file whose destination is `path`."""
        if forbidden := FORBIDDEN_CHARACTERS.intersection(str(path.relative_to(path.anchor))):
            raise OSError(errno.EINVAL, f"Windows allows no {min(forbidden)} in a name", str(path))
        if path.parent not in self._staging_directories:
            self._create_staging_directory(path)
        self._staged_paths[path] = self._staging_directories[path.parent] / path.name
        return self._staged_paths[path]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        with defer_stop_signals():
            if exception_type is None:
                self._commit_files()
            for directory in self._staging_directories.values():
                shutil.rmtree(directory, ignore_errors=True)
            if exception_type is not None:
                for directory in sorted(self._created_directories, reverse=True):
                    with suppress(OSError):
                        directory.rmdir()

    def _create_staging_directory(self, path: Path) -> None:
        if file := next(filter(Path.is_file, path.parents), None):
            raise OSError(errno.ENOTDIR, f"{file} is a file, not a directory", str(path))
        self._created_directories += [directory for directory in path.parents if not directory.exists()]
        # Not `tempfile.mkdtemp`: on Windows, files would inherit its owner-only permissions.
        name = f"{STAGING_PREFIX}{self._token}-{len(self._staging_directories)}"
        self._staging_directories[path.parent] = path.parent / name
        self._staging_directories[path.parent].mkdir(parents=True)

    def _commit_files(self) -> None:
        try:
            with ExitStack() as rollback:
                for number, (path, staged_path) in enumerate(self._staged_paths.items(), 1):
                    is_last = number == len(self._staged_paths)
                    if not self._overwrite:
                        # Exclusive creation is atomic, so two processes cannot both claim the path.
                        path.touch(exist_ok=False)
                        rollback.callback(path.unlink, missing_ok=True)
                    elif not is_last and os.path.lexists(path) and not path.is_dir():
                        # The last file needs no backup, so a single file is replaced in one atomic step.
                        backup_path = staged_path.parent / _BACKUP_DIRECTORY / path.name
                        backup_path.parent.mkdir(exist_ok=True)
                        path.replace(backup_path)
                        rollback.callback(backup_path.replace, path)
                    staged_path.replace(path)
                    rollback.callback(path.replace, staged_path)
                rollback.pop_all()
        except OSError as error:
            raise self._preserve_staged_files(path, error) from error

    def _preserve_staged_files(self, path: Path, error: OSError) -> CommitError:
        """Make the staging directories visible, and return the error that reports where they are."""
        directories = []
        for directory in self._staging_directories.values():
            with suppress(OSError):
                (directory / _BACKUP_DIRECTORY).rmdir()
            with suppress(OSError):
                recovery_name = directory.name.replace(STAGING_PREFIX, RECOVERY_PREFIX)
                directory = directory.rename(directory.with_name(recovery_name))
            directories.append(directory)
        if isinstance(error, FileExistsError):
            cause = f"{path} appeared while the job ran"
        else:
            cause = f"Cannot replace {path}, which another program may have open ({error.strerror})"
        locations = " and ".join(map(str, directories))
        return CommitError(f"{cause}, so the finished work is in {locations}.", directories)


@contextmanager
def atomic_path(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and move its file to `path` if the block succeeds."""
    with report_write_errors(path), FileTransaction(overwrite) as transaction:
        yield transaction.stage_file(path)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to a `MorphError` that names `path` instead of a staged file."""
    try:
        yield
    except OSError as error:
        raise MorphError(f"Cannot write {path}: {str(error.strerror or error).rstrip('.')}.") from error


def describe_stale_frames(paths: list[Path]) -> str:
    """Return a warning about an earlier job's frames at `paths`, which a player would mix with new ones."""
    if len(paths) == 1:
        return f"1 older frame remains beside the new ones: {paths[0].name}."
    return f"{len(paths)} older frames remain beside the new ones, from {paths[0].name} to {paths[-1].name}."
