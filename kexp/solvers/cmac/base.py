"""What the CMAC solvers share."""

import math
from abc import abstractmethod
from dataclasses import replace

from kexp.core.errors import ConvergenceError, FitError
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.features.cmac import CMACSpace
from kexp.features.quantizer import QuantizedKernelBasis
from kexp.kernels.triangle import TriangleKernel
from kexp.solvers.base import Solution, Solver
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.selection import solve_problem

MIN_TYPICAL_ITERATIONS = 30


class CMACSolver(Solver[CMACSpace]):
    """Solves from `PointSums`, which a stream can also accumulate. It fits no intercept."""

    requirements = "a cost that does not couple rows"

    def is_applicable(self, problem: RidgeProblem[CMACSpace]) -> bool:
        return problem.data.coupling is None

    def solve(self, problem: RidgeProblem[CMACSpace]) -> Solution:
        space, data = problem.function_space, problem.data
        column_count = data.X.shape[1] + 2 * (1 + data.targets.shape[1])
        points = problem.cache.get_or_compute(
            "points",
            math.isqrt(space.layout.count_max_points(len(data)) * column_count),
            lambda: PointSums.from_data(space.layout.quantizer, data),
        )
        return self.solve_points(space, points, problem.parameters)

    def solve_points(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters
    ) -> Solution:
        try:
            # Where the model has an intercept, the caller has centered the targets.
            return self._solve_centered(space, points, replace(parameters, mean_weight=1.0))
        except ConvergenceError as error:
            message = f"For this CMAC, {error}. Raise model.ridge or model.smoothing."
            raise FitError(message) from None

    @abstractmethod
    def _solve_centered(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters
    ) -> Solution: ...

    def _solve_kernel_form(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters, solver: str
    ) -> Solution:
        layout = space.layout
        problem = RidgeProblem(TriangleKernel(layout.width), points.to_training_set(), parameters)
        solution = solve_problem(problem, solver, self.backend)
        basis = QuantizedKernelBasis(layout.quantizer, solution.function.basis)
        return solution.replace_function(basis=basis)
