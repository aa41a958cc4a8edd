"""Least trimmed squares by concentration steps (Rousseeuw and Van Driessen 2006).

It finds the rows that follow one linear model, even if nearly half of all rows are outliers.
"""

import numpy as np
from scipy import special

from kexp.core.arrays import Array

MAX_FEATURES = 200
MIN_ROWS_PER_FEATURE = 2
SEARCH_ROWS, SEARCH_ROWS_PER_FEATURE = 400, 8
MAX_STARTS, MIN_STARTS = 500, 10
STEP_OPERATIONS = 3e7  # the budget of one concentration step over all starts
INITIAL_STEPS, FINALIST_COUNT, MAX_STEPS = 2, 10, 20
# In standard deviations. The second is wider, so that a model that is only approximate regains its
# outer rows.
INITIAL_CUTOFF, CUTOFF = 2.5, 4.5
SMALL_SAMPLE_LEVEL = 0.999  # of the t quantile, which replaces CUTOFF where it is larger
# Beyond this many median deviations of an input, the prediction interval is capped, or it would
# admit outliers by chance.
FAR_INPUT, MAX_FAR_LEVERAGE = 7.0, 25.0
# Gaussian errors have a ratio of 2.2. The cap stops admitted outliers from admitting more.
MAX_MEAN_TO_MEDIAN_SQUARE = 4.0
RELATIVE_RIDGE = 1e-12
MIN_STD = 1e-7  # of the scaled targets
MAX_SCALED_VALUE = 1e50  # keeps sums of squares finite


def is_applicable(row_count: int, feature_count: int) -> bool:
    return feature_count <= min(MAX_FEATURES, row_count / MIN_ROWS_PER_FEATURE - 2)


def build_design(features: Array, fit_intercept: bool) -> Array:
    """Return the scaled features and the intercept's column, without columns of zeros."""
    A = _scale_columns(features, fit_intercept)
    return np.column_stack([np.ones((len(A), int(fit_intercept))), A[:, A.any(axis=0)]])


def compute_outlier_scores(
    X: Array, A: Array, targets: Array, fit_intercept: bool, rng: np.random.Generator
) -> Array:
    """Return each row's largest error over the targets, scaled so that inliers are at most 1."""
    sample = rng.permutation(len(A))[: max(SEARCH_ROWS, SEARCH_ROWS_PER_FEATURE * A.shape[1])]
    is_far = np.abs(_scale_columns(X, True)).max(axis=1) > FAR_INPUT
    max_leverages = np.where(is_far, MAX_FAR_LEVERAGE, np.inf)
    scores = np.zeros(len(A))
    for y in _scale_columns(targets, fit_intercept).T:
        subset = sample[_search_subset(A[sample], y[sample], rng)]
        mask = _select_initial_inliers(A, y, subset, len(subset) / len(sample))
        scores = np.maximum(scores, _grow_inliers(A, y, mask, max_leverages))
    return scores


def _scale_columns(values: Array, is_centered: bool) -> Array:
    """Divide by the median nonzero deviation, which outliers do not inflate."""
    deviations = values - np.median(values, axis=0) * is_centered
    scales = [np.median(size[size > 0]) if size.any() else 1.0 for size in np.abs(deviations).T]
    return np.clip(deviations / scales, -MAX_SCALED_VALUE, MAX_SCALED_VALUE)


def _compute_gram(A: Array) -> Array:
    """AᵀA for each stacked matrix, with a ridge for subsets that do not determine every weight."""
    gram = A.mT @ A
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += RELATIVE_RIDGE * (diagonal + 1)
    return gram


def _compute_squared_errors(A: Array, y: Array, subsets: Array) -> Array:
    """Fit each subset of row indices, and return its squared error at every row."""
    selected = A[subsets]
    weights = np.linalg.solve(_compute_gram(selected), selected.mT @ y[subsets][..., None])
    return (y - weights[..., 0] @ A.T) ** 2


