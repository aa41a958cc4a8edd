"""The local noise level: an additive model of the logarithm of the errors' scale."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from kexp.core.arrays import Array
from kexp.uncertainty.held_out import FOLD_COUNT, draw_indices

MIN_ROWS, MAX_ROWS = 50, 3000
MAX_COLUMNS, BIN_COUNT, KNOT_COUNT = 6, 5, 9
SCREENING_LEVEL = 0.1  # the probability that any column passes when the noise is constant
PENALTIES = np.array([1e12, 32.0, 4.0, 0.5])  # on the steps between knots; the first is constant
SCORING_STEPS = 4
MIN_RELATIVE_ERROR = 0.01  # of the errors' 90th percentile
MAX_ERROR_RATIO = 4.0  # an error above this many scales has a bounded influence
MIN_LOG_LIKELIHOOD_GAIN = 2.0
# A leave-one-out prediction depends slightly on the row's own error, so knots closer than this
# fraction of the median error would let the model read that error.
MIN_PREDICTION_GAP = 0.15


@dataclass(frozen=True)
class HeldOutErrors:
    """One target's out-of-sample predictions, and their errors, which are absolute and finite."""

    X: Array
    predictions: Array
    errors: Array
    folds: Array
    clusters: Array  # rows with equal indices may have dependent errors


@dataclass(frozen=True)
class NoiseModel:
    """A sum of piecewise linear functions, each constant beyond its knots."""

    columns: list[int]  # indices into the inputs; the number of inputs stands for the prediction
    knots: list[Array]
    values: list[Array]
    bounds: Array  # of the sum: its range on the training rows

    def compute_scale(self, X: Array, predictions: Array) -> Array:
        log_scale = sum(
            np.interp(_get_column(X, predictions, column), knots, values)
            for column, knots, values in zip(self.columns, self.knots, self.values, strict=True)
        )
        return np.exp(np.clip(log_scale, *self.bounds))


def fit_noise(held_out: HeldOutErrors, known_scales: Array) -> tuple[NoiseModel | None, Array]:
    """Model the errors over `known_scales`, and return each row's out-of-fold scale too.

    The model is None unless it is clearly better than a constant.
    """
    X, predictions, folds = held_out.X, held_out.predictions, held_out.folds
    errors = held_out.errors / known_scales
    constant = None, np.ones(len(X))
    if len(X) < MIN_ROWS or not (high_error := compute_quantile(errors, 0.9)):
        return constant
    rows = draw_indices(len(X), MAX_ROWS)
    errors = np.maximum(errors[rows] / high_error, MIN_RELATIVE_ERROR)
    table = np.column_stack([X[rows], predictions[rows]])
    design_effect = compute_design_effect(errors, held_out.clusters[rows])
    min_gap = MIN_PREDICTION_GAP * compute_quantile(held_out.errors, 0.5)
    knots = {
        column: _select_knots(table[:, column], min_gap * (column == X.shape[1]))
        for column in _screen_columns(table, errors, design_effect)
    }
    if not (knots := {column: points for column, points in knots.items() if len(points) > 1}):
        return constant

    full_design = _build_design(X, predictions, knots)
    design = full_design[rows]
    coefficients = _fit_folds(design, errors, folds[rows], design_effect * PENALTIES)
    log_scales = np.einsum("ij,pij->pi", design, coefficients[:, folds[rows]])
    losses = compute_scale_loss(errors, np.exp(log_scales)) / design_effect
    if losses[0] - losses[best := int(losses.argmin())] < MIN_LOG_LIKELIHOOD_GAIN:
        return constant

    coefficients = coefficients[best] - np.eye(1, design.shape[1]) * log_scales[0].mean()
    mean = coefficients.mean(axis=0)
    steps = np.split(mean[1:], np.cumsum([len(points) - 1 for points in knots.values()])[:-1])
    values = [
        np.cumulative_sum(step, include_initial=True) + mean[0] / len(steps) for step in steps
    ]
    fitted = design @ mean
    bounds = np.array([fitted.min(), fitted.max()])
    out_of_fold = np.einsum("ij,ij->i", full_design, coefficients[folds])
    model = NoiseModel(list(knots), list(knots.values()), values, bounds)
    return model, np.exp(np.clip(out_of_fold, *bounds))


def compute_quantile(values: Array, level: float) -> float:
    """Return an order statistic. On a few hundred values, `np.quantile` is ten times slower."""
    rank = int(level * len(values))
    return float(np.partition(values, rank)[rank])


