"""Recursive least squares."""

from typing import ClassVar

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.filters.base import ExpansionRecursion, register_recursion
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.normal_equations import FactoredEquations, InverseEquations


@register_recursion("rls")
class RLSRecursion(ExpansionRecursion):
    """Minimizes the sum of squared errors, each scaled by `forgetting` per later update."""

    state_names: ClassVar[tuple[str, ...]] = ("equations",)

    def __init__(
        self,
        features: ScaledFeatures,
        target_count: int,
        fit_intercept: bool,
        ridge: float,
        forgetting: float = 1.0,
    ) -> None:
        super().__init__(target_count)
        self.block_rows = features.block_rows
        self._features, self._intercept_count = features, int(fit_intercept)
        self._weight_count = self._intercept_count + features.feature_count
        self.equations: FactoredEquations | InverseEquations = FactoredEquations(
            self._weight_count, target_count, ridge, forgetting
        )

    def update(self, X: Array, y: Array) -> Array:
        return self.equations.add_rows(self._build_rows(X, y), np.ones(len(X)))

    def _build_rows(self, X: Array, y: Array) -> Array:
        ones = np.ones((len(X), self._intercept_count))
        return np.ascontiguousarray(np.hstack([ones, self._features.transform(X), y]))

    def build_function(self) -> FittedFunction:
        intercept, weights = np.vsplit(self.equations.compute_weights(), [self._intercept_count])
        label = self.equations.solver_label
        return self._features.build_function(weights, intercept.sum(axis=0), label)
