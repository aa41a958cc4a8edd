"""Boosted trees on the stack's residuals, which fit the steps that smooth kernels miss."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.features.trees import TreeSum

LEARNING_RATE = 0.2
ROWS_PER_LEAF = 40
# Boosting stops where, at the rate of the last trees, all `tree_count` would gain less than this
# fraction of the squared error.
MIN_PROJECTED_GAIN, STOPPING_WINDOW = 0.015, 10
MIN_LOSS = 1e-4  # of the residuals' variance; below it, the tolerance is absolute


class _RelativeToleranceBooster(HistGradientBoostingRegressor):
    """`tol` is a fraction of the current loss, which may be far below the initial one."""

    def _should_stop(self, scores: list[float]) -> bool:
        return super()._should_stop(np.divide(scores, max(-scores[-1], MIN_LOSS)))


def fit_trees(X: Array, residuals: Array, tree_count: int, seed: int) -> FittedFunction:
    """Stops before `tree_count` trees once an internal validation set hardly improves."""
    scale = float(residuals.std()) or 1.0
    booster = _RelativeToleranceBooster(
        learning_rate=LEARNING_RATE,
        max_iter=tree_count,
        min_samples_leaf=ROWS_PER_LEAF,
        early_stopping=True,
        n_iter_no_change=STOPPING_WINDOW,
        tol=MIN_PROJECTED_GAIN * STOPPING_WINDOW / tree_count,
        validation_fraction=min(len(X) // 10, 10_000),
        random_state=seed,
    ).fit(X, residuals[:, 0] / scale)
    trees, weights = TreeSum.from_booster(booster), np.ones((1, 1))
    offset = booster.predict(X[:1]) - trees.evaluate(X[:1], weights)[0]
    return FittedFunction(trees, scale * weights, scale * offset, "trees")
