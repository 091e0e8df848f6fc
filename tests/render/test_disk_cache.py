"""The disk cache's entries, and compiled code in it."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from morphnode.render import disk_cache
from morphnode.render.disk_cache import DIRECTORY_VARIABLE, KERNEL_CACHE, DiskCache
from morphnode.render.jit import compiler, kernel, run_kernel

CACHE = DiskCache("entries", max_bytes=3500)
CONTENT = b"0123456789" * 100


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_entry_reveals_neither_its_content_nor_its_key():
    key = bytes(range(32))
    CACHE.write_entry(key, CONTENT)
    (path,) = CACHE.directory.iterdir()
    assert CACHE.read_entry(key) == CONTENT and CACHE.read_entry(b"other") is None
    assert key.hex() not in path.name and key not in path.read_bytes()
    assert CONTENT[:10] not in path.read_bytes() and len(set(path.read_bytes())) > 200


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_entry_is_private_and_another_users_is_ignored(monkeypatch):
    CACHE.write_entry(b"key", CONTENT)
    paths = CACHE.directory, *CACHE.directory.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]
    other_user_id = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user_id)
    assert CACHE.read_entry(b"key") is None


@pytest.mark.parametrize(
    "damage_bytes",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])],
    ids=["empty", "truncated", "flipped bit"],
)
def test_damaged_entry_is_a_miss_and_is_replaced(damage_bytes):
    CACHE.write_entry(b"key", CONTENT)
    (path,) = CACHE.directory.iterdir()
    path.write_bytes(damage_bytes(path.read_bytes()))
    assert CACHE.read_entry(b"key") is None
    CACHE.write_entry(b"key", CONTENT)
    assert CACHE.read_entry(b"key") == CONTENT


def test_least_recently_used_entry_is_evicted():
    for key in (b"a", b"b", b"c"):
        CACHE.write_entry(key, CONTENT)
        for path in CACHE.directory.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
    CACHE.read_entry(b"a")
    CACHE.write_entry(b"d", CONTENT)
    assert [key for key in (b"a", b"b", b"c", b"d") if CACHE.read_entry(key) is None] == [b"b"]


def test_concurrent_readers_get_whole_entries_or_none():
    def write_and_read(index):
        key = bytes([index % 5])
        CACHE.write_entry(key, CONTENT + key)
        if index % 50 == 0 and sys.platform != "win32":  # Windows cannot delete an open file
            CACHE.clear_entries()
        return {None: "miss", CONTENT + key: "hit"}[CACHE.read_entry(key)]

    with ThreadPoolExecutor(4) as pool:
        assert "hit" in list(pool.map(write_and_read, range(200)))
    assert sum(path.stat().st_size for path in CACHE.directory.iterdir()) <= CACHE.max_bytes


def test_killed_write_is_a_miss_and_is_cleared():
    script = (
        "import os, runpy, sys; cache = runpy.run_path(sys.argv[1])['DiskCache']('entries', 3500);"
        " os.replace = lambda *_: os._exit(9); cache.write_entry(b'key', b'content')"
    )
    assert subprocess.run([sys.executable, "-c", script, disk_cache.__file__]).returncode == 9
    assert CACHE.read_entry(b"key") is None
    assert CACHE.clear_entries() > 0 and not list(CACHE.directory.iterdir())


def test_unwritable_directory_is_a_miss(cache_directory):
    cache_directory.write_text("a file")
    CACHE.write_entry(b"key", CONTENT)
    assert CACHE.read_entry(b"key") is None and CACHE.clear_entries() == 0


def test_kernel_is_compiled_once_for_each_cpu(monkeypatch):
    from llvmlite.binding import TargetMachine

    modules = []
    emit_object = TargetMachine.emit_object
    monkeypatch.setattr(
        TargetMachine, "emit_object", lambda *arguments: modules.append(arguments) or emit_object(*arguments)
    )
    image = np.random.default_rng(0).random((3, 11, 4), np.float32)

    def run_without_memory_caches():
        monkeypatch.setattr(kernel, "compile_ir", compiler.compile_ir.__wrapped__)
        monkeypatch.setattr(kernel, "_kernel_cache", {})
        np.testing.assert_array_equal(run_kernel(lambda ops, pixels: pixels * 4.0, image), image * 4)
        return len(modules)

    assert [run_without_memory_caches() for _ in range(2)] == [1, 1]
    (path,) = KERNEL_CACHE.directory.iterdir()
    path.write_bytes(path.read_bytes()[:-8])
    assert run_without_memory_caches() == 2
    triple, _, _ = compiler.describe_host_cpu()
    monkeypatch.setattr(compiler, "describe_host_cpu", lambda: (triple, "", ""))
    assert run_without_memory_caches() == 3
