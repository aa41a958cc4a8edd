"""Compiled products with a radial kernel, whose values exist only in registers.

Distances are scaled so that the kernel's exponential factor is 2^−u, with u the squared distance
for the Gaussian kernel and the distance for a Matérn kernel.
"""

import math
from typing import Any

import numba
import numpy as np

from kexp.backends.base import RadialProfile
from kexp.backends.compiled import IS_CACHEABLE, MIN_LOG2, ROUNDING_SHIFT
from kexp.backends.elementwise import MIN_FLOAT32_VALUE
from kexp.backends.simd import (
    clip_above,
    compute_square_root,
    load_vector,
    scale_by_power,
    store_vector,
    sum_lanes,
)
from kexp.core.arrays import Array

SUMMED_ROWS = 64  # longer sums are accumulated in float64
LOG_2 = math.log(2)
MIN_FLOAT32_LOG2 = math.log2(MIN_FLOAT32_VALUE)
FLOAT32_ROUNDING_SHIFT = 1.5 * 2.0**23
SIGNATURE = (
    "(i8, b1, f8, {t}[:, ::1], {t}[:, ::1], {t}[:, ::1], {t}[:, ::1], "
    "f8[:, ::1], f8[:, ::1], {t}[:, ::1])"
)


def _fit_power_series(degree: int) -> tuple[float, ...]:
    """Return the ascending coefficients of a near-minimax polynomial for 2^−r on [−½, ½]."""
    taylor = np.polynomial.Polynomial([(-LOG_2) ** k / math.factorial(k) for k in range(20)])
    chebyshev = taylor.convert([-0.5, 0.5], np.polynomial.Chebyshev).truncate(degree + 1)
    return tuple(chebyshev.convert(kind=np.polynomial.Polynomial).coef.tolist())


FLOAT32_SERIES, FLOAT64_SERIES = _fit_power_series(5), _fit_power_series(11)


@numba.njit(inline="always")
def _compute_negative_power(u: Any, series: tuple[float, ...], shift: float) -> Any:
    rounded = u * -1.0 + shift
    fraction = u + (rounded - shift)
    value = fraction * series[-1] + series[-2]
    for k in range(len(series) - 3, -1, -1):
        value = value * fraction + series[k]
    return scale_by_power(value, rounded)


@numba.njit(inline="always")
def _compute_profile(squares: Any, profile: int, is_float32: bool) -> Any:
    u = squares if profile == RadialProfile.GAUSSIAN else compute_square_root(squares)
    if is_float32:
        u = clip_above(u, -MIN_FLOAT32_LOG2)
        values = _compute_negative_power(u, FLOAT32_SERIES, FLOAT32_ROUNDING_SHIFT)
    else:
        u = clip_above(u, -MIN_LOG2)
        values = _compute_negative_power(u, FLOAT64_SERIES, ROUNDING_SHIFT)
    if profile == RadialProfile.MATERN_32:
        values = values * (u * LOG_2 + 1.0)
    elif profile == RadialProfile.MATERN_52:
        values = values * ((u * (LOG_2**2 / 3) + LOG_2) * u + 1.0)
    return values


@numba.njit([SIGNATURE.format(t=name) for name in ("f4", "f8")], nogil=True, cache=IS_CACHEABLE)
def add_block_products(
    profile: int,
    by_product: bool,
    square_scale: float,
    points: Array,
    weights: Array,
    block: Array,
    block_weights: Array,
    block_sums: Array,
    point_sums: Array,
    partial_sums: Array,
) -> None:
    """Add k(block, points) @ weights to `block_sums`, and the transposed product to `point_sums`.

    `point_sums` may cover only the first points. The block's arrays have a column per SIMD lane,
    and `partial_sums` is a workspace of zeros. The others have a row per point, and an even number
    of rows. With `by_product`, a point is [‖z‖², −2z] and a lane is [‖z‖², z], instead of z,
    and z is already scaled. Otherwise `square_scale` multiplies the squared distances.
    """
    is_float32 = points.itemsize == 4
    for start in range(0, len(points), SUMMED_ROWS):
        for i in range(start, min(start + SUMMED_ROWS, len(points)), 2):
            coordinates = load_vector(block, 0)
            if by_product:
                first, second = coordinates + points[i, 0], coordinates + points[i + 1, 0]
                for j in range(1, len(block)):
                    coordinates = load_vector(block, j)
                    first = coordinates * points[i, j] + first
                    second = coordinates * points[i + 1, j] + second
            else:
                a, b = coordinates - points[i, 0], coordinates - points[i + 1, 0]
                first, second = a * a, b * b
                for j in range(1, len(block)):
                    coordinates = load_vector(block, j)
                    a, b = coordinates - points[i, j], coordinates - points[i + 1, j]
                    first, second = a * a + first, b * b + second
                first, second = first * square_scale, second * square_scale
            first = _compute_profile(first, profile, is_float32)
            second = _compute_profile(second, profile, is_float32)
            for k in range(len(partial_sums)):
                sums = first * weights[i, k] + load_vector(partial_sums, k)
                store_vector(partial_sums, k, second * weights[i + 1, k] + sums)
                if i < len(point_sums):
                    lane_weights = load_vector(block_weights, k)
                    point_sums[i, k] += sum_lanes(first * lane_weights)
                    point_sums[i + 1, k] += sum_lanes(second * lane_weights)
        for k in range(len(partial_sums)):
            for lane in range(partial_sums.shape[1]):
                block_sums[k, lane] += partial_sums[k, lane]
                partial_sums[k, lane] = 0
