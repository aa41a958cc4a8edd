"""Conjugate gradients in float64, preconditioned by a full Cholesky factor in float32."""

import numpy as np

from kexp.backends.elementwise import is_in_float32_range
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.core.progress import report_progress
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution
from kexp.solvers.dual.cholesky import check_dense_matrix, fits_dense_matrix
from kexp.solvers.dual.stabilized import StabilizedSolver
from kexp.solvers.dual.system import MAX_REFINEMENT_ITERATIONS, KernelSystem
from kexp.solvers.selection import register_solver


@register_solver("mixed")
class MixedPrecisionSolver(StabilizedSolver):
    def is_applicable(self, problem: RidgeProblem[Kernel]) -> bool:
        return fits_dense_matrix(problem.data, self.backend)

    def estimate_cost(self, problem: RidgeProblem[Kernel]) -> float:
        return self.backend.rates.estimate_mixed_seconds(len(problem.data))

    def validate_problem(self, problem: RidgeProblem[Kernel], name: str) -> None:
        """The size is checked later, after duplicate rows are merged."""

    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        check_dense_matrix(problem.data, self.backend, "The mixed solve")
        return solve_in_mixed_precision(KernelSystem(problem, self.backend, self.time_limit))


def solve_in_mixed_precision(system: KernelSystem) -> Solution:
    backend, data = system.backend, system.problem.data
    if not is_in_float32_range(system.factor.max_diagonal):
        raise ConvergenceError("the kernel's values are outside the range of float32")
    report_progress(f"factoring a {len(data):,} × {len(data):,} kernel matrix")
    matrix = backend.compute_kernel_matrix(system.problem.function_space, data.X, np.float32)
    factor = backend.try_cholesky(backend.apply_root_to_matrix(matrix, data), system.ridge)
    if factor is None:
        raise ConvergenceError("the ridge is too small for float32")
    result = system.run_iterations(
        system.build_products(float32=False)[0],
        lambda vectors: backend.solve_cholesky(factor, vectors.T).T,
        MAX_REFINEMENT_ITERATIONS,
    )
    return system.build_solution(result, "mixed")
