"""Leverage: the posterior variance of f(x), in units of the noise variance, at a bounded cost."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from kexp.core.arrays import Array, compute_row_dots
from kexp.core.parallel import make_slices, map_items
from kexp.core.statistics import compute_column_rms
from kexp.core.training_set import TrainingSet
from kexp.features.base import FeatureMap
from kexp.features.kernel_basis import KernelBasis
from kexp.kernels import GaussianKernel, Kernel
from kexp.uncertainty.held_out import FOLD_COUNT, HeldOutSample

# A row costs rank² operations. Large training sets come with large test sets, so they get less.
MIN_RANK_LIMIT, MAX_RANK_LIMIT, RANK_BUDGET = 48, 256, 1.5e9
MIN_RELATIVE_RIDGE = 1e-8  # of k(x, x); below it, rounding error dominates the leverage
PIVOT_TOLERANCE = 0.01  # of the ridge
# If the centers leave more of the prior variance unexplained at typical rows, they cannot tell
# those rows from distant ones, and the kernel is widened.
MAX_UNEXPLAINED_VARIANCE, WIDENING_FACTOR, MAX_WIDENINGS = 0.1, 2.5, 16
SURROGATE_RIDGE = 0.1
MIN_RELATIVE_EIGENVALUE = 1e-12
MAX_FOLD_COUNT, FOLD_ROW_BUDGET = 20, 6000
MAX_LEVERAGE = 1e100
BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Prior:
    """The ridge model whose posterior variance is approximated."""

    space: Kernel | FeatureMap | None  # None takes a Gaussian kernel on standardized inputs
    ridge: float
    fit_intercept: bool = True


@dataclass(frozen=True)
class LeverageModel:
    """With z = φ(x)·projection: Σ (z − mean)²·variances + offset + (k(x, x) − ‖z‖²)/ridge."""

    features: Any  # φ: a `KernelBasis`, or explicit features if `ridge` is None
    projection: Array
    mean: Array
    variances: Array
    offset: float  # the intercept's share
    ridge: float | None = None  # None omits the last term

    def compute_leverage(self, X: Array) -> Array:
        def compute_block(rows: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                Z = self.features.transform_block(X[rows]) @ self.projection
                leverage = (Z - self.mean) ** 2 @ self.variances + self.offset
                if self.ridge is not None:
                    diagonal = self.features.kernel.compute_diagonal(X[rows])
                    leverage += np.maximum(diagonal - compute_row_dots(Z, Z), 0) / self.ridge
            return np.fmin(leverage, MAX_LEVERAGE)

        return np.concatenate(map_items(compute_block, make_slices(len(X), BLOCK_ROWS)))


@dataclass(frozen=True)
class LeverageFit:
    model: LeverageModel
    held_out: Array  # of each row, by a fit without that row
    prior_leverage: float  # far from every row; infinite if it has no bound
    is_exact: bool  # the posterior variance is the model's own, up to sampling


def fit_leverage(sample: HeldOutSample, prior: Prior) -> LeverageFit:
    """Return the model, with the leverage of the sample's held-out rows."""
    rank_limit = int((RANK_BUDGET / sample.training_row_count) ** 0.5)
    rank_limit = min(max(rank_limit, MIN_RANK_LIMIT), MAX_RANK_LIMIT)
    rows, indices = sample.rows, sample.design_indices
    weights = np.ones(len(indices)) if rows.weights is None else rows.weights[indices]
    prior = replace(prior, ridge=prior.ridge / weights.mean())
    # Each row of the design represents several training rows.
    weights = weights * (sample.training_row_count / weights.sum())
    if sample.is_leave_one_out:  # copies become one row, so that they are left out together
        _, first, inverse = np.unique_all(sample.clusters[indices])[:3]
        indices, weights = indices[first], np.bincount(inverse, weights)
    design = TrainingSet(rows.X[indices], rows.targets[indices], weights)

    max_features = min(rank_limit, len(design) // 2)
    is_surrogate = prior.space is None or (
        isinstance(prior.space, FeatureMap) and prior.space.feature_count > max_features
    )
    if is_surrogate:
        prior = _create_surrogate_prior(design.X)
    fit = _fit_design(design, prior, rank_limit, may_widen=True)
    if sample.is_leave_one_out:
        held_out = _extend_to_held_out_rows(sample, indices, fit)
    else:
        if fit.model.ridge is not None:
            prior = replace(prior, space=fit.model.features.kernel)
        held_out = _compute_fold_leverage(sample, design, prior, rank_limit, fit)
    return replace(fit, held_out=held_out, is_exact=fit.is_exact and not is_surrogate)


def _create_surrogate_prior(X: Array) -> Prior:
    spread = compute_column_rms(X - X.mean(axis=0))
    sigma = np.where(np.ptp(X, axis=0) > 0, spread, 1.0) * X.shape[1] ** 0.5
    return Prior(GaussianKernel(sigma), SURROGATE_RIDGE)


def _extend_to_held_out_rows(
    sample: HeldOutSample, design_indices: Array, fit: LeverageFit
) -> Array:
    """Rows of the design take their leave-one-out leverage. The others are out of sample."""
    by_cluster = np.full(len(sample.rows), np.nan)
    by_cluster[sample.clusters[design_indices]] = fit.held_out
    leverage = by_cluster[sample.clusters[sample.indices]]
    if (is_outside := np.isnan(leverage)).any():
        leverage[is_outside] = fit.model.compute_leverage(sample.rows.X[sample.indices[is_outside]])
    return leverage


def _compute_fold_leverage(
    sample: HeldOutSample, design: TrainingSet, prior: Prior, rank_limit: int, fit: LeverageFit
) -> Array:
    """Hold out groups or periods, as validation did, so that each leverage matches its error."""
    rows, indices = sample.rows, sample.indices
    # With few folds on few rows, new rows would have less leverage, and too narrow intervals.
    fold_count = FOLD_COUNT
    if not sample.is_ordered:
        fold_count = min(max(FOLD_ROW_BUDGET // len(design), FOLD_COUNT), MAX_FOLD_COUNT)
    folds, leverage = sample.assign_folds(fold_count), np.empty(len(indices))
    design_folds = folds[sample.design_indices]
    for fold in range(fold_count):
        is_train = design_folds < fold if sample.is_ordered else design_folds != fold
        if (is_test := folds[indices] == fold).any():
            fold_fit = _fit_design(design[is_train], prior, rank_limit) if is_train.any() else fit
            leverage[is_test] = fold_fit.model.compute_leverage(rows.X[indices[is_test]])
    return leverage


def _fit_design(
    design: TrainingSet, prior: Prior, rank_limit: int, may_widen: bool = False
) -> LeverageFit:
    if isinstance(prior.space, FeatureMap):
        return _fit_features(design, prior.space, prior)
    assert prior.space is not None
    kernel: Any = prior.space.adapt_to_inputs(design.X, prior.fit_intercept)
    for widening_count in range(MAX_WIDENINGS + 1):
        matrix = kernel(design.X, design.X)
        diagonal = matrix.diagonal().copy()
        prior_variance = float(diagonal.mean()) or 1.0
        ridge = max(prior.ridge, MIN_RELATIVE_RIDGE * prior_variance)
        tolerance = PIVOT_TOLERANCE * min(ridge, prior_variance)
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tolerance, lower=True, overwrite_a=True)
        pivots, is_truncated, rank = pivots - 1, rank > rank_limit, min(rank, rank_limit)
        factor = np.tril(factor[:, :rank])
        residuals = np.maximum(diagonal[pivots] - compute_row_dots(factor, factor), 0)
        if not (may_widen and is_truncated and kernel.is_radial) or widening_count == MAX_WIDENINGS:
            break
        if np.quantile(residuals[rank:], 0.9) <= MAX_UNEXPLAINED_VARIANCE * prior_variance:
            break
        kernel = replace(kernel, sigma=WIDENING_FACTOR * kernel.sigma)
    if rank == 0:  # the kernel is zero on these rows
        return _fit_design(design, _create_surrogate_prior(design.X), rank_limit)

    weights = _get_weights(design)[pivots]
    mean, gram, offset = _compute_moments(factor, weights, prior.fit_intercept)
    eigenvalues, vectors = np.linalg.eigh(gram)
    variances = 1 / (np.maximum(eigenvalues, 0) + ridge)
    projection = lapack.dtrtri(factor[:rank], lower=True)[0].T @ vectors
    basis = KernelBasis(kernel, design.X[pivots[:rank]])
    model = LeverageModel(basis, projection, mean @ vectors, variances, offset, ridge)

    leverage = ((factor - mean) @ vectors) ** 2 @ variances + offset
    leverage = _leave_out_rows(leverage, weights, MIN_RELATIVE_RIDGE**1.5) + residuals / ridge
    if is_truncated:  # no other row would replace a center that is left out
        center_residuals = 1 / compute_row_dots(projection, projection)
        leverage[:rank] = np.maximum(leverage[:rank], center_residuals / ridge)
    is_exact = not (is_truncated or widening_count)
    return LeverageFit(model, leverage[np.argsort(pivots)], prior_variance / ridge, is_exact)


def _fit_features(design: TrainingSet, features: FeatureMap, prior: Prior) -> LeverageFit:
    values, weights = features.transform(design.X), _get_weights(design)
    scales = np.hypot(compute_column_rms(values), prior.ridge**0.5)
    scales[scales == 0] = 1.0
    mean, gram, offset = _compute_moments(values / scales, weights, prior.fit_intercept)
    eigenvalues, vectors = np.linalg.eigh(gram + np.diag((prior.ridge**0.5 / scales) ** 2))
    is_kept = eigenvalues > MIN_RELATIVE_EIGENVALUE * max(eigenvalues[-1], 1.0)
    vectors, variances = vectors[:, is_kept], 1 / eigenvalues[is_kept]
    model = LeverageModel(features, vectors / scales[:, None], mean @ vectors, variances, offset)
    # A row that alone determines a coefficient would get an infinite leverage.
    leverage = _leave_out_rows(model.compute_leverage(design.X), weights, 0.01)
    return LeverageFit(model, leverage, np.inf, is_exact=True)


def _get_weights(design: TrainingSet) -> Array:
    assert design.weights is not None
    return design.weights


def _compute_moments(Z: Array, weights: Array, fit_intercept: bool) -> tuple[Array, Array, float]:
    """Return the mean, the Gram matrix about it, and the leverage of the intercept."""
    offset = float(fit_intercept / max(weights.sum(), 1 / MAX_LEVERAGE))
    mean = offset * (weights @ Z)
    centered = (Z - mean) * np.sqrt(weights)[:, None]
    return mean, centered.T @ centered, offset


def _leave_out_rows(leverage: Array, weights: Array, min_denominator: float) -> Array:
    return leverage / np.maximum(1 - weights * leverage, min_denominator)
