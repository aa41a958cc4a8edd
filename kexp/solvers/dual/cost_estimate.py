"""The time that an iterative solve will take, extrapolated from the current partial factor."""

from functools import cached_property

import numpy as np

from kexp.backends import fused
from kexp.core.parallel import limit_to_one_thread
from kexp.core.statistics import compute_origin
from kexp.solvers.dual.partial_cholesky import PartialCholesky

NEIGHBOR_COUNT = 128
ITERATION_OVERHEAD_SECONDS = 3e-4
PIVOT_SECONDS = 5e-5
FLOAT32_GRAM_SPEEDUP = 3.5  # BLAS also runs nearer its peak than in float64
LOW_RANK_ITERATIONS = 8
LOG_REDUCTION_PER_RESTART = 7  # of the residual, where the products are computed in float32
FLOAT64_PRODUCT_COUNT = 3  # recomputed products, where the cached tiles are float32


class CostEstimate:
    def __init__(
        self, factor: PartialCholesky, ridge: float, tolerance: float, float32: bool
    ) -> None:
        self._factor, self._ridge, self._float32 = factor, ridge, float32
        self._row_count, self._rates = len(factor.data), factor.backend.rates
        self._log_reduction = np.log(self._row_count / ridge / tolerance**2 + 2) / 2
        # Solving on the factor alone has an error of about √n·(next eigenvalue)/ridge^1.5.
        # At any tolerance, that eigenvalue must be below the ridge.
        self.truncation_threshold = min(1e3 * tolerance * ridge**1.5, ridge)

    @cached_property
    def local_eigenvalue(self) -> float:
        """The smallest eigenvalue among the rows nearest the median: an upper bound on K's."""
        factor = self._factor
        inputs = factor.points[:, : factor.data.X.shape[1]]
        distances = np.linalg.norm(inputs - compute_origin(inputs), axis=1)
        neighbors = factor.points[np.argsort(distances)[:NEIGHBOR_COUNT]]
        with limit_to_one_thread():
            tile = factor.backend.compute_kernel_tile(factor.kernel, neighbors, neighbors)
            return max(float(np.linalg.eigvalsh(tile)[0]), 0.0)

    @property
    def min_eigenvalue(self) -> float:
        """An estimate of K's smallest eigenvalue."""
        return self.local_eigenvalue / 3

    def estimate_iterations(self, rank: float) -> float:
        factor = self._factor
        smallest = self._ridge + min(self.min_eigenvalue, factor.residual_diagonal.mean() / 4)
        condition = factor.estimate_eigenvalue(rank) / smallest
        return float(0.6 * self._log_reduction * condition**0.5 + 3)

    def estimate_iteration_seconds(self, rank: float) -> float:
        return self._estimate_factor_pass_seconds(rank) + self._product_seconds

    def estimate_remaining_seconds(self, rank: float) -> float:
        """Estimate the time from now to the solution, if the factor stops at `rank`."""
        factor, rates = self._factor, self._rates
        seconds = self.estimate_factor_seconds(rank) - self.estimate_factor_seconds(factor.rank)
        seconds += self._estimate_gram_seconds(rank) + rank**3 / rates.flops
        if not factor.is_float32 and factor.estimate_eigenvalue(rank) < self.truncation_threshold:
            return seconds + LOW_RANK_ITERATIONS * 2 * self._estimate_factor_pass_seconds(rank)
        seconds += self._estimate_extra_product_seconds()
        return seconds + self.estimate_iterations(rank) * self.estimate_iteration_seconds(rank)

    def estimate_factor_seconds(self, rank: float) -> float:
        pivot_seconds = PIVOT_SECONDS + 5 * self._row_count * self._rates.entry_seconds
        return self._estimate_gram_seconds(rank) + rank * pivot_seconds

    def _expects_float32(self, rank: float) -> bool:
        """On the CPU, a factor that only preconditions is converted before it becomes large."""
        factor = self._factor
        if factor.is_float32 or factor.backend.is_gpu:
            return factor.is_float32
        return self._float32 and factor.estimate_eigenvalue(rank) > self.truncation_threshold

    @cached_property
    def _product_seconds(self) -> float:
        factor = self._factor
        if (profile := factor.fused_profile) is not None:
            return fused.estimate_product_seconds(profile, factor.points, self._float32)
        return factor.backend.estimate_product_seconds(self._row_count, self._float32)

    def _estimate_extra_product_seconds(self) -> float:
        """Estimate filling the tile cache, and recomputing the residual."""
        factor = self._factor
        if factor.fused_profile is not None:
            count = self._float32 * self._log_reduction / LOG_REDUCTION_PER_RESTART
            return (1 + count * fused.FLOAT64_SLOWDOWN) * self._product_seconds
        # A small problem uses NumPy's exp, which is slower than the compiled one.
        passes = 1.3 + FLOAT64_PRODUCT_COUNT * self._float32 + (not factor.is_large)
        return passes * self._row_count**2 / 2 * self._rates.kernel_entry_seconds

    def _estimate_gram_seconds(self, rank: float) -> float:
        speedup = FLOAT32_GRAM_SPEEDUP if self._expects_float32(rank) else 1
        return 1.3 * rank**2 * self._row_count / self._rates.flops / speedup

    def _estimate_factor_pass_seconds(self, rank: float) -> float:
        itemsize = 4 if self._expects_float32(rank) else 8
        byte_count = (2 * self._row_count * itemsize + 20 * rank) * rank
        return ITERATION_OVERHEAD_SECONDS + byte_count * self._rates.cached_byte_seconds
