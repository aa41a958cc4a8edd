"""The periodic kernel of MacKay (1998)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from kexp.backends.elementwise import exp_inplace
from kexp.core.arrays import Array
from kexp.kernels.base import EmbeddedKernel, SearchRange, broadcast_sigma, register_kernel

MAX_SEPARATE_PERIODS = 8  # more inputs share one period


@register_kernel("periodic")
@dataclass(frozen=True)
class PeriodicKernel(EmbeddedKernel):
    """k = exp(−2·Σ sin²(π·Δxᵢ/periodᵢ)/sigmaᵢ²). `sigma` is a phase difference, in radians."""

    sigma: Any = 1.0
    period: Any = 1.0

    @classmethod
    def _compute_bandwidth_range(cls, X: Array) -> SearchRange:
        # A larger sigma makes the kernel nearly constant, so that a gradient filter cannot learn.
        return SearchRange(1.0, -5, 1)

    @classmethod
    def compute_search_ranges(cls, X: Array) -> dict[str, SearchRange]:
        spans = np.ptp(X, axis=0)
        spans[spans == 0] = spans.max() or 1.0
        reference = spans if 1 < len(spans) <= MAX_SEPARATE_PERIODS else float(spans.max())
        return super().compute_search_ranges(X) | {"period": SearchRange(reference, -20, 2)}

    def embed_inputs(self, X: Array) -> Array:
        """Return each input's point on a circle, on which the kernel is Gaussian."""
        phases = 2 * np.pi * (np.remainder(X, self.period) / self.period)
        sigma = broadcast_sigma(self.sigma, X.shape[1])
        return np.hstack([np.cos(phases) / sigma, np.sin(phases) / sigma])

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        exponents = cdist(A, B, "sqeuclidean")
        exponents *= -0.5
        return exp_inplace(exponents, compiled)

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def estimate_entry_work(self, input_count: int) -> float:
        return 1.0
