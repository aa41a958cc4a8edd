"""The argument types and compiler options of the recursions' loops."""

from typing import Any

import numba
from numba import types

from kexp.core.numba_cache import is_cacheable

IS_CACHEABLE = is_cacheable(lambda: None)
VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
INDICES, MASK = types.int64[::1], types.boolean[::1]
# A caller's arrays may be read-only. These types accept writable ones too.
READONLY_MATRIX = types.Array(types.float64, 2, "C", readonly=True)
READONLY_VECTOR = types.Array(types.float64, 1, "A", readonly=True)
FLOAT, INTEGER, BOOLEAN = types.float64, types.int64, types.boolean


def compile_loop(*argument_types: Any) -> Any:
    """Sums may be reordered, but infinities and NaN must propagate: they indicate divergence."""
    fastmath = {"contract", "reassoc"}
    return numba.njit(
        argument_types, cache=IS_CACHEABLE, nogil=True, error_model="numpy", fastmath=fastmath
    )
