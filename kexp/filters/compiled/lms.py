"""The loops of LMS and RLMS."""

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    READONLY_MATRIX,
    READONLY_VECTOR,
    VECTOR,
    compile_loop,
)


@compile_loop(READONLY_MATRIX, VECTOR, READONLY_VECTOR, FLOAT, VECTOR)
def run_lms(X: Array, errors: Array, steps: Array, constant: float, w: Array) -> None:
    """`errors` holds the targets on entry. The last weight belongs to the `constant` input."""
    size = X.shape[1]
    bias, first_gain, second_gain, first_row, second_row = w[size], 0.0, 0.0, 0, 0
    # Each output depends on the last update, so one loop applies two updates and sums two outputs.
    for i in range(0, len(X), 2):
        next_row = min(i + 1, len(X) - 1)
        output, next_output, product = 0.0, 0.0, 0.0
        for j in range(size):
            weight, x, next_x = w[j], X[i, j], X[next_row, j]
            w[j] = weight = weight + first_gain * X[first_row, j] + second_gain * X[second_row, j]
            output += weight * x
            next_output += weight * next_x
            product += x * next_x
        errors[i] -= output + bias
        first_gain, second_gain, first_row, second_row = steps[i] * errors[i], 0.0, i, next_row
        if next_row > i:
            errors[next_row] -= next_output + bias + first_gain * (product + constant)
            second_gain = steps[next_row] * errors[next_row]
        bias += (first_gain + second_gain) * constant
    for j in range(size):
        w[j] += first_gain * X[first_row, j] + second_gain * X[second_row, j]
    w[size] = bias


@compile_loop(
    READONLY_MATRIX, VECTOR, READONLY_VECTOR, FLOAT, VECTOR, VECTOR, INTEGER, FLOAT, BOOLEAN
)
def run_rlms(
    X: Array,
    errors: Array,
    steps: Array,
    constant: float,
    w: Array,
    means: Array,
    update_count: int,
    penalty: float,
    penalizes_outputs: bool,
) -> None:
    """As `run_lms`. `means` holds the running means of the inputs, then that of the errors."""
    size = X.shape[1]
    for i in range(len(X)):
        fraction = 1 / (update_count + i + 1)
        output, deviation = 0.0, 0.0
        for j in range(size):
            means[j] += fraction * (X[i, j] - means[j])
            output += w[j] * X[i, j]
            deviation += w[j] * (X[i, j] - means[j])
        errors[i] -= output + w[size]
        means[size] += fraction * (errors[i] - means[size])
        error_gain = steps[i] * errors[i]
        c = -deviation if penalizes_outputs else errors[i] - means[size]
        variance_gain = steps[i] * penalty * c
        for j in range(size):
            w[j] += error_gain * X[i, j] + variance_gain * (X[i, j] - means[j])
        w[size] += error_gain * constant
