"""The loops of KLMS and QKLMS."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import (
    FLOAT,
    INDICES,
    INTEGER,
    MATRIX,
    READONLY_MATRIX,
    VECTOR,
    compile_loop,
)


@compile_loop(MATRIX, VECTOR, VECTOR, VECTOR, VECTOR, VECTOR, INTEGER, FLOAT)
def run_klms(
    K: Array,
    errors: Array,
    steps: Array,
    increments: Array,
    kernel_sums: Array,
    state: Array,
    update_count: int,
    penalty: float,
) -> None:
    """`errors` holds the targets minus the earlier centers' outputs on entry.

    The variance term subtracts the same shift from every existing coefficient. So each is stored
    with the running total of the shifts added, and an output subtracts total_shift·Σk. `state`
    holds the mean error and that total.
    """
    mean_error, total_shift = state
    for i in range(len(errors)):
        output, kernel_sum = 0.0, kernel_sums[i]
        for j in range(i):
            output += K[i, j] * increments[j]
            kernel_sum += K[i, j]
        errors[i] -= output - total_shift * kernel_sum
        mean_error += (errors[i] - mean_error) / (update_count + i + 1)
        variance_gain = steps[i] * penalty * (errors[i] - mean_error)
        increments[i] = steps[i] * errors[i] + variance_gain + total_shift
        total_shift += variance_gain / (update_count + i + 1)
    state[0], state[1] = mean_error, total_shift


@compile_loop(READONLY_MATRIX, READONLY_MATRIX, VECTOR, FLOAT, INDICES)
def find_nearest_centers(
    X: Array, centers: Array, scales: Array, radius: float, indices: Array
) -> None:
    """Find each row's nearest center within `radius`. A row with none becomes a new center."""
    center_count, max_square = len(centers), radius * radius
    new_centers = np.empty_like(X)
    # The first four inputs exclude nearly every center, without a mispredicted branch.
    prefixes, prefix = np.zeros((center_count + len(X), 4)), np.zeros(4)
    s0, s1, s2, s3 = scales[:4]
    prefix_size = min(4, X.shape[1])
    for j in range(prefix_size):
        for c in range(center_count):
            prefixes[c, j] = centers[c, j]
    for i in range(len(X)):
        min_square, nearest = np.inf, center_count
        for j in range(prefix_size):
            prefix[j] = X[i, j]
        x0, x1, x2, x3 = prefix
        for c in range(center_count):
            square = ((x0 - prefixes[c, 0]) * s0) ** 2 + ((x1 - prefixes[c, 1]) * s1) ** 2
            square += ((x2 - prefixes[c, 2]) * s2) ** 2 + ((x3 - prefixes[c, 3]) * s3) ** 2
            if square <= max_square:
                for j in range(prefix_size, X.shape[1]):
                    center = centers[c, j] if c < len(centers) else new_centers[c - len(centers), j]
                    square += ((X[i, j] - center) * scales[j]) ** 2
                if square < min_square and square <= max_square:
                    min_square, nearest = square, c
        indices[i] = nearest
        if nearest == center_count:
            for j in range(X.shape[1]):
                new_centers[center_count - len(centers), j] = X[i, j]
            for j in range(prefix_size):
                prefixes[center_count, j] = X[i, j]
            center_count += 1
