"""Dense linear algebra on the CPU: Cholesky factorization, solves and structured products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from kexp.core.arrays import EPS, Array
from kexp.core.errors import FitError
from kexp.core.parallel import limit_to_one_thread, make_slices

# On several threads, OpenBLAS's symmetric update overruns its buffer on much larger matrices,
# and the process crashes.
MAX_THREADED_ORDER = 12_000
MIN_THREADED_FLOPS = 1e9  # for fewer operations, starting BLAS's threads costs more than it saves
MAX_MATRIX_ORDER = 46_000  # the limit of LAPACK's 32-bit indices
INDEFINITE_MESSAGE = "The kernel matrix is not positive definite. Raise model.ridge."


def try_cholesky(matrix: Array, ridge: Array | float) -> Array | None:
    """Factor matrix + diag(ridge) in place, overwriting the upper triangle.

    Returns LAPACK's lower factor, or None if the matrix is not positive definite.
    """
    np.fill_diagonal(matrix, matrix.diagonal() + ridge)
    potrf = lapack.get_lapack_funcs("potrf", [matrix])
    if len(matrix) <= MAX_THREADED_ORDER:
        factor, failed = potrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        return None if failed else factor
    panels = make_slices(len(matrix), MAX_THREADED_ORDER // 4)
    for i, panel in enumerate(panels):
        factored = matrix[: panel.start]
        pivot, failed = potrf(matrix[panel, panel] - factored[:, panel].T @ factored[:, panel])
        if failed:
            return None
        matrix[panel, panel] = pivot + np.tril(matrix[panel, panel], -1)
        for right in panels[i + 1 :]:
            updated = matrix[panel, right] - factored[:, panel].T @ factored[:, right]
            matrix[panel, right] = solve_triangular(pivot, updated, trans="T", check_finite=False)
    return matrix.T


def factor_cholesky(matrix: Array, ridge: float) -> tuple[Array, float]:
    """Factor matrix + ridge·I in place, raising the ridge if rounding makes that indefinite.

    Returns the factor, in the lower triangle of a Fortran-ordered array, and the ridge used.
    """
    diagonal = matrix.diagonal().copy()
    for used_ridge in list_trial_ridges(ridge, diagonal):
        factor = try_cholesky(matrix, used_ridge)
        if factor is not None and has_stable_pivots(factor.diagonal(), diagonal):
            return factor, used_ridge
        np.fill_diagonal(matrix, diagonal)
        for i in range(len(matrix)):  # the lower triangle still holds the matrix
            matrix[i, i + 1 :] = matrix[i + 1 :, i]
    raise FitError(INDEFINITE_MESSAGE)


def list_trial_ridges(ridge: float, diagonal: Array) -> list[float]:
    """Return `ridge`, then the larger ones to try on a matrix with this diagonal."""
    min_ridge = max(EPS * diagonal.sum(), np.finfo(float).tiny ** 0.5)
    return [ridge, *(max(min_ridge, ridge) * 10.0**power for power in range(6))]


def has_stable_pivots(factor_diagonal: Array, diagonal: Array) -> bool:
    """A pivot at the level of rounding error can pass LAPACK's test, but amplifies noise."""
    return bool((factor_diagonal**2 > len(diagonal) * EPS * diagonal / 4).all())


def solve_cholesky(factor: Array, rhs: Array) -> Array:
    """Return (L·Lᵀ)⁻¹·rhs."""
    if rhs.ndim == 2 and (rhs.shape[1] > 3 or len(rhs) < 200):
        return lapack.get_lapack_funcs("potrs", [factor])(factor, rhs, lower=True)[0]
    if rhs.ndim == 2:  # for a few columns, LAPACK's blocked solve is several times slower
        return np.column_stack([solve_cholesky(factor, column) for column in rhs.T])
    trsv = blas.get_blas_funcs("trsv", [factor])
    return trsv(factor, trsv(factor, rhs, lower=True), lower=True, trans=1)


def compute_row_gram(Z: Array) -> Array:
    """Return Z @ Z.T."""
    with limit_to_one_thread(len(Z) > MAX_THREADED_ORDER or len(Z) * Z.size < MIN_THREADED_FLOPS):
        return Z @ Z.T


def apply_kronecker(matrices: Sequence[Array], tensors: Array) -> Array:
    """Apply M₁ ⊗ M₂ ⊗ … to each row of `tensors`, which is a flattened tensor."""
    results = []
    for tensor in tensors:
        for matrix in matrices:  # each product also moves the next axis to the front
            tensor = tensor.reshape(matrix.shape[1], -1).T @ matrix.T
        results.append(tensor.reshape(-1))
    return results[0][None] if len(results) == 1 else np.array(results)


def multiply_by_panels(matrix: Any, upper: Any, out: Any, panel_columns: int) -> Any:
    """Set `out` to matrix @ upper, skipping most zeros of `upper`. It takes arrays or tensors."""
    for panel in make_slices(len(upper), panel_columns):
        out[:, panel] = matrix[:, : panel.stop] @ upper[: panel.stop, panel]
    return out
