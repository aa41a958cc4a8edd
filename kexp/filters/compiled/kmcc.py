"""The loop of the kernel maximum correntropy filter."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import FLOAT, MATRIX, VECTOR, compile_loop


@compile_loop(MATRIX, VECTOR, VECTOR, FLOAT, VECTOR)
def run_kmcc(K: Array, errors: Array, steps: Array, error_scale: float, increments: Array) -> None:
    """`errors` holds the targets minus the outputs before this block on entry."""
    for i in range(len(errors)):
        error = errors[i]
        for j in range(i):
            error -= K[i, j] * increments[j]
        errors[i] = error
        increments[i] = steps[i] * error * np.exp(-0.5 * (error / error_scale) ** 2)
