"""Compiles LLVM IR to a function for the host CPU, with llvmlite, and caches the machine code on disk."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from ...core.errors import MorphError, translate_error
from ..disk_cache import KERNEL_CACHE

_OPTIMIZATION_LEVEL = 1
_llvm_options_claimed = threading.Event()


@cache
def compile_ir(ir: str, prototype: Any) -> Callable[..., Any]:
    """Compile the function `main` in `ir`, whose `ctypes.CFUNCTYPE` is `prototype`. Calls release the GIL.

    The IR is already simplified, so no optimization passes run.
    """
    llvm = _load_llvm()
    triple, cpu_name, cpu_features = host_cpu = describe_host_cpu()
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(cpu_name, cpu_features, opt=_OPTIMIZATION_LEVEL, jit=True)
    options = llvm.llvm_version_info, host_cpu, _OPTIMIZATION_LEVEL, _get_llvm_options()
    key = hashlib.sha256(f"{options}{ir}".encode()).digest()
    if (object_code := KERNEL_CACHE.read_entry(key)) is None:
        module = llvm.parse_assembly(ir)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        object_code = machine.emit_object(module)
        KERNEL_CACHE.write_entry(key, object_code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    function: Any = prototype(engine.get_function_address("main"))
    function.engine = engine  # the engine owns the machine code, and must outlive the function
    return function


def claim_llvm_options() -> None:
    """Allow changes to LLVM's process-wide options. Call it first, and only if nothing else uses LLVM."""
    _llvm_options_claimed.set()


@cache
def describe_host_cpu() -> tuple[str, str, str]:
    """Return LLVM's target triple, CPU name and CPU features for this process."""
    llvm = _load_llvm()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), _get_cpu_features(llvm)


@cache
def _get_llvm_options() -> tuple[str, ...]:
    """Return the process-wide options, which are fixed when LLVM loads."""
    # Instruction scheduling takes a quarter of the compile time, and gains nothing on the traced order.
    return ("-enable-misched=false",) if _llvm_options_claimed.is_set() else ()


def _get_cpu_features(llvm: Any) -> str:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # unsupported on some systems, where the CPU name implies the features
        return ""
    # A scalarized gather runs no faster than the instruction, and takes far longer to compile.
    return features.flatten() + (",+fast-gather" if features.get("avx2", False) else "")


@cache
def _load_llvm() -> Any:
    try:
        from llvmlite import binding
    except (ImportError, OSError) as error:
        error.__cause__ = error.__context__  # llvmlite hides the loader's error, such as out of memory
        raise translate_error(error, MorphError(f"llvmlite could not be loaded ({error}).")) from error
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for option in _get_llvm_options():
        binding.set_option("", option)
    return binding
