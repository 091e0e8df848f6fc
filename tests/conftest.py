import errno
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import settings

# Test modules in any directory can import the shared helpers in `support`.
sys.path.append(str(Path(__file__).parent / "support"))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

CACHE_VARIABLE = "MORPHNODE_CACHE_DIR"


def pytest_configure(config):
    """Replace the user's cache with a temporary one, for subprocesses too. Workers share compiled code."""
    cache_directory = Path(tempfile.mkdtemp(prefix="morphnode-cache-"))
    config.add_cleanup(lambda: shutil.rmtree(cache_directory, ignore_errors=True))
    if hasattr(config, "workerinput"):
        with suppress(OSError):  # Windows may not allow it
            (cache_directory / "kernels").symlink_to(Path(os.environ[CACHE_VARIABLE], "kernels"))
    else:
        (cache_directory / "kernels").mkdir()
    os.environ[CACHE_VARIABLE] = str(cache_directory)


@pytest.fixture(autouse=True)
def clear_cached_solutions():
    """No test gets a solution from an earlier one."""
    shutil.rmtree(Path(os.environ[CACHE_VARIABLE], "solutions"), ignore_errors=True)


@pytest.fixture
def hold_file_open(monkeypatch):
    """Return a context manager that keeps a file open, as a viewer would.

    Windows then refuses to move the file. On other systems `os.replace` is patched to do the same.
    """

    @contextmanager
    def hold_open(path):
        original_replace = os.replace

        def replace_unless_open(*arguments):
            if path.absolute() in (Path(argument).absolute() for argument in arguments):
                raise PermissionError(errno.EACCES, "Access is denied")
            original_replace(*arguments)

        with path.open("rb"), monkeypatch.context() as patch:
            if sys.platform != "win32":
                patch.setattr(os, "replace", replace_unless_open)
            yield

    return hold_open
