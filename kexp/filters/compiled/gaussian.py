"""Weighted sums of Gaussians in one fused loop, which never stores the kernel matrix."""

import math
from typing import Any

import numba
import numpy as np

from kexp.backends.compiled import LOG2_E, STRICT_OPTIONS, compute_exp2
from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import INTEGER, MATRIX, VECTOR, compile_loop

BLOCK_CENTERS = 256  # the coordinates of this many centers stay in the L1 cache
# The coefficients of 2^r on [−½, ½] in ascending order, accurate to 2e-14.
EXP2_SERIES: Any = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@numba.njit((VECTOR,), **STRICT_OPTIONS)
def _exp2_inplace(values: Array) -> None:
    for i in range(values.size):
        values[i] = compute_exp2(values[i], EXP2_SERIES)


@compile_loop(INTEGER, INTEGER)
def _allocate_aligned(height: int, width: int) -> Array:
    """Return zeros aligned to a cache line. A vector that spans two loads at half the speed."""
    buffer = np.zeros(height * width + 8)
    start = -np.int64(buffer.ctypes.data // 8) % 8
    return buffer[start : start + height * width].reshape(height, width)


@compile_loop(MATRIX, MATRIX, MATRIX, MATRIX)
def add_gaussian_sums(points: Array, centers: Array, weights: Array, out: Array) -> None:
    """out += K @ weights, for points and centers from `RadialKernel.embed_inputs`.

    Points are processed in pairs and coordinates in fours, padded with zeros, to share loads.
    """
    size = points.shape[1]
    padded_size = 4 * math.ceil(size / 4)
    A, C = (
        np.zeros((len(points) + len(points) % 2, padded_size)),
        _allocate_aligned(padded_size, BLOCK_CENTERS),
    )
    for i in range(len(points)):
        for j in range(size):  # the last two columns are swapped
            A[i, j if j < size - 2 else 2 * size - 3 - j] = LOG2_E * points[i, j]
    W, values = (
        _allocate_aligned(weights.shape[1], BLOCK_CENTERS),
        _allocate_aligned(1, 2 * BLOCK_CENTERS)[0],
    )
    for left in range(0, len(centers), BLOCK_CENTERS):
        width = min(BLOCK_CENTERS, len(centers) - left)
        for k in range(width):
            for j in range(size):
                C[j, k] = centers[left + k, j]
            for t in range(len(W)):
                W[t, k] = weights[left + k, t]
        for i in range(0, len(A), 2):
            for j in range(0, padded_size, 4):
                a, b, c, d = A[i, j], A[i, j + 1], A[i, j + 2], A[i, j + 3]
                e, f, g, h = A[i + 1, j], A[i + 1, j + 1], A[i + 1, j + 2], A[i + 1, j + 3]
                for k in range(BLOCK_CENTERS):
                    p, q, r, s = C[j, k], C[j + 1, k], C[j + 2, k], C[j + 3, k]
                    first_sum, second_sum = (
                        (values[k], values[BLOCK_CENTERS + k]) if j else (0.0, 0.0)
                    )
                    values[k] = first_sum + a * p + b * q + c * r + d * s
                    values[BLOCK_CENTERS + k] = second_sum + e * p + f * q + g * r + h * s
            _exp2_inplace(values)
            for t in range(len(W)):
                first_sum, second_sum = 0.0, 0.0
                for k in range(width):
                    first_sum += values[k] * W[t, k]
                    second_sum += values[BLOCK_CENTERS + k] * W[t, k]
                out[i, t] += first_sum
                if i + 1 < len(out):
                    out[i + 1, t] += second_sum
