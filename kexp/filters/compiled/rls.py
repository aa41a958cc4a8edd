"""The loops of recursive least squares."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import FLOAT, MATRIX, READONLY_MATRIX, VECTOR, compile_loop

# Fractions of a feature's largest square. A pivot below the first is rounding error. Forgetting
# stops at the second, or at the ridge, so that a direction that no row excites does not drift.
MIN_RELATIVE_PIVOT, FORGETTING_FLOOR = 1e-15, 1e-9
MIN_PIVOT = 1e-250
BLOCK_ROWS = 32  # these rows reuse each row of the factor while it is in the CPU cache


@compile_loop(READONLY_MATRIX, VECTOR, FLOAT, FLOAT, MATRIX, VECTOR, VECTOR, MATRIX)
def rotate_rows(
    rows: Array,
    row_weights: Array,
    forgetting: float,
    ridge: float,
    factor: Array,
    pivots: Array,
    max_squares: Array,
    errors: Array,
) -> None:
    """Apply square-root-free Givens rotations (Gentleman 1973). This overwrites `row_weights`.

    After the rotations, a row's target columns hold its errors before the update.
    """
    size, width = factor.shape
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS].copy()
        for j in range(size):
            pivot, max_square = pivots[j], max_squares[j]
            for i in range(len(block)):
                max_square = max(max_square, rows[start + i, j] ** 2)
                min_pivot = max(
                    MIN_RELATIVE_PIVOT * max_square + MIN_PIVOT,
                    min(ridge, FORGETTING_FLOOR * max_square),
                )
                leading, old_pivot = block[i, j], max(forgetting * pivot, min_pivot)
                weighted = row_weights[start + i] * leading
                pivot = old_pivot + weighted * leading
                inverse = 1 / pivot
                cosine, sine = old_pivot * inverse, weighted * inverse
                row_weights[start + i] *= cosine
                # An unsigned index needs no test for wraparound, which would prevent vectorization.
                for k in range(np.uint64(j + 1), np.uint64(width)):
                    entry, value = factor[j, k], block[i, k]
                    factor[j, k] = cosine * entry + sine * value
                    block[i, k] = value - leading * entry
            pivots[j], max_squares[j] = pivot, max_square
        for i in range(len(block)):
            for k in range(size, width):
                errors[start + i, k - size] = block[i, k]


@compile_loop(READONLY_MATRIX, VECTOR, MATRIX, MATRIX, MATRIX)
def update_inverse(rows: Array, row_weights: Array, Z: Array, w: Array, errors: Array) -> None:
    """Update the inverse Z and the weights w by the Woodbury identity, two rows at a time."""
    size = len(Z)
    ZU, inner, G = np.empty((2, size)), np.empty((2, 2)), np.empty((2, size))
    for i in range(0, len(rows), 2):
        inner[:] = 0.0
        for a in range(2):
            for j in range(size):
                total = 0.0
                for k in range(size):
                    total += Z[j, k] * rows[i + a, k]
                ZU[a, j] = total
                inner[0, a] += row_weights[i] * rows[i, j] * total
                inner[1, a] += row_weights[i + 1] * rows[i + 1, j] * total
            inner[a, a] += 1
            for t in range(w.shape[1]):
                errors[i + a, t] = rows[i + a, size + t]
                for j in range(size):
                    errors[i + a, t] -= rows[i + a, j] * w[j, t]
        determinant = inner[0, 0] * inner[1, 1] - inner[0, 1] * inner[1, 0]
        for j in range(size):
            for a in range(2):
                solved = ZU[a, j] * inner[1 - a, 1 - a] - ZU[1 - a, j] * inner[1 - a, a]
                G[a, j] = solved * row_weights[i + a] / determinant
            for t in range(w.shape[1]):
                w[j, t] += G[0, j] * errors[i, t] + G[1, j] * errors[i + 1, t]
            for k in range(j + 1):
                Z[j, k] = Z[k, j] = Z[j, k] - G[0, j] * ZU[0, k] - G[1, j] * ZU[1, k]