def _search_subset(A: Array, y: Array, rng: np.random.Generator) -> Array:
    """Return the indices of the half of the rows that has the least sum of squared errors."""
    row_count, feature_count = A.shape
    size = (row_count + feature_count + 1) // 2
    start_count = int(np.clip(STEP_OPERATIONS / (size * feature_count**2), MIN_STARTS, MAX_STARTS))
    minimal = rng.random((start_count, row_count)).argsort(axis=1)[:, :feature_count]
    # With many features nearly every random subset holds an outlier, so central rows start too.
    input_norms, target_norms = (A**2).sum(axis=1), y**2
    distances = [input_norms, target_norms, input_norms + feature_count * target_norms]
    errors = np.vstack([_compute_squared_errors(A, y, minimal), *distances])
    previous_losses = None
    for step in range(MAX_STEPS):
        subsets = errors.argpartition(size - 1, axis=1)[:, :size]
        errors = _compute_squared_errors(A, y, subsets)
        losses = np.partition(errors, size - 1, axis=1)[:, :size].sum(axis=1)
        if step == INITIAL_STEPS - 1:
            finalists = np.r_[losses.argsort()[:FINALIST_COUNT], -len(distances) : 0]
            errors, losses = errors[finalists], losses[finalists]
        elif previous_losses is not None and np.allclose(losses, previous_losses, 1e-6, 0):
            break
        previous_losses = losses
    return errors[losses.argmin()].argsort()[:size]


def _select_initial_inliers(A: Array, y: Array, subset: Array, coverage: float) -> Array:
    """Return a mask of the rows near the fit to `subset`, which is `coverage` of a sample."""
    selected = A[subset]
    errors = y - A @ np.linalg.solve(_compute_gram(selected), selected.T @ y[subset])
    # The variance of a standard Gaussian that is truncated to this coverage.
    consistency = special.chdtr(3, special.chdtri(1, 1 - coverage)) / coverage
    variance = (errors[subset] ** 2).sum() / (len(subset) - A.shape[1]) / consistency
    max_error = INITIAL_CUTOFF * max(variance**0.5, MIN_STD)
    # Half of the rows may hold none of a rare category, or only an outlier of it. So the weight of
    # each mostly zero column is estimated again, by a median over its nonzero rows.
    for column in A.T[np.count_nonzero(A, axis=0) < len(A) / 2]:
        if (rows := np.flatnonzero(column)).size:
            shifted = errors[rows] - column[rows] * np.median(errors[rows] / column[rows])
            if (np.abs(shifted) <= max_error).sum() > (np.abs(errors[rows]) <= max_error).sum():
                errors[rows] = shifted
    return np.abs(errors) <= max_error


def _grow_inliers(A: Array, y: Array, mask: Array, max_leverages: Array) -> Array:
    """Refit to the rows within the prediction interval until none changes; return the scores."""
    for _ in range(MAX_STEPS):
        influence = np.linalg.solve(_compute_gram(A[mask]), A.T)
        errors = y - A @ (influence[:, mask] @ y[mask])
        degrees_of_freedom = max(mask.sum() - A.shape[1], 1)
        squares = errors[mask] ** 2
        mean_square = min(squares.mean(), MAX_MEAN_TO_MEDIAN_SQUARE * np.median(squares))
        variance = max(mean_square * len(squares) / degrees_of_freedom, MIN_STD**2)
        leverages = np.where(mask, 0.0, np.einsum("ij,ji->i", A, influence))
        cutoff = max(CUTOFF, special.stdtrit(degrees_of_freedom, SMALL_SAMPLE_LEVEL))
        scores = np.abs(errors) / (
            cutoff * np.sqrt(variance * (1 + np.clip(leverages, 0, max_leverages)))
        )
        previous, mask = mask, scores <= 1
        if (mask == previous).all():
            break
    return scores
