"""The dense CMAC solve, in the primal or the dual."""

from kexp.backends.base import CPU_RATES
from kexp.core.memory import check_memory
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.features.cmac import CMACSpace
from kexp.solvers.base import Solution
from kexp.solvers.cmac.base import CMACSolver
from kexp.solvers.cmac.equations import CellEquations
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.selection import register_solver


@register_solver("cholesky", CMACSpace)
class CMACCholeskySolver(CMACSolver):
    def estimate_cost(self, problem: RidgeProblem[CMACSpace]) -> float:
        max_points = problem.function_space.layout.count_max_points(len(problem.data))
        return CPU_RATES.estimate_cholesky_seconds(max_points)

    def _solve_centered(
        self, space: CMACSpace, points: PointSums, parameters: RidgeParameters
    ) -> Solution:
        if space.has_kernel_form:
            return self._solve_kernel_form(space, points, parameters, "cholesky")
        method = CellEquations(space, points, parameters).select_direct_method()
        check_memory(method.byte_count, "The dense CMAC solve", "Use model.solver=auto.")
        return method.solve()
