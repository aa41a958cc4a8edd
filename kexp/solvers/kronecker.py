"""Ridge regression on a regular grid, where the features are a product over the axes.

With B = B₁ ⊗ B₂ ⊗ …, it solves (Bᵀ·diag(density)·B + penalty)·w = rhs. Rotating each axis to
diagonalize its own marginal solves a product density exactly, and preconditions any other.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from kexp.backends.linalg import apply_kronecker, solve_cholesky, try_cholesky
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.errors import ConvergenceError
from kexp.solvers.iteration import MAX_ITERATIONS, IterationResult, run_conjugate_gradients

MAX_FLOAT32_CONDITION = 1e4
MAX_MODE_PAIRS = 3e7  # the values stored while computing the leading modes' exact block


def _compute_marginal(tensor: Array, axis: int) -> Array:
    return tensor.sum(axis=tuple(j for j in range(tensor.ndim) if j != axis))


class KroneckerSystem:
    def __init__(
        self,
        factors: Sequence[Array],
        density: Array,
        penalty: float | Array,
        mean_weight: float = 1.0,
        max_modes: int = 0,
    ) -> None:
        """Up to `max_modes` modes are preconditioned exactly, which needs a scalar `penalty`."""
        self._factors, self._transposed_factors = factors, [factor.T for factor in factors]
        self._density, self._penalty = density.reshape(-1), penalty
        total_weight = density.sum()
        # Removing the mean error subtracts this vector's outer product.
        self._mean = self.apply_transpose(self._density[None])[0] * total_weight**-0.5
        self._centering = 1 - mean_weight

        shape = [factor.shape[1] for factor in factors]
        mean_penalty = float(np.mean(penalty))
        penalties = np.broadcast_to(penalty, np.prod(shape)).reshape(shape)
        self._rotations, spectra = [], []
        for axis, factor in enumerate(factors):
            profile = _compute_marginal(penalties, axis)
            scaled = factor / np.sqrt(profile / profile.mean())
            marginal = _compute_marginal(density, axis) / total_weight
            values, vectors = np.linalg.eigh(scaled.T * marginal @ scaled)
            spectra.append(np.maximum(values[::-1], 0))
            self._rotations.append(np.ascontiguousarray(vectors[:, ::-1]))
        spectrum = total_weight * reduce(np.multiply.outer, spectra).reshape(-1)
        self._norm = float(spectrum[0] + np.max(penalty))
        # A preconditioner needs accuracy only relative to its smallest gain.
        is_well_conditioned = spectrum[0] < MAX_FLOAT32_CONDITION * mean_penalty
        self._dtype = np.float32 if is_well_conditioned else np.float64
        self._gains = (1 / (1 + spectrum / mean_penalty)).astype(self._dtype)
        self._scale = penalty**-0.5
        mode_count = min(max_modes, (spectrum > mean_penalty).sum())
        self._modes = self._select_modes(spectrum, shape, mode_count)
        if len(self._modes):
            self._block_factor = self._factor_block(shape, mean_penalty)
        self._rotations = [rotation.astype(self._dtype) for rotation in self._rotations]

    def apply_transpose(self, values: Array) -> Array:
        """Return Bᵀ·values."""
        return apply_kronecker(self._transposed_factors, values)

    def apply_matrix(self, weights: Array) -> Array:
        """Return B·weights."""
        return apply_kronecker(self._factors, weights)

    def solve(
        self,
        rhs: Array,
        feature_norm: float,
        tolerance: float,
        iteration_budget: float = MAX_ITERATIONS,
    ) -> IterationResult:
        """Solve to `tolerance` on any prediction whose features have norm ≤ `feature_norm`."""
        gain = feature_norm / np.min(self._penalty) ** 0.5
        return run_conjugate_gradients(
            self._multiply_system,
            self._apply_preconditioner,
            rhs,
            lambda r, _: gain * np.sqrt(compute_row_dots(r, r / self._penalty)),
            tolerance,
            self._norm,
            iteration_budget,
        )

    def _multiply_system(self, weights: Array) -> Array:
        product = self.apply_transpose(self._density * self.apply_matrix(weights))
        product = product + self._penalty * weights
        if self._centering:
            product -= self._centering * np.outer(weights @ self._mean, self._mean)
        return product

    def _apply_preconditioner(self, residual: Array) -> Array:
        scaled = (residual * self._scale).astype(self._dtype, copy=False)
        modes = apply_kronecker([rotation.T for rotation in self._rotations], scaled)
        leading = modes[:, self._modes]
        modes *= self._gains
        if len(self._modes):
            modes[:, self._modes] = solve_cholesky(self._block_factor, leading.T).T
        return apply_kronecker(self._rotations, modes) * self._scale

    def _select_modes(self, spectrum: Array, shape: list[int], count: int) -> Array:
        if count == 0:
            return np.empty(0, int)
        order = np.argpartition(-spectrum, count - 1)[:count]
        order = order[np.argsort(-spectrum[order])]
        pairs = (np.maximum.accumulate(np.unravel_index(order, shape), axis=1) + 1.0) ** 2
        per_axis = np.array([len(factor) for factor in self._factors])[:, None] * pairs
        return order[np.maximum(pairs.prod(axis=0), per_axis.max(axis=0)) <= MAX_MODE_PAIRS]

    def _factor_block(self, shape: list[int], ridge: float) -> Array:
        """Return the Cholesky factor of the system restricted to the leading modes."""
        products, flat_indices = [], np.zeros((len(self._modes),) * 2, int)
        for factor, rotation, index in zip(
            self._factors, self._rotations, np.unravel_index(self._modes, shape), strict=True
        ):
            modes = (factor @ rotation[:, : index.max() + 1]).T
            first, second = np.triu_indices(len(modes))
            products.append(modes[first] * modes[second])
            pair_indices = np.empty((len(modes),) * 2, int)
            pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
            flat_indices = flat_indices * len(first) + pair_indices[np.ix_(index, index)]
        block = apply_kronecker(products, self._density[None])[0][flat_indices]
        mean = apply_kronecker([r.T for r in self._rotations], self._mean[None])[0, self._modes]
        block -= self._centering * np.outer(mean, mean)
        block /= ridge
        if (block_factor := try_cholesky(block, 1)) is None:
            raise ConvergenceError("the ridge is below the rounding error of the grid's sums")
        return block_factor
