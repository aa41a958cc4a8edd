"""The compiled free run of a model that `terms.flatten_model` has converted."""

import numba
import numpy as np

from kexp.backends.compiled import FASTMATH_OPTIONS, IS_CACHEABLE, compute_cos_sin, exp_inplace
from kexp.core.arrays import Array
from kexp.estimators.simulation.terms import CONSTANT, FOURIER, GAUSSIAN, MONOMIAL, POWER


@numba.njit(**FASTMATH_OPTIONS)
def _compute_dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@numba.njit(**FASTMATH_OPTIONS)
def _project_inputs(z: Array, vectors: Array, start: int, initial: float, out: Array) -> None:
    for j in range(len(out)):
        out[j] = initial
    for i in range(len(z)):
        row, value = vectors[i, start:], z[i]
        for j in range(len(out)):
            out[j] += value * row[j]


@numba.njit(**FASTMATH_OPTIONS)
def _compute_units(
    kind: int, degree: int, z: Array, vectors: Array, start: int, out: Array, phases: Array
) -> None:
    count = len(out)
    if kind == CONSTANT:
        out[0] = 1.0
    elif kind == GAUSSIAN:
        for j in range(count):
            out[j] = 0.0
        for i in range(len(z)):
            row, value = vectors[i, start:], z[i]
            for j in range(count):
                out[j] -= 0.5 * (value - row[j]) * (value - row[j])
        exp_inplace(out)
    elif kind == POWER:
        _project_inputs(z, vectors, start, 1.0, out)
        for j in range(count):
            out[j] = out[j] ** degree
    elif kind == FOURIER:
        half = phases[: count // 2]
        _project_inputs(z, vectors, start, 0.0, half)
        compute_cos_sin(half.reshape((1, count // 2)), 1.0, out.reshape((1, count)))
    elif kind == MONOMIAL:
        for j in range(len(z)):
            out[j] = z[j]
        for j in range(len(z), count):
            out[j] = z[int(vectors[0, start + j])] * out[int(vectors[1, start + j])]


# Without fastmath, so that the test for divergence sees NaN.
@numba.njit(cache=IS_CACHEABLE, nogil=True)
def run_loop(
    X: Array,
    steps: Array,
    links: Array,
    scaling: Array,
    lower: Array,
    upper: Array,
    outputs: Array,
    affine: Array,
    terms: Array,
    origins: Array,
    scales: Array,
    vectors: Array,
    weights: Array,
) -> bool:
    """Add the predictions to `outputs`, and return whether all are within the limits."""
    input_count, target_count = X.shape[1], len(weights)
    x, z, mapped = np.ones(input_count + 1), np.empty(input_count), np.zeros(len(affine))
    units, phases = np.empty(weights.shape[1]), np.empty(weights.shape[1])
    for t in range(len(X)):
        for i in range(input_count):
            x[i] = X[t, i]
        for k in range(len(links)):
            if links[k, 2] <= steps[t]:
                value = outputs[t - links[k, 2], links[k, 1]]
                x[links[k, 0]] = (value - scaling[k, 0]) / scaling[k, 1]
        if len(affine):
            for i in range(len(affine)):
                mapped[i] = _compute_dot(affine[i], x)
            for i in range(input_count):
                x[i] = mapped[i]
            for k in range(target_count):
                outputs[t, k] += mapped[input_count + k]
        start = 0
        for index in range(len(terms)):
            for i in range(input_count):
                z[i] = (x[i] - origins[index, i]) / scales[index, i]
            stop = terms[index, 2]
            _compute_units(
                terms[index, 0], terms[index, 1], z, vectors, start, units[start:stop], phases
            )
            start = stop
        for k in range(target_count):
            outputs[t, k] += _compute_dot(weights[k], units)
            if not lower[k] <= outputs[t, k] <= upper[k]:
                return False
    return True
