"""Out-of-sample predictions for many ridges from one decomposition."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kexp.backends.elementwise import as_float32, is_in_float32_range
from kexp.backends.linalg import factor_cholesky, solve_cholesky
from kexp.core.arrays import EPS, Array
from kexp.core.grouping import sum_by_group
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet

# "mean" is CMAC's: the targets are centered first, and the fit has no intercept of its own.
type InterceptMode = Literal["free", "mean", "none"]

MAX_SHARED_DECOMPOSITIONS = 32
MIN_FLOAT32_RIDGE = 5e-8  # relative to the trace


@dataclass(frozen=True)
class Design:
    """The kernel matrix of some rows, or their features. Leave-one-out overwrites it."""

    matrix: Array
    is_kernel: bool


_decompositions: ContextVar[dict[bytes, Any] | None] = ContextVar("decompositions", default=None)


@contextmanager
def share_decompositions() -> Iterator[None]:
    """Reuse the eigendecompositions of equal matrices, as the searches of several targets have."""
    token = _decompositions.set({})
    try:
        yield
    finally:
        _decompositions.reset(token)


def _decompose_matrix(matrix: Array) -> tuple[Array, Array]:
    if (cache := _decompositions.get()) is None:
        return np.linalg.eigh(matrix)
    key = hashlib.sha256(np.ascontiguousarray(matrix).data).digest()
    # Reinserting keeps the dictionary in order of last use.
    cache[key] = cache.pop(key, None) or np.linalg.eigh(matrix)
    if len(cache) > MAX_SHARED_DECOMPOSITIONS:
        del cache[next(iter(cache))]
    return cache[key]


def predict_leave_one_out(
    design: Design,
    data: TrainingSet,
    units: Array,
    ridges: Array,
    intercept: InterceptMode,
    allow_float32: bool = False,
) -> Array:
    """Return each row's prediction by the fit to the others, with shape (ridges, rows, targets).

    With `allow_float32`, errors have about three correct digits, enough to rank candidates.
    `design` is that of `data.merge_duplicates()`. Rows with equal `units` are left out together.
    """
    original, (data, groups) = data, data.merge_duplicates()
    center = 0.0 if intercept == "none" else compute_column_mean(data.targets, data.weights)
    rhs = replace(data, targets=data.targets - center).build_rhs()
    n, width = design.matrix.shape
    if not design.is_kernel and (width >= n - 1 or (width > n / 3 and ridges.min() > 0)):
        design = Design(design.matrix @ design.matrix.T, True)
    if not design.is_kernel:
        solved, diagonal = _solve_by_svd(design.matrix, data, rhs, ridges, intercept)
    elif len(ridges) == 1:
        solved, diagonal = _solve_by_cholesky(
            data.apply_root_to_matrix(design.matrix), rhs, ridges[0], allow_float32
        )
    else:
        solved, diagonal = _solve_by_eigenvectors(
            data.apply_root_to_matrix(design.matrix), rhs, ridges
        )

    # With S the smoother, `solved` is (I − S)·rhs, and `diagonal` is that of I − S.
    ones, solved_ones, errors = rhs[:, :1], solved[:, :, :1], solved[:, :, 1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        if intercept == "free":
            ones_product = ones.T @ solved_ones
            errors = errors - solved_ones * (ones.T @ errors) / ones_product
            diagonal = diagonal - solved_ones**2 / ones_product
        sums = sum_by_group(
            units, original.apply_root_transpose(original.build_rhs()), units.max() + 1
        )[units]
        weight, mean = sums[:, :1], sums[:, 1:] / sums[:, :1]
        errors = (errors / ones)[:, groups] + (mean - data.targets[groups])
        if intercept == "mean":
            shift = weight * (mean - center) / ((ones**2).sum() - weight)
            errors += (solved_ones / ones)[:, groups] * shift
        # A unit has this fraction of the weight at its input, and so of that input's leverage.
        fraction = (
            np.ones_like(weight) if data.weights is None else weight / data.weights[groups, None]
        )
        denominator = 1 - fraction + fraction * diagonal[:, groups]
        return mean - errors / np.where(denominator > 0, denominator, np.nan)


def predict_folds(
    design: Design,
    data: TrainingSet,
    folds: list[tuple[Array, Array]],
    ridges: Array,
    intercept: InterceptMode,
) -> Array:
    """Return each fold's held-out predictions, with shape (ridges, held-out rows, targets)."""
    matrix = design.matrix if design.is_kernel else design.matrix @ design.matrix.T
    predictions = []
    for train, test in folds:
        fitted = data[train]
        center = 0.0 if intercept == "none" else compute_column_mean(fitted.targets, fitted.weights)
        rhs = replace(fitted, targets=fitted.targets - center).build_rhs()
        values, vectors = np.linalg.eigh(fitted.apply_root_to_matrix(matrix[np.ix_(train, train)]))
        min_ridge = max(EPS * values.sum(), 1e-100)
        gains = 1 / (np.maximum(values, 0) + np.maximum(ridges, min_ridge)[:, None])
        solved = _apply_spectral_filter(vectors, gains, rhs)[0]
        dual, offset = solved[:, :, 1:], 0.0
        if intercept == "free":
            offset = rhs[:, :1].T @ dual / (rhs[:, :1].T @ solved[:, :, :1])
            dual = dual - solved[:, :, :1] * offset
        predictions.append(
            fitted.apply_root(matrix[np.ix_(train, test)]).T @ dual + offset + center
        )
    return np.concatenate(predictions, axis=1)


