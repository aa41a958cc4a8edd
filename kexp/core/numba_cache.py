"""Whether Numba can store compiled code."""

from collections.abc import Callable

import numba


def is_cacheable(function: Callable[..., object]) -> bool:
    """Whether Numba finds a writable cache directory for the module that defines `function`.

    With a read-only install and home directory it finds none, and `cache=True` would raise.
    """
    try:
        numba.njit(cache=True)(function)
    except RuntimeError:
        return False
    return True
