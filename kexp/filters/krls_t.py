"""The kernel recursive least-squares tracker (Van Vaerenbergh et al. 2012).

The paper's posterior (μ, Σ) at the centers is kept as (G·μ, G·Σ·Gᵀ), with GᵀG = K⁻¹. In those
coordinates the prior covariance is I, so the Kalman update is well conditioned.
"""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.base import register_recursion
from kexp.filters.budget import pad_square, raise_ridge
from kexp.filters.fb_krls import MIN_RELATIVE_RIDGE, FixedBudgetRecursion
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.fb_krls import run_fixed_budget

RELATIVE_JITTER = 1e-6  # of k(x, x)


@register_recursion("krls_t")
class TrackerRecursion(FixedBudgetRecursion):
    """Moves the posterior toward the prior by `forgetting`, then updates with noise `ridge`."""

    state_names = (*FixedBudgetRecursion.state_names, "covariance")

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        max_centers: int | None,
        ridge: float,
        forgetting: float,
    ) -> None:
        super().__init__(kernel, input_count, target_count, fit_intercept, max_centers, ridge)
        self._forgetting, self.covariance = forgetting, np.empty((0, 0))

    def _compute_jitters(self, diagonal: Array) -> Array:
        jitters = RELATIVE_JITTER * (diagonal - self._constant)
        return raise_ridge(jitters, diagonal, MIN_RELATIVE_RIDGE)

    def _run_block(
        self, K: Array, jitters: Array, G: Array, mean: Array, columns: Array, errors: Array
    ) -> int:
        S = pad_square(self.covariance, len(G))
        self.covariance = S[: len(columns) - 1, : len(columns) - 1]
        settings = self._max_centers, self._ridge, self._forgetting
        return run_fixed_budget(K, jitters, *settings, G, mean, S, columns, errors)

    def _change_coordinates(self, factor: Array, G: Array) -> None:
        rotation = self.inverse_root @ factor
        covariance = rotation.T @ self.covariance @ rotation
        self.mean, self.covariance = self.mean @ rotation, (covariance + covariance.T) / 2

    @property
    def solver_label(self) -> str:
        return "kalman"
