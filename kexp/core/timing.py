"""A clock for fit and prediction times, which excludes imports.

A `lazy import` runs at first use, which may be in the middle of a fit. Numba functions declare
their signatures, so they compile during their module's import and are excluded too.
"""

import builtins
import threading
import time
from functools import cache
from typing import Any


class _ImportTime(threading.local):
    seconds = 0.0


_import_time = _ImportTime()


@cache
def _install_import_timer() -> None:
    """Wrap `__import__`, which both eager and lazy imports call."""
    original_import = builtins.__import__

    def import_timed(*args: Any, **kwargs: Any) -> Any:
        earlier_seconds, start = _import_time.seconds, time.perf_counter()
        try:
            return original_import(*args, **kwargs)
        finally:
            # Assigning, not adding, counts nested imports once.
            _import_time.seconds = earlier_seconds + time.perf_counter() - start

    builtins.__import__ = import_timed


def read_work_clock() -> float:
    """Return `time.perf_counter()`, minus this thread's import time since the first call."""
    _install_import_timer()
    return time.perf_counter() - _import_time.seconds
