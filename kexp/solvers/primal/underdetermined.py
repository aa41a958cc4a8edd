"""The dual solve on explicit features, for fewer rows than features."""

from dataclasses import replace

import numpy as np

from kexp.backends.linalg import compute_row_gram
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.arrays import EPS
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.features.base import FeatureMap
from kexp.solvers.base import Solution, Solver
from kexp.solvers.dual.cholesky import eliminate_offset, solve_dense_system
from kexp.solvers.primal.gram import estimate_gram_seconds

DUAL_ROUNDING = 0.01 * EPS  # the solve's error is about this times trace/ridge


class UnderdeterminedSolver(Solver[FeatureMap]):
    def is_applicable(self, problem: RidgeProblem[FeatureMap]) -> bool:
        return len(problem.data) < problem.function_space.feature_count

    def estimate_cost(self, problem: RidgeProblem[FeatureMap]) -> float:
        return estimate_gram_seconds(len(problem.data), problem.function_space.feature_count)

    def solve(self, problem: RidgeProblem[FeatureMap]) -> Solution:
        feature_map, parameters = problem.function_space, problem.parameters
        with np.errstate(over="ignore", invalid="ignore"):
            Z = feature_map.transform(problem.data.X)
            if not parameters.ridge * parameters.tolerance > DUAL_ROUNDING * np.vdot(Z, Z):
                raise ConvergenceError("the ridge is too small for the dual solve")
        data, solved, ridge = solve_dense_system(
            compute_row_gram, replace(problem.data, X=Z), parameters.ridge, NUMPY_BACKEND
        )
        dual, offset = eliminate_offset(data, solved, parameters)
        solution = Solution(feature_map.build_function(data.X.T @ dual, offset, "dual cholesky"))
        return solution.note_merged_rows(len(Z) - len(data)).note_ridge(parameters.ridge, ridge)
