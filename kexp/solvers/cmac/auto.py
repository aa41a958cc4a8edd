"""Selects the representation and the algorithm for a CMAC problem."""

from contextlib import suppress

from kexp.backends.base import CPU_RATES
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeParameters
from kexp.features.cmac import CMACSpace
from kexp.solvers.base import Solution
from kexp.solvers.cmac.base import MIN_TYPICAL_ITERATIONS, CMACSolver
from kexp.solvers.cmac.cg import CMACConjugateGradientSolver
from kexp.solvers.cmac.cholesky import CMACCholeskySolver
from kexp.solvers.cmac.equations import CellEquations, is_primal_stable, prefers_summed_area
from kexp.solvers.cmac.grid import estimate_grid_iteration_seconds
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.iteration import MAX_ITERATIONS
from kexp.solvers.selection import AUTO, register_solver

MAX_SUMMED_AREA_ITERATIONS = 300  # beyond this, a direct solve on the sparse matrix is faster


@register_solver(AUTO, CMACSpace)
class AutoCMACSolver(CMACSolver):
    candidates = (CMACCholeskySolver, CMACConjugateGradientSolver)

    def _solve_centered(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters
    ) -> Solution:
        if space.has_kernel_form:
            solution = _try_grid(space, points, parameters)
            return solution or self._solve_kernel_form(space, points, parameters, AUTO)
        if prefers_summed_area(space, points, parameters):
            with suppress(ConvergenceError):
                equations = CellEquations(space, points, parameters, summed_area=True)
                if equations.association.is_banded_faster:
                    return equations.solve_banded()
                return equations.solve_iteratively(MAX_SUMMED_AREA_ITERATIONS)
        equations = CellEquations(space, points, parameters)
        solution = _try_iteration(equations, is_primal_stable(points, parameters))
        return solution or equations.select_direct_method().solve()


def _try_grid(space: CMACSpace, points: PointSums, parameters: RidgeParameters) -> Solution | None:
    """Iterate on the grid, if that is faster than the kernel form."""
    if space.layout.fits_grid:
        min_seconds = MIN_TYPICAL_ITERATIONS * estimate_grid_iteration_seconds(space.layout)
        if min_seconds < CPU_RATES.estimate_cholesky_seconds(len(points)):
            with suppress(ConvergenceError):
                equations = CellEquations(space, points, parameters)
                return _try_iteration(equations, is_primal_stable(points, parameters))
    return None


def _try_iteration(equations: CellEquations, is_stable: bool) -> Solution | None:
    """Iterate for at most the estimated time of a direct solve, if that fits in memory."""
    direct = equations.select_direct_method()
    if not direct.fits_memory:
        return equations.solve_iteratively(MAX_ITERATIONS)
    budget = direct.seconds / equations.association.iteration_seconds
    if budget >= MIN_TYPICAL_ITERATIONS and (is_stable or equations.prefers_dual_iteration):
        with suppress(ConvergenceError):
            return equations.solve_iteratively(budget)
    return None
