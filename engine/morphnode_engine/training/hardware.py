"""Where training runs: the device, its precision, and the other processes under torchrun."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from morphnode.core.errors import MorphError

# Parameters of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype = torch.float32
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes files and reports progress."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def to_device(self, tensor: Tensor) -> Tensor:
        """Copy `tensor` to the device without waiting for the work that is queued on it."""
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def wrap_distributed(self, network: nn.Module) -> nn.Module:
        """Return a module that averages gradients over the processes. Call it once for each backward pass."""
        if self.world_size == 1:
            return network
        return DistributedDataParallel(network, broadcast_buffers=False)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over the processes, so that all of them make the same decision."""
        maxima = torch.tensor(values, dtype=torch.float64)
        if self.world_size > 1:
            dist.all_reduce(maxima, dist.ReduceOp.MAX)
        return maxima.tolist()

    def wait_for_processes(self) -> None:
        """Block until every process has called this: a barrier on the CPU back end."""
        self.all_reduce_max(0)

    def describe_device(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        suffix = f" in {self.world_size} processes" if self.world_size > 1 else ""
        return f"{name} ({str(self.dtype).removeprefix('torch.')}){suffix}"


def is_main_process() -> bool:
    """Return whether this process has rank 0 under torchrun, or is the only one."""
    return int(os.environ.get("RANK", 0)) == 0


def select_device(name: str = "auto") -> torch.device:
    support = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available = [device_type for device_type, is_supported in support.items() if is_supported]
    if name == "auto":
        name = available[0]
    if name not in available:
        raise MorphError(
            f"PyTorch cannot use the device '{name}' here: choose from auto, {', '.join(available)}."
        )
    return torch.device(name, int(os.environ.get("LOCAL_RANK", 0))) if name == "cuda" else torch.device(name)


def select_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """For "auto", choose bfloat16 only where it is native. Emulated, it is slower than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def retain_freed_memory() -> None:
    """Stop glibc from returning large freed blocks to the system, for the rest of this process.

    A CPU step otherwise spends a seventh of its time in page faults on the same memory.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(M_MMAP_MAX, 0)


@contextmanager
def use_hardware(device_name: str, precision: str) -> Iterator[Hardware]:
    """Select the device and, under torchrun, join the process group for the duration of the block."""
    device = select_device(device_name)
    dtype = select_dtype(device, precision)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Hardware(device, dtype)
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Hardware(device, dtype, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
