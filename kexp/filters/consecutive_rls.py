"""Recursive least squares on the consecutive-error cost."""

import numpy as np

from kexp.core.arrays import Array
from kexp.costs import ConsecutiveCost
from kexp.filters.base import register_recursion
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.normal_equations import InverseEquations
from kexp.filters.rls import RLSRecursion


@register_recursion("consecutive_rls")
class ConsecutiveRLSRecursion(RLSRecursion):
    """Adds each row, then its difference from the row `lag` earlier with the weight `penalty`."""

    state_names = ("equations", "recent_rows")

    def __init__(
        self,
        features: ScaledFeatures,
        target_count: int,
        fit_intercept: bool,
        ridge: float,
        penalty: float,
        lag: int,
    ) -> None:
        super().__init__(features, target_count, fit_intercept, ridge)
        cost = ConsecutiveCost(penalty=penalty, lag=lag)
        if cost.is_indefinite:
            self.equations = InverseEquations(self._weight_count, target_count, ridge)
        self._cost, self.recent_rows = cost, np.empty((0, self._weight_count + target_count))

    def update(self, X: Array, y: Array) -> Array:
        rows, lag = self._build_rows(X, y), self._cost.lag
        history = np.vstack([self.recent_rows, rows])
        self.recent_rows, differences = history[-lag:], history[lag:] - history[:-lag]
        pairs = np.zeros((len(rows), 2, rows.shape[1]))
        pairs[:, 0], pairs[len(rows) - len(differences) :, 1] = rows, differences
        row_weights = np.tile([1.0, self._cost.penalty], len(rows))
        return self.equations.add_rows(pairs.reshape(len(row_weights), -1), row_weights)[::2]