def compute_scale_loss(errors: Array, scales: Array) -> Array:
    """Return the negative Laplace log likelihood, with heavier tails, for each row of `scales`."""
    ratios = errors / scales
    tails = MAX_ERROR_RATIO * np.log(np.maximum(ratios / MAX_ERROR_RATIO, 1))
    return (np.log(scales) + np.minimum(ratios, MAX_ERROR_RATIO) + tails).sum(axis=-1)


def compute_design_effect(errors: Array, clusters: Array) -> float:
    """Return how many rows count as one observation. `errors` have a scale of about 1."""
    scores = _center_scores(errors)
    sums = np.bincount(clusters, scores)
    return max(float(sums @ sums / (scores @ scores or 1)), 1.0)


def _center_scores(errors: Array) -> Array:
    """Clipped roots are nearly normal, even where the errors have outliers."""
    scores = np.sqrt(np.minimum(errors, 3))
    return scores - scores.mean()


def _get_column(X: Array, predictions: Array, index: int) -> Array:
    return X[:, index] if index < X.shape[1] else predictions


def _screen_columns(table: Array, errors: Array, design_effect: float) -> list[int]:
    """Return the columns between whose quantile bins the errors differ, by a χ² test."""
    row_count, column_count = table.shape
    scores = _center_scores(errors)
    ordered, ranks = np.sort(table, axis=0), np.arange(1, BIN_COUNT) * row_count // BIN_COUNT
    bins = np.tile(2 * BIN_COUNT * np.arange(column_count), (row_count, 1))
    for edge in ordered[ranks - 1] / 2 + ordered[ranks] / 2:
        bins += table > edge
        bins += table >= edge  # a frequent value gets a bin of its own
    size = 2 * BIN_COUNT * column_count
    counts = np.bincount(bins.ravel(), minlength=size).reshape(column_count, -1)
    sums = np.bincount(bins.ravel(), np.repeat(scores, column_count), size).reshape(counts.shape)
    variance = design_effect * (scores @ scores) / row_count or 1.0
    statistics = (sums**2 / np.maximum(counts, 1)).sum(axis=1) / variance
    p_values = chdtrc(np.maximum(np.count_nonzero(counts, axis=1) - 1, 1), statistics)
    leading = np.lexsort([-statistics, p_values])[:MAX_COLUMNS]
    return leading[p_values[leading] < SCREENING_LEVEL / column_count].tolist()


def _select_knots(values: Array, min_gap: float) -> Array:
    ranks = np.arange(KNOT_COUNT) * (len(values) - 1) // (KNOT_COUNT - 1)
    first, *others = np.sort(values)[ranks].tolist()
    knots = [first]
    for value in others:
        if value - knots[-1] > min_gap:
            knots.append(value)
    return np.array(knots)


def _build_design(X: Array, predictions: Array, knots: dict[int, Array]) -> Array:
    """Return a constant, and for each pair of adjacent knots a ramp from 0 to 1."""
    ramps = [
        np.clip((_get_column(X, predictions, column)[:, None] - at[:-1]) / np.diff(at), 0, 1)
        for column, at in knots.items()
    ]
    return np.hstack([np.ones((len(X), 1)), *ramps])


def _fit_folds(design: Array, errors: Array, folds: Array, penalties: Array) -> Array:
    """Return coefficients of shape (penalties, folds, columns), each fitted without its fold.

    Fisher scoring for a scale has a constant Hessian, so one inverse serves every step.
    """
    is_train = folds != np.arange(FOLD_COUNT)[:, None]
    grams = np.array([design[mask].T @ design[mask] for mask in is_train])
    penalties = penalties[:, None, None, None] * np.eye(design.shape[1])
    penalties[..., 0, 0] = 1e-9
    inverses = np.linalg.inv(grams + penalties)
    # For Gaussian errors, the logarithm of the mean exceeds the mean logarithm by 0.41.
    coefficients = np.matvec(inverses, (is_train * (np.log(errors) + 0.41)) @ design)
    for _ in range(SCORING_STEPS):
        log_scales = coefficients @ design.T
        responses = log_scales + np.minimum(errors * np.exp(-log_scales), MAX_ERROR_RATIO) - 1
        coefficients = np.matvec(inverses, (is_train * responses) @ design)
    return coefficients
