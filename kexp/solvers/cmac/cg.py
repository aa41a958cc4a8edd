"""The CMAC solve by conjugate gradients."""

from contextlib import suppress

from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.features.cmac import CMACSpace
from kexp.solvers.base import Solution
from kexp.solvers.cmac.base import MIN_TYPICAL_ITERATIONS, CMACSolver
from kexp.solvers.cmac.equations import CellEquations, prefers_summed_area
from kexp.solvers.cmac.grid import estimate_grid_iteration_seconds
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.dual.stabilized import estimate_iterative_seconds
from kexp.solvers.iteration import MAX_ITERATIONS
from kexp.solvers.selection import register_solver

SPARSE_ENTRY_SECONDS = 3e-7  # per nonzero of A, over a typical solve


@register_solver("cg", CMACSpace)
class CMACConjugateGradientSolver(CMACSolver):
    def estimate_cost(self, problem: RidgeProblem[CMACSpace]) -> float:
        space = problem.function_space
        if space.layout.fits_grid:
            return MIN_TYPICAL_ITERATIONS * estimate_grid_iteration_seconds(space.layout)
        max_points = space.layout.count_max_points(len(problem.data))
        if space.has_kernel_form:
            return estimate_iterative_seconds(max_points, self.backend)
        return SPARSE_ENTRY_SECONDS * max_points * min(space.layout.overlay_count, 10**100)

    def _solve_centered(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters
    ) -> Solution:
        if space.has_kernel_form and not space.layout.fits_grid:
            return self._solve_kernel_form(space, points, parameters, "cg")
        if prefers_summed_area(space, points, parameters):
            with suppress(ConvergenceError):
                equations = CellEquations(space, points, parameters, summed_area=True)
                return equations.solve_iteratively(MAX_ITERATIONS)
        return CellEquations(space, points, parameters).solve_iteratively(MAX_ITERATIONS)
