"""Finds the CUDA devices, and gives each to one computation at a time."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from kexp.backends.base import Backend
from kexp.backends.gpu.torch_backend import TorchBackend
from kexp.core.progress import report_progress

MIN_CAPABILITY = (8, 0)  # the first with float64 matrix instructions
# device=auto takes only a GPU on which the tests and the benchmark have passed.
BENCHMARKED_CAPABILITIES: frozenset[tuple[int, int]] = frozenset()
LOCK_TIMEOUT_SECONDS = 0.05


def find_cuda_problem() -> str | None:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # a CPU-only build raises the former
        return f"PyTorch cannot start CUDA ({error})"
    if not _list_devices():
        return f"no GPU has compute capability {MIN_CAPABILITY[0]}.0 or higher"
    return None


def _list_devices() -> list[int]:
    indices = range(torch.cuda.device_count())
    return [i for i in indices if torch.cuda.get_device_capability(i) >= MIN_CAPABILITY]


def has_benchmarked_architecture() -> bool:
    capabilities = map(torch.cuda.get_device_capability, _list_devices())
    return BENCHMARKED_CAPABILITIES.issuperset(capabilities)


@contextmanager
def lock_any_file(paths: list[Path]) -> Iterator[int]:
    """Wait until one of `paths` can be locked, and yield its index."""
    for index in cycle(range(len(paths))):
        lock = FileLock(paths[index])
        with suppress(Timeout):
            lock.acquire(LOCK_TIMEOUT_SECONDS)
            break
        report_progress("waiting for a GPU")
    try:
        yield index
    finally:
        lock.release()


@contextmanager
def reserve_backend(memory_fraction: float) -> Iterator[Backend]:
    """Yield a back end on a GPU that no other kexp process of this user is computing on."""
    indices, prefix = _list_devices(), f"kexp-{os.getuid()}-gpu"
    # A UUID, unlike an index, does not depend on CUDA_VISIBLE_DEVICES.
    names = [f"{prefix}-{torch.cuda.get_device_properties(i).uuid}.lock" for i in indices]
    with (
        lock_any_file([Path(tempfile.gettempdir(), name) for name in names]) as index,
        torch.cuda.device(indices[index]),
    ):
        try:
            memory_budget = memory_fraction * torch.cuda.mem_get_info()[0]
            yield TorchBackend(torch.device("cuda", indices[index]), memory_budget)
        finally:
            release_memory()


def release_memory() -> None:
    torch.cuda.empty_cache()


def is_out_of_memory(error: RuntimeError) -> bool:
    """The driver, Triton, cuBLAS and cuSOLVER report a failed allocation only in their text."""
    messages = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(m in str(error) for m in messages)
