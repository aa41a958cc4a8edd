"""Interpolation at Chebyshev nodes on [−1, 1]."""

import math

import numpy as np

from kexp.core.arrays import Array


def count_nodes(frequency: float) -> int:
    """Return an even number of nodes that interpolate exp(i·frequency·x) to rounding error."""
    # The coefficient of degree k is the Bessel function Jₖ(frequency). It starts to decay at
    # k = frequency, on a scale of the cube root, and is below 2e-15 at this degree.
    return 2 * math.ceil((frequency + 10 * frequency ** (1 / 3) + 3.5) / 2)


def compute_nodes(count: int) -> Array:
    """Return the roots of the polynomial of degree `count`, descending and exactly symmetric."""
    return np.sin(np.pi / (2 * count) * np.arange(count - 1, -count, -2))


def evaluate_polynomials(x: Array, count: int) -> Array:
    """Return Tₖ(x) for each k below `count`. Tₘ₊ₖ = 2·Tₘ·Tₖ − Tₘ₋ₖ doubles the degree per step."""
    values = np.empty((count, *x.shape))
    values[0], values[1] = 1.0, x
    degree = 1
    while (step := min(degree, count - 1 - degree)) > 0:
        higher = values[degree + 1 : degree + 1 + step]
        np.multiply(values[1 : step + 1], 2 * values[degree], out=higher)
        higher -= values[degree - step : degree][::-1]
        degree += step
    return values


def build_coefficient_matrix(count: int) -> Array:
    """Return the matrix that maps the values at `count` nodes to Chebyshev coefficients."""
    # The angles are reduced as integers, because large ones would lose digits.
    angles = np.outer(np.arange(count), np.arange(1, 2 * count, 2)) % (4 * count)
    matrix = 2 / count * np.cos(np.pi / (2 * count) * angles)
    matrix[0] /= 2
    return matrix


def build_interpolation_matrix(count: int, x: Array) -> Array:
    """Return the matrix that maps a row of values at `count` nodes to the values at `x`."""
    return build_coefficient_matrix(count).T @ evaluate_polynomials(x, count)
