"""The stationary point of a cost that has no minimum, as in error whitening."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from kexp.core.errors import FitError, InputError
from kexp.core.problem import RidgeProblem
from kexp.core.statistics import compute_column_mean
from kexp.features.base import FeatureMap
from kexp.solvers.base import Solution, Solver
from kexp.solvers.primal.gram import accumulate_equations, estimate_gram_seconds


class IndefiniteSolver(Solver[FeatureMap]):
    def is_applicable(self, problem: RidgeProblem[FeatureMap]) -> bool:
        has_features = isinstance(problem.function_space, FeatureMap)
        return has_features and problem.indefinite_term is not None

    def estimate_cost(self, problem: RidgeProblem[FeatureMap]) -> float:
        return 2 * estimate_gram_seconds(problem.function_space.feature_count, len(problem.data))

    def validate_problem(self, problem: RidgeProblem[FeatureMap], name: str) -> None:
        if not self.is_applicable(problem):
            raise InputError(
                "The cost has no minimum, so it needs a model with explicit features. Raise "
                "model.penalty, or use model=consecutive_mse with degree 1."
            )

    def solve(self, problem: RidgeProblem[FeatureMap]) -> Solution:
        feature_map, data, parameters = problem.function_space, problem.data, problem.parameters
        base, term = accumulate_equations(feature_map, data), problem.indefinite_term
        gram, rhs = base.gram, base.rhs[:, 1:]
        if term is not None and term.operator.shape[0]:
            extra = accumulate_equations(feature_map, replace(data, coupling=term.operator))
            gram = gram + term.coefficient * extra.gram
            rhs = rhs + term.coefficient * extra.rhs[:, 1:]
        means, mean_target = base.rhs[:, 0] / len(data), compute_column_mean(data.targets)
        centering, is_zero = (1 - parameters.mean_weight) * base.rhs[:, :1], base.scales == 0
        gram = gram - centering * means + np.diag(parameters.ridge + is_zero)
        scales = np.sqrt(base.scales**2 + parameters.ridge + is_zero)[:, None]
        values, vectors = linalg.eigh(gram / scales / scales.T)
        # A null direction is consistent only if the inputs do not span it.
        null = np.abs(values) < 1e-12
        projected = vectors.T @ ((rhs - centering * mean_target) / scales)
        if np.abs(projected[null]).max(initial=0) > 1e-6 * len(data) ** 0.5:
            raise FitError(
                "The error-whitening equations are singular for these inputs. Change model.lag, "
                "or use a penalty above -0.25."
            )
        weights = vectors[:, ~null] @ (projected[~null] / values[~null, None]) / scales
        offset = parameters.compute_offset(mean_target - means @ weights)
        return Solution(feature_map.build_function(weights, offset, "indefinite"))
