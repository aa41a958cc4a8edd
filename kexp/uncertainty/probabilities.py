"""Class probabilities from the scores of a regression on ±1 codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax
lazy from scipy.optimize import minimize

from kexp.core.arrays import Array

SOFTPLUS_WIDTH, MIN_PROBABILITY = 0.05, 0.001
# The prior is centered on logits of log p, which trust the regression. It keeps the coefficients
# finite where the classes are separable.
PRIOR_MEAN, PRIOR_STD = np.array([0.0, 1.0]), np.array([4.0, 2.0])
MIN_LINEAR_WEIGHT = 1e-3  # logits increase strictly, so the likeliest class has the highest score
MIN_SCORE_SPREAD = 1e-6


@dataclass(frozen=True)
class ProbabilityCalibrator:
    """A softmax of a·p + b·log p, where p = (score + 1)/2 is smoothly clipped inside the log."""

    linear_weight: float
    log_weight: float

    @classmethod
    def from_scores(cls, scores: Array, codes: Array, weights: Array | None = None) -> Self:
        """Minimize the log loss of out-of-sample `scores`. Rows with no score are ignored.

        `scores` and `codes` have a column per class, or one column for two classes.
        """
        is_scored = np.isfinite(scores).all(axis=1)
        if not is_scored.any():
            return cls(MIN_LINEAR_WEIGHT, 1.0)
        weights = np.ones(is_scored.sum()) if weights is None else weights[is_scored]
        weights = weights / min(weights.mean(), 1)  # small weights must not defer to the prior
        features, is_member = (
            _compute_features(scores[is_scored]),
            _expand_two_classes(codes[is_scored]) > 0,
        )
        features -= features.mean(axis=2, keepdims=True)
        spread = 2 * np.sqrt(np.average((features[0] ** 2).mean(axis=1), weights=weights))
        features[0] /= (spread := max(float(spread), MIN_SCORE_SPREAD))

        def compute_loss(coefficients: Array) -> tuple[float, Array]:
            log_probabilities = log_softmax(np.tensordot(coefficients, features, 1), axis=1)
            residuals = (np.exp(log_probabilities) - is_member) * weights[:, None]
            deviations = (coefficients - PRIOR_MEAN) / PRIOR_STD
            loss = deviations @ deviations / 2 - weights @ log_probabilities[is_member]
            gradient = np.tensordot(features, residuals, 2) + deviations / PRIOR_STD
            return loss / weights.sum(), gradient / weights.sum()

        bounds, options = [(MIN_LINEAR_WEIGHT, None), (0, None)], {"ftol": 1e-14, "gtol": 1e-9}
        a, b = minimize(compute_loss, np.ones(2), jac=True, bounds=bounds, options=options).x
        return cls(float(a / spread), float(b))

    def compute_probabilities(self, scores: Array) -> Array:
        """Return a column per class. For two classes, `scores` has one column."""
        linear, logarithmic = _compute_features(scores)
        return softmax(self.linear_weight * linear + self.log_weight * logarithmic, axis=1)


def _expand_two_classes(columns: Array) -> Array:
    return np.hstack([-columns, columns]) if columns.shape[1] == 1 else columns


def _compute_features(scores: Array) -> Array:
    estimates = (_expand_two_classes(np.asarray(scores, dtype=float)) + 1) / 2
    clipped = SOFTPLUS_WIDTH * np.logaddexp(0, estimates / SOFTPLUS_WIDTH)
    return np.array([estimates, np.log(clipped + MIN_PROBABILITY)])
