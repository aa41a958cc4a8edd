"""The loop of sliding-window KRLS."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.budget import GROUP_COLUMNS
from kexp.filters.compiled.signatures import INTEGER, MATRIX, VECTOR, compile_loop


@compile_loop(MATRIX, VECTOR, INTEGER, MATRIX, MATRIX, MATRIX)
def slide_window(
    K: Array, ridges: Array, max_size: int, factor: Array, rhs: Array, errors: Array
) -> None:
    """Append each row to the upper Cholesky factor R of the window, and delete the oldest.

    The columns of K and the indices of `factor` and `rhs` = R⁻ᵀy are the initial window, then the
    block, so the window moves down the diagonal. `factor` is padded with zeros to whole groups.
    `errors` holds the targets on entry.

    One pass over R solves for the new column, and rotates the oldest row into the others. That
    rank-one update is backward stable.
    """
    start, target_count = 0, rhs.shape[1]
    column, oldest, oldest_rhs = (
        np.zeros(len(factor)),
        np.zeros(len(factor)),
        np.zeros(target_count),
    )
    for i in range(len(K)):
        end = K.shape[1] - len(K) + i
        # An unsigned index needs no test for wraparound, which would prevent vectorization.
        stop = np.uint64(min(end + -end % GROUP_COLUMNS, len(factor)))
        for k in range(np.uint64(start), np.uint64(end)):
            column[k] = K[i, k]
        oldest[:], oldest_rhs[:] = 0.0, 0.0
        pivot, oldest_entry, is_full = K[i, end] + ridges[i], 0.0, end - start == max_size
        for j in range(start, end):
            diagonal, leading = factor[j, j], oldest[j]
            z, inverse = column[j] * (1 / diagonal), 1 / np.sqrt(diagonal**2 + leading**2)
            cosine, sine = diagonal * inverse, leading * inverse
            if not is_full:
                cosine, sine = 1.0, 0.0
            elif j == start:  # moves this row to `oldest`
                cosine, sine = 0.0, -1.0
            for k in range(np.uint64(j // GROUP_COLUMNS * GROUP_COLUMNS), stop):
                entry, value = factor[j, k], oldest[k]
                column[k] -= z * entry
                factor[j, k] = cosine * entry + sine * value
                oldest[k] = cosine * value - sine * entry
            factor[j, end] = cosine * z + sine * oldest_entry
            oldest_entry, pivot = cosine * oldest_entry - sine * z, pivot - z * z
            for t in range(target_count):
                entry, value = rhs[j, t], oldest_rhs[t]
                errors[i, t] -= z * entry
                rhs[j, t] = cosine * entry + sine * value
                oldest_rhs[t] = cosine * value - sine * entry
        pivot = max(pivot, ridges[i])
        factor[end, end] = norm = np.sqrt(pivot + oldest_entry**2)
        for t in range(target_count):
            rhs[end, t] = (errors[i, t] + oldest_entry * oldest_rhs[t]) / norm
        start += is_full
