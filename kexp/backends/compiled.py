"""Vectorized inner loops. NumPy's float64 exp, cos and sin are scalar on most processors."""

import math
from typing import Any

import numba
import numpy as np

from kexp.backends.elementwise import MIN_EXPONENT
from kexp.core.arrays import Array
from kexp.core.numba_cache import is_cacheable

IS_CACHEABLE = is_cacheable(lambda: None)
# Reassociation is disabled where it would cancel ROUNDING_SHIFT or merge the two parts of π.
STRICT_OPTIONS: dict[str, Any] = {
    "cache": IS_CACHEABLE,
    "nogil": True,
    "fastmath": {"contract", "nnan", "nsz"},
}
FASTMATH_OPTIONS: dict[str, Any] = {"cache": IS_CACHEABLE, "nogil": True, "fastmath": True}

ROUNDING_SHIFT = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
LOG2_E = 1 / math.log(2)
PI_HIGH = float(np.float32(math.pi))
PI_LOW = (math.pi - PI_HIGH) + math.sin(math.pi)
MIN_LOG2 = MIN_EXPONENT * LOG2_E
# Taylor coefficients in ascending order. Each series has an even number of terms.
POWER_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(14))
COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(12))
SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
SHORT_COS_SERIES, SHORT_SIN_SERIES = COS_SERIES[:8], SIN_SERIES[:6]  # for float32


@numba.njit(inline="always", **STRICT_OPTIONS)
def _evaluate_polynomial(series: tuple[float, ...], x: float) -> float:
    """Sum even and odd terms separately, which shortens the dependency chain."""
    even, odd = series[-2], series[-1]
    for k in range(len(series) - 4, -1, -2):
        even, odd = even * (x * x) + series[k], odd * (x * x) + series[k + 1]
    return even + x * odd


@numba.njit(inline="always", **STRICT_OPTIONS)
def compute_exp2(x: float, series: tuple[float, ...]) -> float:
    """Return 2^x for x up to about zero, given a series for 2^r on [−½, ½]."""
    x = x if x > MIN_LOG2 else MIN_LOG2
    rounded = x + ROUNDING_SHIFT
    fraction = np.float64(_evaluate_polynomial(series, x - (rounded - ROUNDING_SHIFT))).view(
        np.int64
    )
    return np.int64(fraction + (np.float64(rounded).view(np.int64) << 52)).view(np.float64)


@numba.njit("void(float64[::1])", **STRICT_OPTIONS)
def exp_inplace(values: Array) -> None:
    for i in range(values.size):
        values[i] = compute_exp2(values[i] * LOG2_E, POWER_SERIES)


@numba.njit([f"void(f8[:, ::1], f8, f{size}[:, ::1])" for size in (4, 8)], **STRICT_OPTIONS)
def compute_cos_sin(phases: Array, scale: float, out: Array) -> None:
    width = phases.shape[1]
    for i in range(len(phases)):
        row, cosines, sines = phases[i], out[i, :width], out[i, width:]
        for j in range(width):
            rounded = row[j] * (1 / math.pi) + ROUNDING_SHIFT
            half_turns = rounded - ROUNDING_SHIFT
            angle = (row[j] - half_turns * PI_HIGH) - half_turns * PI_LOW
            angle = angle if abs(angle) < 2.0 else 0.0  # above 1e15, a phase has no precision
            amplitude = -scale if np.float64(rounded).view(np.int64) & 1 else scale
            if out.itemsize == 4:
                cosines[j] = amplitude * _evaluate_polynomial(SHORT_COS_SERIES, angle * angle)
                sines[j] = amplitude * angle * _evaluate_polynomial(SHORT_SIN_SERIES, angle * angle)
            else:
                cosines[j] = amplitude * _evaluate_polynomial(COS_SERIES, angle * angle)
                sines[j] = amplitude * angle * _evaluate_polynomial(SIN_SERIES, angle * angle)


# A tile may be stored in float32, but its sums are accumulated in float64.
@numba.njit(
    [f"void(f{size}[:, ::1], int64, int64, f8[:, ::1], f8[:, ::1])" for size in (4, 8)],
    **FASTMATH_OPTIONS,
)
def add_symmetric_product(tile: Array, top: int, left: int, vectors: Array, out: Array) -> None:
    """Add to `out` the terms of `vectors @ K` from one tile of symmetric K and its transpose."""
    height, width = tile.shape
    transposed, quarter = 0.0 if top == left else 1.0, height // 4
    # One row from each quarter: four separate memory streams load twice as fast as one.
    for i in range(quarter):
        ib, ic, id_ = i + quarter, i + 2 * quarter, i + 3 * quarter
        a, b, c, d = tile[i], tile[ib], tile[ic], tile[id_]
        for k in range(len(vectors)):  # later vectors find the rows in the CPU cache
            x_columns, sums = vectors[k, left : left + width], out[k, left : left + width]
            va, vb = transposed * vectors[k, top + i], transposed * vectors[k, top + ib]
            vc, vd = transposed * vectors[k, top + ic], transposed * vectors[k, top + id_]
            ta = tb = tc = td = 0.0
            for j in range(width):
                ea, eb, ec, ed, x = a[j], b[j], c[j], d[j], x_columns[j]
                ta, tb, tc, td = ta + ea * x, tb + eb * x, tc + ec * x, td + ed * x
                sums[j] += ea * va + eb * vb + ec * vc + ed * vd
            out[k, top + i] += ta
            out[k, top + ib] += tb
            out[k, top + ic] += tc
            out[k, top + id_] += td
    for i in range(4 * quarter, height):
        for k in range(len(vectors)):
            for j in range(width):
                out[k, top + i] += tile[i, j] * vectors[k, left + j]
                out[k, left + j] += tile[i, j] * transposed * vectors[k, top + i]


@numba.njit("f8[:, ::1](f8[:, ::1], f8[:, ::1])", **FASTMATH_OPTIONS)
def compute_triangle_products(A: Array, B: Array) -> Array:
    """Return Π max(0, 1 − |a − b|) over the inputs, between the rows of A and the columns of B."""
    values, n_inputs = np.ones((len(A), B.shape[1])), len(B)
    for i in range(len(A)):
        row = values[i]
        for j in range(n_inputs % 2):
            for k in range(len(row)):
                row[k] = max(1 - abs(A[i, j] - B[j, k]), 0.0)
        for j in range(n_inputs % 2, n_inputs, 2):  # in pairs, which halves the stores
            a, b, first, second = A[i, j], A[i, j + 1], B[j], B[j + 1]
            for k in range(len(row)):
                row[k] *= max(1 - abs(a - first[k]), 0.0) * max(1 - abs(b - second[k]), 0.0)
    return values
