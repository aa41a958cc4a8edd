"""Initial fits for reweighting that outliers cannot bias."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread
from kexp.core.statistics import compute_column_range, compute_column_rms
from kexp.core.training_set import TrainingSet
from kexp.costs import trimmed_squares
from kexp.costs.reweighting import MIN_WEIGHT
from kexp.costs.scale import compute_robust_std, has_class_codes, split_classes

CENTRAL_FRACTION = 0.75
MAX_START_ROWS = 10_000
BORDERLINE_SCORE, BORDERLINE_FRACTION = 3.0, 0.15
UNSTABLE_ERROR_RATIO = 0.2


@dataclass(frozen=True)
class Inliers:
    indices: Array
    degrees_of_freedom: int

    def estimate_std(self, targets: Array, predictions: Array) -> Array:
        errors = targets[self.indices] - predictions[self.indices]
        return compute_column_rms(errors) * (len(errors) / self.degrees_of_freedom) ** 0.5


def downweight_far_inputs(data: TrainingSet) -> TrainingSet:
    """Keep full weight, in each class, only on the rows nearest that class's median input."""
    weights, scale = np.full(len(data), MIN_WEIGHT), compute_robust_std(data.X)
    for members in split_classes(data.targets):
        X = data.X[members]
        distances = (((X - np.median(X, axis=0)) / scale) ** 2).sum(axis=1)
        max_distance = np.quantile(distances, CENTRAL_FRACTION, method="higher")
        weights[members[distances <= max_distance * (1 + 1e-5)]] = 1.0
    return data.multiply_weights(weights)


def select_inliers(
    data: TrainingSet, compute_features: Callable[[Array], Array], fit_intercept: bool, seed: int
) -> Inliers | None:
    """Return the least-trimmed-squares inliers of a bounded sample, or None if it does not apply.

    It does not apply where a constant fits about half of the targets exactly, as with classes or
    a target that is censored at 0, nor where the rejected rows show a lack of fit.
    """
    feature_count = compute_features(data.X[:1]).shape[1]
    if has_class_codes(data.targets) or not trimmed_squares.is_applicable(len(data), feature_count):
        return None
    rng = np.random.default_rng([seed, 3])
    sample = np.sort(rng.choice(len(data), min(len(data), MAX_START_ROWS), replace=False))
    X, targets = data.X[sample], data.targets[sample]
    with limit_to_one_thread():
        design = trimmed_squares.build_design(compute_features(X), fit_intercept)
        scores = trimmed_squares.compute_outlier_scores(X, design, targets, fit_intercept, rng)
    mask = scores <= 1
    degrees_of_freedom = int(mask.sum()) - design.shape[1]
    if degrees_of_freedom <= 0 or _is_mostly_constant(targets[mask]):
        return None
    is_polynomial = feature_count > X.shape[1]
    if not mask.all() and (
        (is_polynomial and _is_local_fit(X, scores)) or _is_unstable_fit(X, design, targets, mask)
    ):
        return None
    return Inliers(sample[mask], degrees_of_freedom)


def _is_mostly_constant(targets: Array) -> bool:
    return bool(((targets == np.median(targets, axis=0)).mean(axis=0) > 0.5).any())


def _is_near_inliers(values: Array, mask: Array, margin: float) -> bool:
    """Return whether all values lie in the inliers' range, extended by `margin` times its size."""
    low, high = compute_column_range(values[mask])
    extension = margin * (high - low)
    return bool(((low - extension <= values) & (values <= high + extension)).all())


def _is_local_fit(X: Array, scores: Array) -> bool:
    """Return whether the rejected rows adjoin the inliers, both in their errors and their inputs.

    A polynomial that cannot follow the whole curve fits a part of it, and rejects clean rows.
    """
    mask = scores <= 1
    is_continuous = np.mean(scores[~mask] < BORDERLINE_SCORE) > BORDERLINE_FRACTION
    return bool(is_continuous) and _is_near_inliers(X, mask, margin=1.0)


def _is_unstable_fit(X: Array, design: Array, targets: Array, mask: Array) -> bool:
    """Return whether the rejected rows are ordinary in every column, and least squares fits them.

    Nearly collinear inputs can fit half of the rows with large weights that miss all the others.
    """
    if not (_is_near_inliers(X, mask, margin=0.5) and _is_near_inliers(targets, mask, margin=0.1)):
        return False
    trimmed_error, plain_error = (
        np.median(np.abs(targets - design @ np.linalg.lstsq(A, y)[0])[~mask], axis=0)
        for A, y in ((design[mask], targets[mask]), (design, targets))
    )
    return bool((plain_error < UNSTABLE_ERROR_RATIO * trimmed_error).any())
