"""The number of threads that a computation may use, and temporary limits on it."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller lists libraries)
from threadpoolctl import ThreadpoolController
lazy from joblib import cpu_count

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class _ThreadState(threading.local):
    is_serial = False


_state = _ThreadState()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def get_cpu_count() -> int:
    """Return the usable cores, given the affinity mask and a container's CPU quota."""
    return cpu_count()


@cache
def _has_cpu_restriction() -> bool:
    return get_cpu_count() < (os.cpu_count() or 1)


def apply_environment_limits(thread_count: int) -> int:
    """Return `thread_count`, or the lowest of the `THREAD_VARIABLES` if that is lower."""
    values = (os.environ.get(name, "") for name in THREAD_VARIABLES)
    return min([thread_count, *(int(value) or 1 for value in values if value.isdecimal())])


def get_thread_count() -> int:
    if _state.is_serial:
        return 1
    if libraries := _get_blas_controller().lib_controllers:
        return min(get_cpu_count(), *(library.num_threads for library in libraries))
    return apply_environment_limits(get_cpu_count())  # threadpoolctl cannot see Accelerate


def limit_to_one_thread(when: bool = True) -> AbstractContextManager[Any]:
    """Limit BLAS and kexp to one thread, for small calls on which threading is a net loss.

    Unless `when`, BLAS is limited to the usable cores, since it ignores a CPU quota.
    """
    if _state.is_serial or not (when or _has_cpu_restriction()):
        return nullcontext()
    return _ThreadLimit(1 if when else get_cpu_count())


class _ThreadLimit:
    """OpenBLAS's limit is process-wide, so only the thread that lowers it may restore it.

    Otherwise a second thread would record the lowered value as the original, and restore that.
    """

    lock = threading.Lock()

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self.limiter: AbstractContextManager[Any] = nullcontext()

    def __enter__(self) -> None:
        controller = _get_blas_controller()
        with self.lock:
            counts = [library.num_threads for library in controller.lib_controllers]
            if max(counts, default=1) > self.thread_count:
                self.limiter = controller.limit(limits=min(self.thread_count, *counts))
            self.limiter.__enter__()
        _state.is_serial = self.thread_count == 1

    def __exit__(self, *exception: Any) -> None:
        _state.is_serial = False
        with self.lock:
            self.limiter.__exit__(*exception)


if hasattr(os, "register_at_fork"):  # another thread may hold the lock during a fork
    os.register_at_fork(after_in_child=lambda: setattr(_ThreadLimit, "lock", threading.Lock()))
