"""On Windows, ONNX Runtime uses the C++ runtime that its host has loaded, and crashes on an old one."""

import ctypes
import re
import struct
import sys
from importlib import metadata

from ..core.errors import MorphError

Version = tuple[int, ...]

FIRST_AFFECTED_ONNX_RUNTIME = (1, 21)
MIN_CPP_RUNTIME = (14, 40)
CPP_RUNTIME_LIBRARY = "msvcp140.dll"


def require_cpp_runtime() -> None:
    """Raise `MorphError` if importing ONNX Runtime would crash this process."""
    if "onnxruntime" in sys.modules or (cpp_version := _get_cpp_runtime_version()) >= MIN_CPP_RUNTIME:
        return
    onnx_runtime_version = _get_onnx_runtime_version()
    if onnx_runtime_version >= FIRST_AFFECTED_ONNX_RUNTIME:
        raise MorphError(
            f"ONNX Runtime {_format_version(onnx_runtime_version)} needs version"
            f" {_format_version(MIN_CPP_RUNTIME)} of Microsoft's C++ runtime and this program has"
            f" {_format_version(cpp_version)}: use Blender 5.2 or later, or else ONNX Runtime 1.20.1."
        )


def _get_onnx_runtime_version() -> Version:
    """Return the version of the first copy on `sys.path`, which may belong to another add-on."""
    for directory in sys.path:
        for name in ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml"):
            for distribution in metadata.distributions(name=name, path=[directory]):
                return tuple(map(int, re.findall(r"\d+", distribution.version)[:2]))
    return ()


def _get_cpp_runtime_version() -> Version:
    """Return the version of the loaded copy, or else of the one that would load.

    If there is none, return `MIN_CPP_RUNTIME`, so that the import raises its own error.
    """
    if sys.platform != "win32":
        return MIN_CPP_RUNTIME
    try:
        library = ctypes.WinDLL(CPP_RUNTIME_LIBRARY)
    except OSError:
        return MIN_CPP_RUNTIME
    path = ctypes.create_unicode_buffer(32768)
    ctypes.WinDLL("kernel32").GetModuleFileNameW(ctypes.c_void_p(library._handle), path, len(path))
    version_api = ctypes.WinDLL("version")
    info = ctypes.create_string_buffer(version_api.GetFileVersionInfoSizeW(path, None))
    if not version_api.GetFileVersionInfoW(path, 0, len(info), info):
        return MIN_CPP_RUNTIME
    # VS_FIXEDFILEINFO holds a signature, the structure's version, then the file's version.
    minor, major = struct.unpack_from("<HH", info.raw, info.raw.index(b"\xbd\x04\xef\xfe") + 8)
    return major, minor


def _format_version(version: Version) -> str:
    return ".".join(map(str, version))
