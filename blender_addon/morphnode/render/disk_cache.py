"""Size-limited caches of byte strings on disk, which any number of processes may use at once.

An entry is one file, which appears by an atomic rename, so no lock is needed. It is encrypted and
authenticated with its key, and only a digest of that key is stored. The maps of a solution show outlines and
traces of its images. Their key is a digest of those images, so only who has the images can read them.
"""

import hashlib
import os
import re
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from platformdirs import user_cache_path

DIRECTORY_VARIABLE = "MORPHNODE_CACHE_DIR"
_SUFFIX = ".morphcache"
# An entry, or the temporary file of a write that is in progress or was killed.
_FILE_NAME_PATTERN = re.compile(rf"[0-9a-f]{{64}}(-\w+)?{re.escape(_SUFFIX)}")
_NONCE_SIZE = 12


@dataclass(frozen=True)
class DiskCache:
    """The entries in the subdirectory `name`. Beyond `max_bytes`, the least recently used are deleted."""

    name: str
    max_bytes: int

    @property
    def directory(self) -> Path:
        return get_cache_directory() / self.name

    def read_entry(self, key: bytes) -> bytes | None:
        """Return the content for `key`, or None if it is missing, damaged, unreadable or another user's."""
        path = self._get_entry_path(key)
        try:
            with path.open("rb") as file:
                # An entry can be machine code, and the directory may be shared.
                if sys.platform != "win32" and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                content = _create_cipher(key).decrypt(file.read(_NONCE_SIZE), file.read(), None)
        except (OSError, ValueError, InvalidTag):  # a ValueError is a truncated nonce
            return None
        with suppress(OSError):
            os.utime(path)
        return content

    def write_entry(self, key: bytes, content: bytes) -> None:
        """Store `content` for `key`, readable only by this user. It is dropped if it cannot be written."""
        path = self._get_entry_path(key)
        nonce = os.urandom(_NONCE_SIZE)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, temporary_name = tempfile.mkstemp(_SUFFIX, f"{path.stem}-", path.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines((nonce, _create_cipher(key).encrypt(nonce, content, None)))
                Path(temporary_name).replace(path)
            finally:
                Path(temporary_name).unlink(missing_ok=True)
                self._evict_entries()

    def clear_entries(self) -> int:
        """Delete every entry and no other file, and return their size in bytes."""
        files = self._list_files()
        for path in files:
            path.unlink(missing_ok=True)
        return sum(status.st_size for status in files.values())

    def _get_entry_path(self, key: bytes) -> Path:
        return self.directory / f"{hashlib.sha256(b'name' + key).hexdigest()}{_SUFFIX}"

    def _list_files(self) -> dict[Path, os.stat_result]:
        files = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in self.directory.iterdir():
                if _FILE_NAME_PATTERN.fullmatch(path.name):
                    with suppress(FileNotFoundError):  # another process has deleted it
                        files[path] = path.lstat()
        return files

    def _evict_entries(self) -> None:
        total_bytes = 0
        for path, status in sorted(self._list_files().items(), key=lambda item: -item[1].st_mtime_ns):
            total_bytes += status.st_size
            if total_bytes > self.max_bytes:
                with suppress(OSError):  # on Windows, another process may be reading it
                    path.unlink()


KERNEL_CACHE = DiskCache("kernels", 32 * 10**6)
SOLUTION_CACHE = DiskCache("solutions", 500 * 10**6)


def get_cache_directory() -> Path:
    return Path(os.environ.get(DIRECTORY_VARIABLE) or user_cache_path("morphnode", appauthor=False))


def _create_cipher(key: bytes) -> AESGCM:
    return AESGCM(hashlib.sha256(b"cipher" + key).digest())
