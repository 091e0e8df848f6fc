"""A tracing JIT for functions of `SamplingOperations`. `docs/jit.md` explains why it exists.

kernel    the entry point, `run_kernel`: argument signatures, the kernel cache and calls
tracing   `JitOps`, which records operations in an expression graph
graph     that graph, with common subexpression elimination and constant folding
schedule  the division of a stage into short loops
codegen   vectorized LLVM IR for each stage, with `memory` for its loads and stores and `ir` as its builder
compiler  machine code from the IR; the only module that imports llvmlite
"""

from .compiler import claim_llvm_options
from .kernel import BoundKernel, run_kernel
from .tracing import JitOps

__all__ = ["BoundKernel", "JitOps", "claim_llvm_options", "run_kernel"]
