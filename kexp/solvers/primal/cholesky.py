"""The normal equations in float64."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.features.base import FeatureMap
from kexp.features.nystrom import NystromFeatures
from kexp.solvers.base import Solution, Solver
from kexp.solvers.primal.center_equations import CenterEquations, should_skip_normalization
from kexp.solvers.primal.gram import (
    FactoredEquations,
    NormalEquations,
    accumulate_equations,
    estimate_gram_seconds,
)
from kexp.solvers.primal.qr import QRSolver
from kexp.solvers.selection import register_solver


@register_solver("cholesky", FeatureMap)
class NormalEquationsSolver[Space: FeatureMap](Solver[Space]):
    """Uses the `fallback` solver where the equations are too ill-conditioned to refine."""

    label: ClassVar[str] = "cholesky"
    fallback: ClassVar[type[Solver[Any]]] = QRSolver

    def estimate_cost(self, problem: RidgeProblem[Space]) -> float:
        return estimate_gram_seconds(
            problem.function_space.feature_count, len(problem.data), self.backend.rates
        )

    def compute_equations(self, problem: RidgeProblem[Space]) -> NormalEquations:
        with np.errstate(over="ignore", invalid="ignore"):  # the QR solver reports an overflow
            return accumulate_equations(problem.function_space, problem.data, backend=self.backend)

    def solve(self, problem: RidgeProblem[Space]) -> Solution:
        return (
            self._try_center_equations(problem)
            or self._try_equations(problem)
            or self.fallback(self.backend).solve(problem)
        )

    def _try_center_equations(self, problem: RidgeProblem[Any]) -> Solution | None:
        features, data = problem.function_space, problem.data
        if self.backend.is_gpu or not isinstance(features, NystromFeatures):
            return None
        with np.errstate(over="ignore", invalid="ignore"), suppress(ConvergenceError):
            if should_skip_normalization(problem):
                equations = problem.cache.get_or_compute(
                    "center_equations",
                    features.feature_count,
                    lambda: accumulate_equations(features.basis, data),
                )
                if np.isfinite(equations.scales).all():
                    factored = CenterEquations(
                        equations, problem.parameters, features.center_matrix
                    )
                    return factored.solve(features.basis, self.label, data)
        return None

    def _try_equations(self, problem: RidgeProblem[Space]) -> Solution | None:
        feature_map = problem.function_space
        equations = problem.cache.get_or_compute(
            self.label, feature_map.feature_count, lambda: self.compute_equations(problem)
        )
        if np.isfinite(equations.scales).all():
            with suppress(ConvergenceError):
                factored = FactoredEquations(equations, problem.parameters)
                return factored.solve(feature_map, self.label, problem.data, self.backend)
        return None
