"""The loop of the kernel affine projection filter."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import (
    FLOAT,
    INTEGER,
    MASK,
    MATRIX,
    VECTOR,
    compile_loop,
)

MIN_RELATIVE_EPSILON = 1e-12  # of ‖k‖²: with repeated rows, a smaller pivot is rounding error


@compile_loop(MATRIX, VECTOR, FLOAT, FLOAT, INTEGER, MASK)
def select_incoherent_rows(
    K: Array, norms: Array, constant: float, coherence: float, max_size: int, is_center: Array
) -> None:
    """Extend `is_center`, which covers the columns of K: the initial centers, then the block.

    `norms` holds √k(x, x) for each column. K includes the intercept's `constant`.
    """
    first_column = size = K.shape[1] - len(K)
    for i in range(len(K)):
        column = first_column + i
        is_selected = size < max_size and (size == 0 or norms[column] > 0)
        for j in range(column if is_selected else 0):
            if is_center[j] and abs(K[i, j] - constant) > coherence * norms[column] * norms[j]:
                is_selected = False
                break
        is_center[column] = is_selected
        size += is_selected


@compile_loop(MATRIX, MATRIX, MASK, INTEGER, FLOAT, FLOAT, MATRIX, MATRIX)
def run_kap(
    H: Array,
    targets: Array,
    adds_center: Array,
    order: int,
    step: float,
    epsilon: float,
    weights: Array,
    errors: Array,
) -> None:
    """H and `targets` hold the earlier rows that are still in use, then the block.

    The columns of H and of `weights`, which has a row per target, are the final centers.
    """
    size = H.shape[1] - adds_center.sum()
    L, solution = np.empty((order, order)), np.empty(order)
    for i in range(len(errors)):
        size += adds_center[i]
        end = len(H) - len(errors) + i + 1
        count = min(order, end)
        first = end - count
        for a in range(count):  # the Cholesky factor of epsilon·I + HHᵀ
            for b in range(a + 1):
                total = 0.0
                for j in range(size):
                    total += H[first + a, j] * H[first + b, j]
                floor = max(epsilon, MIN_RELATIVE_EPSILON * total)
                for c in range(b):
                    total -= L[a, c] * L[b, c]
                L[a, b] = total / L[b, b] if b < a else np.sqrt(max(total, 0.0) + floor)
        for t in range(len(weights)):
            for a in range(count):
                total = targets[first + a, t]
                for j in range(size):
                    total -= H[first + a, j] * weights[t, j]
                errors[i, t] = total  # the last one is this row's
                for b in range(a):
                    total -= L[a, b] * solution[b]
                solution[a] = total / L[a, a]
            for a in range(count - 1, -1, -1):
                for b in range(a + 1, count):
                    solution[a] -= L[b, a] * solution[b]
                solution[a] /= L[a, a]
                gain = step * solution[a]
                for j in range(size):
                    weights[t, j] += gain * H[first + a, j]
