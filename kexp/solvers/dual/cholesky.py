"""The dense dual solve: the reference that all other kernel solvers must agree with."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kexp.backends.base import Backend, DeviceArray
from kexp.backends.linalg import MAX_MATRIX_ORDER
from kexp.core.arrays import EPS, Array
from kexp.core.errors import InputError
from kexp.core.function import FittedFunction
from kexp.core.memory import check_memory
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.features.kernel_basis import KernelBasis
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution, Solver
from kexp.solvers.selection import register_solver

# Below this fraction of the kernel's trace, a ridge does not separate duplicate rows numerically.
MAX_MERGE_RIDGE = 1e-7


@register_solver("cholesky")
class CholeskySolver(Solver[Kernel]):
    def is_applicable(self, problem: RidgeProblem[Kernel]) -> bool:
        return fits_dense_matrix(problem.data, self.backend)

    def estimate_cost(self, problem: RidgeProblem[Kernel]) -> float:
        return self.backend.rates.estimate_cholesky_seconds(len(problem.data))

    def validate_problem(self, problem: RidgeProblem[Kernel], name: str) -> None:
        check_dense_matrix(problem.data, self.backend, "The dense solve")

    def solve(self, problem: RidgeProblem[Kernel]) -> Solution:
        compute_matrix = partial(self.backend.compute_kernel_matrix, problem.function_space)
        data, solved, ridge = solve_dense_system(
            compute_matrix, problem.data, problem.parameters.ridge, self.backend
        )
        merged_count = len(problem.data) - len(data)
        merged = replace(problem, data=data) if merged_count else problem
        solution = build_dual_solution(merged, solved, "cholesky").note_merged_rows(merged_count)
        solution = replace(solution, device=self.backend.device)
        return solution.note_ridge(problem.parameters.ridge, ridge)


def _estimate_dense_bytes(data: TrainingSet) -> float:
    return 8.0 * len(data) ** 2 * (1 if data.coupling is None else 3)


def fits_dense_matrix(data: TrainingSet, backend: Backend) -> bool:
    fits_memory = _estimate_dense_bytes(data) <= backend.get_memory_budget()
    return fits_memory and len(data) <= MAX_MATRIX_ORDER


def check_dense_matrix(data: TrainingSet, backend: Backend, operation: str) -> None:
    n, hint = len(data), "Use model.solver=auto, or model=rff."
    budget = backend.get_memory_budget()
    check_memory(_estimate_dense_bytes(data), f"{operation} of {n:,} rows", hint, budget)
    if n > MAX_MATRIX_ORDER:
        raise InputError(f"{operation} takes at most {MAX_MATRIX_ORDER:,} rows; got {n:,}. {hint}")


def solve_dense_system(
    compute_matrix: Callable[[Array], DeviceArray],
    data: TrainingSet,
    ridge: float,
    backend: Backend,
) -> tuple[TrainingSet, Array, float]:
    """Return the rows used, (RKRᵀ + ridge·I)⁻¹·rhs on them, and the ridge used.

    At a tiny ridge, duplicate rows are merged first.
    """
    report_progress(f"factoring a {len(data):,} × {len(data):,} kernel matrix")
    matrix = compute_matrix(data.X)
    if ridge < MAX_MERGE_RIDGE * backend.compute_trace(matrix):
        original_count, data = len(data), data.merge_duplicates()[0]
        if len(data) < original_count:
            del matrix
            matrix = compute_matrix(data.X)
    factor, ridge = backend.factor_cholesky(backend.apply_root_to_matrix(matrix, data), ridge)
    return data, backend.solve_cholesky(factor, data.build_rhs()), ridge


def eliminate_offset(
    data: TrainingSet, solved: Array, parameters: RidgeParameters
) -> tuple[Array, Array]:
    """Return the dual weights and the offset, given solved = (RKRᵀ + ridge·I)⁻¹·rhs."""
    mean_weight = parameters.mean_weight
    if mean_weight == 1:
        return data.apply_root_transpose(solved[:, 1:]), np.zeros(solved.shape[1] - 1)
    ones = data.build_rhs()[:, 0]
    # Down-weighting the mean error equals fitting a penalized offset and then discarding it.
    penalty = mean_weight / (1 - mean_weight) * (ones @ ones) / max(parameters.ridge, EPS**4)
    offset = ones @ solved[:, 1:] / (ones @ solved[:, 0] + penalty)
    dual = solved[:, 1:] - solved[:, :1] * offset
    return data.apply_root_transpose(dual), parameters.compute_offset(offset)


def build_dual_solution(
    problem: RidgeProblem[Kernel], solved: Array, label: str, residual: float | None = None
) -> Solution:
    """Return a kernel problem's solution from that of its linear system, for use in a solver.

    Parameters
    ----------
    problem : RidgeProblem
        The argument of `Solver.solve`.
    solved : ndarray
        (RKRᵀ + ridge·I)⁻¹·`problem.data.build_rhs()`, where R is the root of the row weights.
    label : str
        The value of the estimator's `solver_`.
    residual : float, optional
        The largest residual norm of the linear system.

    References
    ----------
    Suykens et al. (2002). Least Squares Support Vector Machines.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> @kexp.register_solver("dense_lu")
    ... class DenseLUSolver(kexp.Solver):
    ...     def solve(self, problem):
    ...         data = problem.data
    ...         K = data.apply_root_to_matrix(problem.function_space(data.X, data.X))
    ...         K += problem.parameters.ridge * np.eye(len(K))
    ...         return kexp.build_dual_solution(problem, np.linalg.solve(K, data.build_rhs()), "lu")
    >>> kexp.KernelRidge(sigma=1, ridge=0.1, solver="dense_lu").fit([[0], [1]], [0, 1]).solver_
    'lu'
    """
    weights, offset = eliminate_offset(problem.data, solved, problem.parameters)
    basis = KernelBasis(problem.function_space, problem.data.X.copy())
    return Solution(FittedFunction(basis, weights, offset, label), residual)