def _solve_by_cholesky(
    matrix: Array, rhs: Array, ridge: float, allow_float32: bool
) -> tuple[Array, Array]:
    if (
        allow_float32
        and ridge > MIN_FLOAT32_RIDGE * np.trace(matrix)
        and is_in_float32_range(matrix[0, 0])
    ):
        matrix = as_float32(matrix)
    factor, ridge = factor_cholesky(matrix, ridge)
    solved = solve_cholesky(factor, rhs)
    invert = lapack.get_lapack_funcs("trtri", [factor])
    inverse = invert(factor, lower=True, overwrite_c=True)[0].T
    diagonal = np.array([row[i:] @ row[i:] for i, row in enumerate(inverse)], float)
    return ridge * solved[None], ridge * diagonal[None, :, None]


def _solve_by_eigenvectors(matrix: Array, rhs: Array, ridges: Array) -> tuple[Array, Array]:
    values, vectors = _decompose_matrix(matrix)
    min_ridge = max(EPS * values.sum(), 1e-100)
    ridges = np.maximum(ridges, min_ridge)[:, None]
    gains = ridges / (np.maximum(values, 0) + ridges)
    return _apply_spectral_filter(vectors, gains, rhs)


def _solve_by_svd(
    features: Array, data: TrainingSet, rhs: Array, ridges: Array, intercept: InterceptMode
) -> tuple[Array, Array]:
    if intercept == "free":
        features = features - compute_column_mean(features, data.weights)
    features = data.apply_root(features)
    if not ridges.any():  # only the span counts, so the columns may be normalized
        features = features / np.maximum(np.linalg.norm(features, axis=0), 1e-300)
    vectors, values, _ = linalg.svd(features, full_matrices=False)
    is_nonzero = values > EPS * len(features) * values[0]
    gains = values[is_nonzero] ** 2 / (values[is_nonzero] ** 2 + ridges[:, None])
    fitted, leverage = _apply_spectral_filter(vectors[:, is_nonzero], gains, rhs)
    return rhs - fitted, 1 - leverage


def _apply_spectral_filter(vectors: Array, gains: Array, rhs: Array) -> tuple[Array, Array]:
    """Return U·diag(g)·Uᵀ·rhs and the diagonal of U·diag(g)·Uᵀ, for each row g of `gains`."""
    spectra = gains[:, :, None] * (vectors.T @ rhs)
    applied = np.moveaxis(np.tensordot(vectors, spectra, (1, 1)), 0, 1)
    return applied, (gains @ (vectors**2).T)[:, :, None]
