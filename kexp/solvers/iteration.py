"""Conjugate gradients and iterative refinement, each with an error bound and an iteration limit."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kexp.core.arrays import EPS, Array, LinearOperator, compute_row_dots
from kexp.core.errors import ConvergenceError
from kexp.core.progress import report_progress

MAX_ITERATIONS = 20_000
MAX_REFINEMENTS = 12
MIN_ITERATIONS = 12  # before the rate of convergence is extrapolated


class IterationResult(NamedTuple):
    solution: Array
    residual_norm: float  # the largest among the right-hand sides

    def transpose_solution(self) -> IterationResult:
        return IterationResult(self.solution.T, self.residual_norm)


def run_conjugate_gradients(
    multiply: LinearOperator,
    precondition: LinearOperator,
    rhs: Array,
    bound_error: Callable[[Array, Callable[[], Array]], Array],
    tolerance: float,
    operator_norm: float,
    iteration_budget: float = MAX_ITERATIONS,
    approximation: tuple[LinearOperator, float] | None = None,
    compute_residual: LinearOperator | None = None,
    max_restarts: int = 0,
) -> IterationResult:
    """Solve for each row of `rhs`, until `bound_error(residual, preconditioned)` ≤ `tolerance`.

    `preconditioned` is a function, since not every bound needs it.

    The recomputed residual must confirm the bound, or be as small as a direct solver's, given
    `operator_norm`. Raises once the observed rate implies over `iteration_budget` more iterations.
    `approximation` is a faster `multiply` with its relative error: the residual is recomputed
    whenever it has decreased by that factor. `compute_residual(x)` replaces rhs − multiply(x).
    With `max_restarts`, each recomputation restarts the iteration, which tolerates larger errors.
    """
    solution, residual = np.zeros_like(rhs), rhs.copy()
    direction, previous_dot = np.zeros_like(rhs), np.ones(len(rhs))
    log_errors: list[float] = []
    is_recomputed, recompute_below, recomputation_count = True, None, 0
    recomputed_bound = np.inf
    multiply_step, relative_error = approximation or (multiply, 0.0)

    for _ in range(int(min(2 * iteration_budget, MAX_ITERATIONS)) + MIN_ITERATIONS):
        preconditioned = cache(partial(precondition, residual))
        bounds = bound_error(residual, preconditioned)
        if not np.isfinite(bounds).all():
            break
        if recompute_below is None:
            recompute_below = relative_error * bounds.max()
        converged = bounds <= tolerance
        has_stalled = len(log_errors) > 3 and log_errors[-4] - log_errors[-1] < 1
        may_be_rounding = is_recomputed or has_stalled
        if max_restarts:  # restarts continue for as long as they lower the recomputed bound
            may_be_rounding = is_recomputed and bounds.max() > recomputed_bound / 4
            recomputed_bound = bounds.max() if is_recomputed else recomputed_bound
        if log_errors and may_be_rounding:
            scales = operator_norm**2 * compute_row_dots(solution, solution)
            scales += compute_row_dots(rhs, rhs)
            converged |= compute_row_dots(residual, residual) <= (4 * EPS) ** 2 * scales
        if converged.all() or bounds.max() < recompute_below:
            if is_recomputed:
                residual_norm = float(compute_row_dots(residual, residual).max() ** 0.5)
                return IterationResult(solution, residual_norm)
            recomputation_count += 1
            if recomputation_count > max_restarts > 0:
                raise ConvergenceError("rounding errors exceed the tolerance")
            residual = compute_residual(solution) if compute_residual else rhs - multiply(solution)
            is_recomputed, recompute_below = True, None
            if max_restarts or (converged.all() and not approximation):
                direction[:] = 0
            continue
        log_errors.append(min([np.log(bounds.max() / tolerance), *log_errors[-1:]]))
        if iteration_budget < MAX_ITERATIONS and _exceeds_budget(log_errors, iteration_budget):
            break
        report_progress(f"iteration {len(log_errors)}, error under {bounds.max():.0e}")
        # A row far below the tolerance is frozen, since its step would be a ratio of noise.
        active = bounds > 1e-3 * tolerance
        current_dot = np.where(active, compute_row_dots(residual, preconditioned()), 1.0)
        beta = (current_dot / previous_dot)[:, None]
        direction = active[:, None] * (preconditioned() + beta * direction)
        product = multiply_step(direction)
        curvature = np.where(active, compute_row_dots(direction, product), np.inf)
        step = (current_dot / curvature)[:, None]
        solution += step * direction
        residual -= step * product
        previous_dot, is_recomputed = current_dot, False
    raise ConvergenceError("conjugate gradients did not converge")


def _exceeds_budget(log_errors: list[float], iteration_budget: float) -> bool:
    if len(log_errors) < max(MIN_ITERATIONS, iteration_budget / 6):
        return False
    half = len(log_errors) // 2
    rate = (log_errors[-half - 1] - log_errors[-1]) / half
    return log_errors[-1] > rate * iteration_budget


def refine_solution(
    weights: Array,
    compute_correction: LinearOperator,
    compute_norm: Callable[[Array], float],
    contraction: float,
    tolerance: float,
) -> Array:
    """Refine the solution of an inexact matrix, by corrections computed from the training rows.

    `contraction` bounds the fraction of an error that remains after a solve, and `compute_norm`
    bounds the change in a prediction that a change of weights causes.
    """
    previous_norm = compute_norm(weights)
    for iteration in range(MAX_REFINEMENTS):
        if contraction * previous_norm <= tolerance:
            return weights
        report_progress("refining the solution")
        correction = compute_correction(weights)
        weights, norm = weights + correction, compute_norm(correction)
        if iteration:
            contraction = min(1.0, 3 * norm / previous_norm)
            if norm > previous_norm / 2 and norm > tolerance:
                break
        previous_norm = norm
    raise ConvergenceError("iterative refinement did not converge")
