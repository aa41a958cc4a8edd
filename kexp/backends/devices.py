"""Resolves `model.device`, and runs computations on that device. PyTorch loads only if used."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from kexp.backends.base import Backend
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.errors import FitError, InputError

AUTO, CPU, CUDA = "auto", "cpu", "cuda"
SESSION_MODULE = "kexp.backends.gpu.session"
# The NVIDIA driver's device files, on Linux and on WSL.
DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))
# The kernel values or features from which a prediction gains, before and after PyTorch has loaded.
MIN_COLD_VALUES, MIN_WARM_VALUES = 5e10, 5e7
# Of free device memory, for the first attempt and for each retry after it runs out.
MEMORY_FRACTIONS = (0.85, 0.3, 0.05)

_prediction_device: ContextVar[str] = ContextVar("prediction_device", default=CPU)
_active_backend: ContextVar[Backend] = ContextVar("active_backend", default=NUMPY_BACKEND)


def _find_missing_requirement() -> str | None:
    if missing := [name for name in ("torch", "triton") if find_spec(name) is None]:
        return f"{missing[0]} is not installed"
    if not any(path.exists() for path in DRIVER_FILES):
        return "no NVIDIA GPU was found"
    return None


@cache
def find_gpu_problem() -> str | None:
    """Return the reason that no GPU can be used, or None if one can."""
    if problem := _find_missing_requirement():
        return problem
    from kexp.backends.gpu import session

    return session.find_cuda_problem()


def check_device(requested: str) -> None:
    """Raise `InputError` if `requested` is cuda, and that is not available."""
    if requested == CUDA:
        _reject_problem(find_gpu_problem())


def count_gpus() -> int:
    """Raise `InputError` if there is none. CUDA is not started, so the process may still fork."""
    _reject_problem(_find_missing_requirement())
    count = len(list(DRIVER_FILES[0].parent.glob("nvidia[0-9]*")))
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        count = min(count, len(visible.split(",")))
    return max(count, 1)


def _reject_problem(problem: str | None) -> None:
    if problem:
        raise InputError(
            f"model.device=cuda needs an NVIDIA GPU and the kexp[gpu] extra, but {problem}. "
            "Install kexp[gpu] on a machine with a GPU, or use model.device=auto."
        )


def select_device(requested: str, gains_from_gpu: bool) -> str:
    """Return the device to use. Without a usable GPU, that is the CPU whatever was requested."""
    if requested == CPU or (requested == AUTO and not gains_from_gpu) or find_gpu_problem():
        return CPU
    from kexp.backends.gpu import session

    return CUDA if requested == CUDA or session.has_benchmarked_architecture() else CPU


def get_active_backend() -> Backend:
    """Return the back end of the enclosing `run_on_device` call, or else the CPU's."""
    return _active_backend.get()


def run_on_device[Result](
    compute: Callable[[Backend], Result], requested: str, gains_from_gpu: bool
) -> Result:
    """Return `compute(backend)`, which is repeated with less memory if the GPU runs out."""
    active = _active_backend.get()
    if active is not NUMPY_BACKEND or select_device(requested, gains_from_gpu) == CPU:
        return compute(active)
    from kexp.backends.gpu import session

    for fraction in MEMORY_FRACTIONS:
        try:
            with session.reserve_backend(fraction) as backend, _set_value(_active_backend, backend):
                return compute(backend)
        except RuntimeError as error:
            if not session.is_out_of_memory(error):
                raise
        session.release_memory()  # only now, since the traceback referenced the arrays
    if requested == AUTO:
        return compute(NUMPY_BACKEND)
    raise FitError(
        f"With model.device=cuda, the GPU ran out of memory in {len(MEMORY_FRACTIONS)} attempts. "
        "Free its memory, use a smaller model, or use model.device=cpu."
    )


@contextmanager
def _set_value[Value](variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def predict_on_device(requested: str) -> AbstractContextManager[None]:
    """Return a context in which large evaluations of a fitted function may use that device."""
    return _set_value(_prediction_device, requested)


def run_prediction[Result](compute: Callable[[Backend], Result], value_count: float) -> Result:
    """Return `compute(backend)`, which evaluates `value_count` kernel values or features."""
    if value_count < MIN_WARM_VALUES:
        return compute(NUMPY_BACKEND)
    gains_from_gpu = value_count >= MIN_COLD_VALUES or SESSION_MODULE in sys.modules
    return run_on_device(compute, _prediction_device.get(), gains_from_gpu)
