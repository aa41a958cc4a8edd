"""The compiled k-means++ sampling of centers."""

import numba
import numpy as np

from kexp.backends.compiled import FASTMATH_OPTIONS
from kexp.core.arrays import Array

CHUNK_POINTS = 256


@numba.njit("i8[::1](f8[:, ::1], i8, f8[::1])", **FASTMATH_OPTIONS)
def sample_by_distance(columns: Array, first_index: int, draws: Array) -> Array:
    """Return `first_index`, and the index of one more column per uniform draw.

    A column's probability is proportional to its squared distance from the nearest sampled one.
    """
    point_count = columns.shape[1]
    indices = np.full(len(draws) + 1, first_index)
    nearest, squares = np.empty(point_count), np.empty(CHUNK_POINTS)
    # Sums by chunk vectorize, unlike a cumulative sum over all points.
    sums = np.empty((point_count - 1) // CHUNK_POINTS + 1)
    for step in range(len(draws)):
        for chunk in range(len(sums)):
            start = chunk * CHUNK_POINTS
            distances = nearest[start : start + CHUNK_POINTS]
            squares[:] = 0.0
            for j in range(len(columns)):
                center, values = columns[j, indices[step]], columns[j, start:]
                for k in range(len(distances)):
                    squares[k] += (values[k] - center) ** 2
            total = 0.0
            for k in range(len(distances)):
                distances[k] = distances[k] if step and distances[k] < squares[k] else squares[k]
                total += distances[k]
            sums[chunk] = total
        remaining, chunk = draws[step] * sums.sum(), 0
        while chunk < len(sums) - 1 and sums[chunk] < remaining:
            remaining, chunk = remaining - sums[chunk], chunk + 1
        index = chunk * CHUNK_POINTS
        while index < point_count - 1 and nearest[index] < remaining:
            remaining, index = remaining - nearest[index], index + 1
        indices[step + 1] = index
    return indices
