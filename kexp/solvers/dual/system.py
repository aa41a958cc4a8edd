"""The dual system (RKRᵀ + ridge·I)·x = rhs, as the `lowrank`, `cg` and `mixed` solvers share it.

Each solve is checked by its residual r. No prediction anywhere has an error above
√k(x, x)·‖r‖/(2√ridge), nor, for any P ⪯ K + ridge·I, above √(k(x, x)·rᵀP⁻¹r).
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from kexp.backends.base import Backend
from kexp.backends.elementwise import is_in_float32_range
from kexp.core.arrays import FLOAT32_EPS, Array, LinearOperator, compute_row_dots
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution
from kexp.solvers.dual.cholesky import build_dual_solution
from kexp.solvers.dual.cost_estimate import CostEstimate
from kexp.solvers.dual.partial_cholesky import PartialCholesky
from kexp.solvers.iteration import IterationResult, run_conjugate_gradients

MAX_PRODUCTS = 2000
MAX_REFINEMENT_ITERATIONS = 30  # where the preconditioner equals the matrix up to rounding
# Up to this ratio of trace to smallest eigenvalue, float32 suffices for a factor and for tiles.
MAX_FLOAT32_CONDITION = 1e7
# Next to a float64 factor, float32 products suffice up to this relative error in a solve.
MAX_FLOAT32_PRODUCT_ERROR = 0.03
MAX_FLOAT32_RESTARTS = 16
MAX_FACTOR_TIME_FRACTION = 0.4  # of the time limit


class KernelSystem:
    """Raises `ConvergenceError` rather than exceed `time_limit`, another solver's estimate."""

    def __init__(self, problem: RidgeProblem[Kernel], backend: Backend, time_limit: float) -> None:
        data, parameters = problem.data, problem.parameters
        self.problem, self.backend, self.time_limit = problem, backend, time_limit
        self.row_count, self.ridge = n, ridge = len(data), parameters.ridge
        rank_in_time = (
            MAX_FACTOR_TIME_FRACTION * time_limit * backend.rates.flops / (2 * n)
        ) ** 0.5
        max_rank = max(int(min(n, rank_in_time, backend.get_max_rank(n))), 1)
        create_factor = partial(PartialCholesky, problem.function_space, data, max_rank, backend)
        self.factor = factor = self._share_between_ridges(f"factor, {max_rank=}", create_factor)
        # Without an offset, the column of ones is skipped. With one, its error adds to the others.
        self._first_column = int(parameters.mean_weight == 1)
        self.tolerance = parameters.tolerance / (2 - self._first_column)
        # If the ridge is far larger than the kernel, it bounds the offset's error instead.
        self.tolerance /= max(factor.max_diagonal, 4 * ridge / data.total_weight, 1e-300) ** 0.5
        self._trace = factor.max_diagonal * data.apply_root_to_diagonal(np.ones(n)).sum()
        # Computing a kernel value in float32 is less accurate than rounding a float64 one.
        self._computes_in_float32 = backend.is_gpu or factor.fused_profile is not None
        entry_error = FLOAT32_EPS if self._computes_in_float32 else FLOAT32_EPS / 4
        self._float32_error = max(entry_error * self._trace / n**0.5 / ridge, 1e-5)
        self.uses_float32 = factor.is_large and (
            is_in_float32_range(factor.max_diagonal)
            and self._float32_error < MAX_FLOAT32_PRODUCT_ERROR
            if backend.is_gpu
            else self.allows_float32(ridge)
        )
        if factor.is_float32 and not self.uses_float32:
            self.factor = create_factor()
        self.estimate = CostEstimate(self.factor, ridge, self.tolerance, self.uses_float32)

    def _share_between_ridges[T](self, name: str, create: Callable[[], T]) -> T:
        if self.backend.is_gpu:  # whose memory is released after each fit
            return create()
        # Duplicate rows may be merged at only some ridges. A float32 triangle is a quarter matrix.
        key = f"{name}, {self.row_count} rows"
        return self.problem.cache.get_or_compute(key, self.row_count // 2, create)

    def allows_float32(self, min_eigenvalue: float) -> bool:
        is_in_range = is_in_float32_range(self.factor.max_diagonal)
        return is_in_range and self._trace <= MAX_FLOAT32_CONDITION * min_eigenvalue

    @property
    def _is_rounding_negligible(self) -> bool:
        """Whether float32 products meet the tolerance with no float64 residual."""
        initial_bound = (self.problem.data.total_weight / self.ridge) ** 0.5 / 2
        return not self.backend.is_gpu and self._float32_error * initial_bound < self.tolerance

    def check_time_limit(self, rank: float) -> None:
        if self.estimate.estimate_remaining_seconds(rank) > self.time_limit:
            raise ConvergenceError("another solver is faster")

    def build_products(self, float32: bool) -> tuple[LinearOperator, LinearOperator]:
        """Return vectors ↦ vectors @ RKRᵀ, in the fastest allowed precision and in float64."""
        data, factor = self.problem.data, self.factor
        arguments = factor.kernel, factor.points, factor.is_large, float32
        operator = self._share_between_ridges(
            f"tiles, {float32=}", lambda: self.backend.create_kernel_operator(*arguments)
        )

        def apply_weights(multiply: LinearOperator) -> LinearOperator:
            return lambda V: data.apply_root(multiply(data.apply_root_transpose(V.T).T).T).T

        return apply_weights(operator.multiply_cached), apply_weights(operator.multiply_float64)

    def solve_preconditioned(self, name: str) -> Solution:
        """Run conjugate gradients on K itself, preconditioned by the partial factor."""
        factor, estimate = self.factor, self.estimate
        self.check_time_limit(factor.rank)
        cached, exact = self.build_products(self.uses_float32)
        iteration_seconds = estimate.estimate_iteration_seconds(factor.rank)
        budget = min(self.time_limit / iteration_seconds, MAX_PRODUCTS)
        # The shift moves the captured eigenvalues inside the rest of the spectrum. It follows the
        # residual diagonal to the extent that K − FᵀF is diagonal, as it is in many inputs.
        residuals = self.problem.data.apply_root_to_diagonal(factor.residual_diagonal)
        fraction = min(estimate.local_eigenvalue / (residuals.mean() + 1e-300), 0.9)
        shifts = self.ridge + fraction * residuals + (1 - fraction) * residuals.mean()
        max_ratio = np.inf if factor.is_float32 else shifts.max() / self.ridge
        inverse = factor.build_inverse(shifts)
        label = f"{name}, rank {factor.rank}"
        if self.uses_float32:
            # Computed values are used closer to their limit, so float64 may yet succeed.
            with suppress(ConvergenceError) if self._computes_in_float32 else nullcontext():
                if self._is_rounding_negligible:
                    result = self.run_iterations(cached, inverse, budget, max_ratio)
                else:
                    result = self.run_iterations(exact, inverse, budget, max_ratio, cached)
                return self.build_solution(result, label)
        multiply = exact if self.uses_float32 else cached
        return self.build_solution(self.run_iterations(multiply, inverse, budget, max_ratio), label)

    def run_iterations(
        self,
        multiply: LinearOperator,
        inverse: LinearOperator,
        iteration_budget: float,
        max_ratio: float = np.inf,
        approximation: LinearOperator | None = None,
    ) -> IterationResult:
        """`inverse` inverts a preconditioner P with P ⪯ `max_ratio`·(the system's matrix)."""
        ridge = self.ridge

        def bound_error(residual: Array, preconditioned: Callable[[], Array]) -> Array:
            squares = compute_row_dots(residual, residual) / 4 / ridge
            if np.isfinite(max_ratio):
                energies = np.abs(compute_row_dots(residual, preconditioned()))
                squares = np.minimum(squares, max_ratio * energies)
            return np.sqrt(squares)

        def add_ridge(operator: LinearOperator) -> LinearOperator:
            return lambda vectors: operator(vectors) + ridge * vectors

        return run_conjugate_gradients(
            add_ridge(multiply),
            inverse,
            np.ascontiguousarray(self.problem.data.build_rhs().T[self._first_column :]),
            bound_error,
            self.tolerance,
            self._trace + ridge,
            iteration_budget,
            (add_ridge(approximation), self._float32_error) if approximation else None,
            max_restarts=MAX_FLOAT32_RESTARTS if approximation and self._computes_in_float32 else 0,
        )

    def build_solution(self, result: IterationResult, label: str) -> Solution:
        solved = np.vstack([np.zeros((self._first_column, self.row_count)), result.solution])
        solution = build_dual_solution(self.problem, solved.T, label, result.residual_norm)
        return replace(solution, device=self.backend.device)
