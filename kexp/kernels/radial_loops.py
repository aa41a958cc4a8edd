"""Compiled loops for radial kernels, which replace several passes over a tile with one."""

import math

import numba

from kexp.backends.compiled import (
    FASTMATH_OPTIONS,
    LOG2_E,
    POWER_SERIES,
    STRICT_OPTIONS,
    compute_exp2,
)
from kexp.core.arrays import Array


@numba.njit("void(f8[:, ::1], f8[:, ::1], f8[:, ::1])", **FASTMATH_OPTIONS)
def fill_exponents(A: Array, B: Array, out: Array) -> None:
    """Set `out` to −½·Σ(a − b)² between the rows of A and the columns of B."""
    remainder = len(B) % 4
    for i in range(len(A)):
        row = out[i]
        row[:] = 0.0
        for j in range(remainder):
            a, first = A[i, j], B[j]
            for k in range(len(row)):
                row[k] -= 0.5 * (a - first[k]) ** 2
        for j in range(remainder, len(B), 4):  # four inputs per store
            a, b, c, d = A[i, j], A[i, j + 1], A[i, j + 2], A[i, j + 3]
            first, second, third, fourth = B[j], B[j + 1], B[j + 2], B[j + 3]
            for k in range(len(row)):
                total = (a - first[k]) ** 2 + (b - second[k]) ** 2
                row[k] -= 0.5 * (total + (c - third[k]) ** 2 + (d - fourth[k]) ** 2)


@numba.njit("void(f8[::1], f8, f8, f8, f8)", **STRICT_OPTIONS)
def apply_matern_profile(
    values: Array, scale: float, max_square: float, linear: float, quadratic: float
) -> None:
    """Replace each value by (1 + linear·t + quadratic·t²)·exp(−t), with t² = scale·value."""
    for i in range(values.size):
        square = scale * values[i]
        square = square if square > 0.0 else 0.0
        t = math.sqrt(square if square < max_square else max_square)
        values[i] = (1 + t * (linear + t * quadratic)) * compute_exp2(-LOG2_E * t, POWER_SERIES)
