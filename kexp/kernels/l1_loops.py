"""Compiled loops for the L1 distance, which no matrix product computes."""

import numba
import numpy as np

from kexp.backends.compiled import FASTMATH_OPTIONS
from kexp.core.arrays import Array


@numba.njit([f"{t}[:, ::1]({t}[:, ::1], {t}[:, ::1])" for t in ("f4", "f8")], **FASTMATH_OPTIONS)
def compute_negative_distances(A: Array, B: Array) -> Array:
    """Return −Σ|a − b| between the rows of A and the columns of B."""
    distances = np.zeros((len(A), B.shape[1]), A.dtype)
    for i in range(len(A)):
        row = distances[i]
        for j in range(len(B) % 2):
            for k in range(len(row)):
                row[k] = -abs(A[i, j] - B[j, k])
        for j in range(len(B) % 2, len(B), 2):  # in pairs, which halves the stores
            a, b, first, second = A[i, j], A[i, j + 1], B[j], B[j + 1]
            for k in range(len(row)):
                row[k] -= abs(a - first[k]) + abs(b - second[k])
    return distances


@numba.njit("f4[:, ::1](f4[:, ::1], f4[:, ::1])", **FASTMATH_OPTIONS)
def sum_signed_weights(columns: Array, weights: Array) -> Array:
    """Return Σₖ weights[i, k]·sign(columns[j, k] − columns[j, i]) for each point i and input j."""
    sums, zero = np.empty((len(weights), len(columns)), np.float32), np.float32(0)
    for i in range(len(weights)):
        row = weights[i]
        for j in range(len(columns)):
            column, total = columns[j], zero
            value = column[i]
            for k in range(len(row)):
                total += (row[k] if column[k] > value else zero) - (
                    row[k] if column[k] < value else zero
                )
            sums[i, j] = total
    return sums
