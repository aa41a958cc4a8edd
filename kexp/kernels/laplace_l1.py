"""The Laplace kernel on the L1 distance."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from kexp.backends.elementwise import exp_inplace
from kexp.core.arrays import Array
from kexp.kernels.base import MAX_MAGNITUDE, EmbeddedKernel, broadcast_sigma, register_kernel
lazy from kexp.kernels import l1_loops


@register_kernel("laplace_l1")
@dataclass(frozen=True)
class LaplaceL1Kernel(EmbeddedKernel):
    """k = exp(−Σᵢ |xᵢ − x′ᵢ|/sigmaᵢ). It suits steps and effects that are nearly additive."""

    sigma: Any = 1.0

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        return replace(self, sigma=broadcast_sigma(self.sigma, X.shape[1]))

    def scale_inputs(self, X: Array) -> Array:
        return self.embed_inputs(X - X[0])

    def embed_inputs(self, X: Array) -> Array:
        return np.clip(X / self.sigma, -MAX_MAGNITUDE, MAX_MAGNITUDE)

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        if not compiled:
            return exp_inplace(-cdist(A, B, "cityblock"), compiled)
        return exp_inplace(self.compute_exponents(A, B), compiled)

    def compute_exponents(self, A: Array, B: Array) -> Array:
        """Return −Σ|a − b| between two sets of points, in their precision."""
        return l1_loops.compute_negative_distances(np.array(A, order="C"), np.array(B.T, order="C"))

    def compute_point_gradient(self, A: Array, weighted_values: Array) -> Array:
        """Return the gradient of ½·Σ W∘K in the points A, given the symmetric matrix W∘K."""
        return l1_loops.sum_signed_weights(
            np.array(A.T, np.float32, order="C"), np.ascontiguousarray(weighted_values, np.float32)
        )

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def estimate_entry_work(self, input_count: int) -> float:
        return 1.0 + input_count

    def sample_frequencies(self, input_count: int, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_cauchy((input_count, count))
        return draws / broadcast_sigma(self.sigma, input_count)[:, None]
