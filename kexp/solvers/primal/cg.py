"""Conjugate gradients on the Nyström normal equations, which are never formed.

As in Falkon (Rudi, Carratino and Rosasco 2017), the preconditioner is the Gram matrix of a few
rows. Here they are sampled by leverage, so that the iteration count does not depend on the ridge.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kexp.backends.base import CenterOperator, DeviceArray
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.core.progress import report_progress
from kexp.core.statistics import compute_column_mean
from kexp.features.nystrom import NystromFeatures
from kexp.solvers.base import MIN_RELATIVE_RIDGE, Solution, Solver
from kexp.solvers.iteration import run_conjugate_gradients
from kexp.solvers.primal.gram import sum_feature_products
from kexp.solvers.selection import register_solver

# Rows per center: in the pilot samples that estimate leverage, and in the preconditioner's.
PILOT_RATIO, FINAL_RATIO = 2, 8
MAX_PILOT_ROUNDS, MAX_RIDGE_STEP, MAX_LEVERAGE_RATIO = 8, 30.0, 3.0
MIN_SAMPLE_ROWS = 500
SKETCH_COLUMNS = 8
UNIFORM_FRACTION = 0.05  # of each sample, for rows whose leverage the sketch underestimates
TYPICAL_PASSES, MAX_ITERATIONS = 35, 150
RECOMPUTE_RATIO = 1e-5  # the fall in the residual after which rounding errors are removed from it
MAX_RECOMPUTATIONS = 8
NOISE_RATIO, NOISE_DEVIATIONS = 100.0, 6
MAX_PRECONDITIONER_RATIO = 4.0  # of the sample's Gram matrix to the full one, in any direction


@register_solver("cg", NystromFeatures)
class NystromConjugateGradientSolver(Solver[NystromFeatures]):
    requirements = "a cost that does not couple rows, and a ridge well above rounding error"

    def is_applicable(self, problem: RidgeProblem[NystromFeatures]) -> bool:
        trace = problem.data.total_weight * _compute_max_diagonal(problem.function_space)
        is_stable = problem.parameters.ridge > MIN_RELATIVE_RIDGE * trace
        return is_stable and problem.data.coupling is None

    def estimate_cost(self, problem: RidgeProblem[NystromFeatures]) -> float:
        features, row_count = problem.function_space, len(problem.data)
        size, backend = features.feature_count, self.backend.adapt_to_kernel(features.basis.kernel)
        sample_rows = 2 * min(PILOT_RATIO * size, row_count) + min(FINAL_RATIO * size, row_count)
        pass_seconds = row_count * size * backend.rates.kernel_entry_seconds + 2e-3
        return 2 * sample_rows * size**2 / backend.rates.flops + TYPICAL_PASSES * pass_seconds

    def solve(self, problem: RidgeProblem[NystromFeatures]) -> Solution:
        features, data, parameters = problem.function_space, problem.data, problem.parameters
        backend, basis, centering = self.backend, features.basis, 1 - parameters.mean_weight
        operator = backend.create_center_operator(basis.kernel, basis.centers, data)
        normalization = features.get_normalization(backend)
        size, total_weight = features.feature_count, data.total_weight
        means = operator.sum_errors(np.zeros((size, 1)), -np.ones(1), 0.0)[:-1] / total_weight
        factor, dimension = self._build_preconditioner(problem, operator, normalization)
        mean_target = compute_column_mean(data.targets, data.weights)

        def multiply_matrix(matrix: DeviceArray, columns: Array) -> Array:
            return backend.copy_to_host(matrix @ backend.copy_to_device(columns))

        def compute_residual(vectors: Array, target_scale: float = 1.0) -> Array:
            """Errors are formed row by row: a difference of sums would lose too many digits."""
            weights = multiply_matrix(normalization, vectors.T)
            offset = centering * (target_scale * mean_target - means[:, 0] @ weights)
            sums = operator.sum_errors(weights, offset, target_scale)
            # Rounding leaves a mean error that is not quite the one that `offset` should leave.
            gradient = sums[:-1] - (parameters.mean_weight == 0) * means * sums[-1]
            return multiply_matrix(normalization.T, gradient).T - parameters.ridge * vectors

        # With A the system's matrix, a prediction's error is at most ‖φ(x)‖ in the norm of A⁻¹,
        # times the weights' error in that of A. At a training row the first is under 1/√weight.
        # Elsewhere it may reach √(k/ridge), in one of `dimension` directions that share the error.
        training_gain = len(data) / total_weight
        distant_gain = _compute_max_diagonal(features) / parameters.ridge / dimension
        previous_energies = np.full(data.targets.shape[1], np.inf)

        def bound_error(residual: Array, preconditioned: Callable[[], Array]) -> Array:
            nonlocal previous_energies
            energies = np.abs(compute_row_dots(residual, preconditioned()))
            # A residual that leaps when it is recomputed is rounding noise, in all directions.
            is_noise, previous_energies = energies > NOISE_RATIO * previous_energies, energies
            noise_gain = max(min(NOISE_DEVIATIONS**2 / dimension, 1) * training_gain, distant_gain)
            gain = MAX_PRECONDITIONER_RATIO * max(training_gain, distant_gain)
            return np.sqrt(np.where(is_noise, noise_gain, gain) * energies)

        def multiply_system(vectors: Array) -> Array:
            return -compute_residual(vectors, target_scale=0.0)

        result = run_conjugate_gradients(
            multiply_system,
            lambda vectors: backend.solve_cholesky(factor, vectors.T).T,
            compute_residual(np.zeros((data.targets.shape[1], size))),
            bound_error,
            parameters.tolerance,
            0.0,
            MAX_ITERATIONS,
            (multiply_system, RECOMPUTE_RATIO),
            compute_residual,
            MAX_RECOMPUTATIONS,
        )
        function = features.build_function(result.solution.T, np.zeros_like(mean_target), "cg")
        offset = parameters.compute_offset(mean_target - means[:, 0] @ function.weights)
        return Solution(
            replace(function, offset=offset), result.residual_norm, device=backend.device
        )

    def _build_preconditioner(
        self,
        problem: RidgeProblem[NystromFeatures],
        operator: CenterOperator,
        normalization: DeviceArray,
    ) -> tuple[DeviceArray, float]:
        """Return a Cholesky factor, and the sum of the leverages: the effective dimension."""
        backend, data, size = self.backend, problem.data, problem.function_space.feature_count
        rng, leverages = np.random.default_rng(0), np.ones(len(data))
        ridge = problem.parameters.ridge
        # At the true ridge, the first and uniform sample would misjudge the other rows' leverage.
        ratio, round_ridge = PILOT_RATIO, ridge * max(len(data) / size, 1)
        for _ in range(MAX_PILOT_ROUNDS):
            factor, means = self._factor_sample(
                problem.with_ridge(round_ridge), ratio * size, leverages, rng
            )
            sketch = rng.standard_normal((size, SKETCH_COLUMNS)) / SKETCH_COLUMNS**0.5
            sketch = backend.solve_triangular(factor, sketch, transpose=True)
            del factor
            weights = backend.copy_to_host(normalization @ backend.copy_to_device(sketch))
            offset = (problem.parameters.mean_weight**0.5 - 1) * (means @ sketch)
            leverages = data.apply_root_to_diagonal(operator.compute_squared_norms(weights, offset))
            leverages = np.clip(leverages, 1e-300, 1.0)
            # True leverages sum to at most `size`. A poor sample gives larger ones.
            if leverages.sum() > MAX_LEVERAGE_RATIO * size:
                ratio = min(2 * ratio, FINAL_RATIO)
            elif round_ridge <= MAX_RIDGE_STEP * ridge:
                break
            round_ridge = max(round_ridge / MAX_RIDGE_STEP, ridge)
        factor = self._factor_sample(problem, FINAL_RATIO * size, leverages, rng)[0]
        return factor, float(np.clip(leverages.sum(), 1, size))

    def _factor_sample(
        self,
        problem: RidgeProblem[NystromFeatures],
        row_count: int,
        leverages: Array,
        rng: np.random.Generator,
    ) -> tuple[DeviceArray, Array]:
        """Return the factor of the system of about `row_count` rows, and their mean features."""
        backend, data, parameters = self.backend, problem.data, problem.parameters
        shares = (1 - UNIFORM_FRACTION) * leverages / leverages.sum() + UNIFORM_FRACTION / len(data)
        probabilities = np.minimum(max(row_count, MIN_SAMPLE_ROWS) * shares, 1.0)
        indices = np.flatnonzero(rng.random(len(data)) < probabilities)
        report_progress(f"preconditioning with {len(indices):,} rows")
        sample = data[indices].multiply_weights(1 / probabilities[indices])
        gram, rhs, totals = sum_feature_products(problem.function_space, sample, backend)
        means = rhs[:, 0] / totals[0]
        gram -= (1 - parameters.mean_weight) * rhs[:, :1] * means
        if (factor := backend.try_cholesky(gram, parameters.ridge)) is None:
            raise ConvergenceError("the normal equations are too ill-conditioned")
        return factor, backend.copy_to_host(means)


def _compute_max_diagonal(features: NystromFeatures) -> float:
    return float(features.basis.kernel.compute_diagonal(features.basis.centers).max())
