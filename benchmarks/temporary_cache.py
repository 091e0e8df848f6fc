"""Keeps a benchmark out of the user's cache."""

import atexit
import os
import shutil
import tempfile

from morphnode.render.disk_cache import DIRECTORY_VARIABLE


def use_temporary_cache() -> None:
    """Give this process and its later subprocesses an empty cache, which is deleted at exit."""
    directory = os.environ[DIRECTORY_VARIABLE] = tempfile.mkdtemp(prefix="morphnode-cache-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
