"""The rational quadratic kernel: a mixture of Gaussian kernels of many widths."""

from dataclasses import dataclass

import numpy as np

from kexp.backends.elementwise import exp_inplace
from kexp.core.arrays import Array
from kexp.kernels.base import SearchRange, broadcast_sigma, register_kernel
from kexp.kernels.radial import RadialKernel


@register_kernel("rational_quadratic")
@dataclass(frozen=True)
class RationalQuadraticKernel(RadialKernel):
    """k = (1 + r²/(2·alpha))^−alpha, which tends to the Gaussian kernel as alpha grows."""

    alpha: float = 1.0

    @classmethod
    def compute_search_ranges(cls, X: Array) -> dict[str, SearchRange]:
        return super().compute_search_ranges(X) | {"alpha": SearchRange(1.0, -4, 7)}

    def compute_profile(self, exponents: Array, compiled: bool = False) -> Array:
        exponents /= -self.alpha
        np.log1p(np.maximum(exponents, 0, out=exponents), out=exponents)
        exponents *= -self.alpha
        return exp_inplace(exponents, compiled)

    def compute_profile_derivative(self, A: Array, values: Array) -> Array:
        return values / (1 - self.compute_exponents(A, A) / self.alpha)

    def sample_frequencies(self, input_count: int, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((input_count, count))
        draws *= np.sqrt(rng.gamma(self.alpha, 1 / self.alpha, count))
        return draws / broadcast_sigma(self.sigma, input_count)[:, None]
