"""Selects the solver for a problem with explicit features."""

from contextlib import suppress
from typing import Any

from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.features.base import FeatureMap
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.base import Solution, Solver
from kexp.solvers.primal.cholesky import NormalEquationsSolver
from kexp.solvers.primal.mixed import Float32EquationsSolver
from kexp.solvers.primal.nufft import NufftEquationsSolver
from kexp.solvers.primal.qr import QRSolver
from kexp.solvers.primal.underdetermined import UnderdeterminedSolver
from kexp.solvers.selection import AUTO, register_solver

# Up to these sizes, QR is about as fast as any other solver.
MAX_QR_ROWS, MAX_QR_FEATURES = 4096, 16


@register_solver(AUTO, FeatureMap)
class AutoFeatureSolver(Solver[FeatureMap]):
    candidates = (QRSolver, NormalEquationsSolver, Float32EquationsSolver, NufftEquationsSolver)

    def estimate_cost(self, problem: RidgeProblem[FeatureMap]) -> float:
        return self._select_solver(problem).estimate_cost(problem)

    def solve(self, problem: RidgeProblem[FeatureMap]) -> Solution:
        with suppress(ConvergenceError):
            return self._select_solver(problem).solve(problem)
        return QRSolver(self.backend).solve(problem)

    def _select_solver(self, problem: RidgeProblem[Any]) -> Solver[Any]:
        feature_map = problem.function_space
        if (dual := UnderdeterminedSolver(self.backend)).is_applicable(problem):
            return dual
        if len(problem.data) <= MAX_QR_ROWS and feature_map.feature_count <= MAX_QR_FEATURES:
            return QRSolver(self.backend)
        default: Solver[Any] = NormalEquationsSolver(self.backend)
        if isinstance(feature_map, RandomFourierFeatures):
            for solver in (
                NufftEquationsSolver(self.backend),
                Float32EquationsSolver(self.backend),
            ):
                if solver.estimate_cost(problem) < default.estimate_cost(problem):
                    return solver
        return default
