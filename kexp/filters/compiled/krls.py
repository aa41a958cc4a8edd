"""The loop of KRLS."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import MASK, MATRIX, VECTOR, compile_loop


@compile_loop(MATRIX, MATRIX, VECTOR, VECTOR, MATRIX, MASK)
def select_pivots(
    residual: Array,
    gram: Array,
    thresholds: Array,
    rounding_levels: Array,
    features: Array,
    is_selected: Array,
) -> None:
    """Run a Cholesky factorization in row order, skipping each pivot up to its threshold.

    `gram` holds the dot products of the rows' coefficients on the centers. Only the lower triangles
    of `residual` and `gram` are updated.
    """
    selected_count = 0
    for i in range(len(residual)):
        pivot, square = residual[i, i], 1 + gram[i, i]
        is_selected[i] = pivot > max(thresholds[i], rounding_levels[i] * square)
        if not is_selected[i]:
            continue
        for j in range(i, len(residual)):
            features[j, selected_count] = residual[j, i] / np.sqrt(pivot)
        for j in range(i + 1, len(residual)):
            for k in range(i + 1, j + 1):
                first, second = residual[j, i] / pivot, residual[k, i] / pivot
                residual[j, k] -= first * residual[k, i]
                gram[j, k] += first * (second * square - gram[k, i]) - second * gram[j, i]
        selected_count += 1
