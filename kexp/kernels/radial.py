"""Kernels that depend only on r = ‖(x − x′)/sigma‖."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist

from kexp.backends.base import RadialProfile
from kexp.backends.elementwise import exp_inplace
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.components import DERIVED
from kexp.core.statistics import compute_column_range, compute_origin
from kexp.kernels.base import MAX_MAGNITUDE, EmbeddedKernel, broadcast_sigma, register_kernel
lazy from kexp.kernels import radial_loops

# A matrix product gives r² to within eps·‖z‖². Above this ‖z‖², distances use subtraction.
MAX_PRODUCT_SQUARED_NORM = 1e4
# Matérn's t² is clipped like the argument of `exp_inplace`, so that the polynomial stays small.
MAX_MATERN_SQUARE = 1e4


@dataclass(frozen=True)
class RadialKernel(EmbeddedKernel):
    """A subclass defines `compute_profile`. `sigma` is one bandwidth, or one per input."""

    sigma: Any = 1.0
    origin: Any = field(default=0.0, metadata=DERIVED)
    by_subtraction: bool = field(default=True, metadata=DERIVED)

    is_radial = True
    # The profile is not differentiable at 0, where the root of r² amplifies its rounding error.
    has_cusp: ClassVar[bool] = False

    @abstractmethod
    def compute_profile(self, exponents: Array, compiled: bool = False) -> Array:
        """Return k as a function of `exponents` = −r²/2, which it may overwrite."""

    @classmethod
    def has_gradient(cls) -> bool:
        """Return whether the class defines `compute_profile_derivative`."""
        return cls.compute_profile_derivative is not RadialKernel.compute_profile_derivative

    def compute_profile_derivative(self, A: Array, values: Array) -> Array:
        """Return −2·dk/d(r²) among the points A, given the kernel's `values` there."""
        raise NotImplementedError(f"{type(self).__name__} has no gradient.")

    def compute_float32_profile(self, A: Array) -> tuple[Array, Array]:
        """Return the kernel among the points A and its `compute_profile_derivative`."""
        values = self.compute_profile(self.compute_exponents(A, A).astype(np.float32))
        return values, self.compute_profile_derivative(A, values)

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        sigma, origin = broadcast_sigma(self.sigma, X.shape[1]), compute_origin(X)
        low, high = compute_column_range(X)
        radii = np.minimum(np.maximum(high - origin, origin - low) / sigma, MAX_MAGNITUDE)
        by_subtraction = self.has_cusp or bool(radii @ radii > MAX_PRODUCT_SQUARED_NORM)
        return replace(self, sigma=sigma, origin=origin, by_subtraction=by_subtraction)

    def scale_inputs(self, X: Array) -> Array:
        return np.clip((X - self.origin) / self.sigma, -MAX_MAGNITUDE, MAX_MAGNITUDE)

    def embed_inputs(self, X: Array) -> Array:
        """Return [z, −‖z‖²/2, 1], so that one matrix product gives −r²/2."""
        Z = self.scale_inputs(X)
        return np.column_stack([Z, -0.5 * compute_row_dots(Z, Z), np.ones(len(Z))])

    def compute_exponents(self, A: Array, B: Array, compiled: bool = False) -> Array:
        """Return −r²/2 between two sets of points."""
        if self.by_subtraction and compiled:
            exponents = np.empty((len(A), len(B)))
            rows, columns = (np.array(Z, float, order="C") for Z in (A[:, :-2], B[:, :-2].T))
            radial_loops.fill_exponents(rows, columns, exponents)
            return exponents
        if self.by_subtraction:
            exponents = cdist(A[:, :-2], B[:, :-2], "sqeuclidean")
            exponents *= -0.5
            return exponents
        swapped = A.copy()
        swapped[:, -2], swapped[:, -1] = A[:, -1], A[:, -2]
        return swapped @ B.T

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        return self.compute_profile(self.compute_exponents(A, B, compiled), compiled)

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def estimate_entry_work(self, input_count: int) -> float:
        return 1.0


@register_kernel("gaussian")
@dataclass(frozen=True)
class GaussianKernel(RadialKernel):
    """k = exp(−r²/2)."""

    has_gaussian_profile = True
    fused_profile = RadialProfile.GAUSSIAN

    def compute_profile(self, exponents: Array, compiled: bool = False) -> Array:
        return exp_inplace(exponents, compiled)

    def compute_profile_derivative(self, A: Array, values: Array) -> Array:
        return values

    def sample_frequencies(self, input_count: int, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((input_count, count))
        return draws / broadcast_sigma(self.sigma, input_count)[:, None]


class MaternKernel(RadialKernel):
    """A polynomial in t = r·√degrees_of_freedom, times exp(−t). Its spectrum is a Student t."""

    degrees_of_freedom: ClassVar[int]
    coefficients: ClassVar[tuple[float, float]]  # of t, which is 0 or 1, and of t²

    def compute_profile(self, exponents: Array, compiled: bool = False) -> Array:
        if compiled:
            scale = -2.0 * self.degrees_of_freedom
            radial_loops.apply_matern_profile(
                exponents.reshape(-1), scale, MAX_MATERN_SQUARE, *self.coefficients
            )
            return exponents
        return self._compute_values(self._convert_to_distances(exponents))

    def compute_profile_derivative(self, A: Array, values: Array) -> Array:
        t = self._convert_to_distances(self.compute_exponents(A, A))
        return self._compute_derivative(t, values)

    def compute_float32_profile(self, A: Array) -> tuple[Array, Array]:
        t = self._convert_to_distances(self.compute_exponents(A, A).astype(np.float32))
        values = self._compute_values(t.copy())
        return values, self._compute_derivative(t, values)

    def _compute_values(self, t: Array) -> Array:
        """Overwrites `t`."""
        values, (linear, quadratic) = np.negative(t), self.coefficients
        np.exp(values, out=values)
        if quadratic:
            t *= t / (1 / quadratic) + linear  # 3 is exact in binary, and 1/3 is not
        if linear:
            t += 1
            values *= t
        return values

    @abstractmethod
    def _compute_derivative(self, t: Array, values: Array) -> Array: ...

    def sample_frequencies(self, input_count: int, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((input_count, count))
        draws /= np.sqrt(rng.chisquare(self.degrees_of_freedom, count) / self.degrees_of_freedom)
        return draws / broadcast_sigma(self.sigma, input_count)[:, None]

    def _convert_to_distances(self, exponents: Array) -> Array:
        """Compute t in place."""
        exponents *= -2 * self.degrees_of_freedom
        return np.sqrt(np.clip(exponents, 0, MAX_MATERN_SQUARE, out=exponents), out=exponents)


@register_kernel("laplace")
@dataclass(frozen=True)
class LaplaceKernel(MaternKernel):
    """k = exp(−r)."""

    degrees_of_freedom = 1
    coefficients = (0.0, 0.0)
    fused_profile = RadialProfile.MATERN_12
    has_cusp = True

    def _compute_derivative(self, t: Array, values: Array) -> Array:
        return np.divide(values, t, out=np.zeros_like(t), where=t > 0)


@register_kernel("matern32")
@dataclass(frozen=True)
class Matern32Kernel(MaternKernel):
    """k = (1 + t)·exp(−t), with t = √3·r."""

    degrees_of_freedom = 3
    coefficients = (1.0, 0.0)
    fused_profile = RadialProfile.MATERN_32

    def _compute_derivative(self, t: Array, values: Array) -> Array:
        return 3 * values / (1 + t)


@register_kernel("matern52")
@dataclass(frozen=True)
class Matern52Kernel(MaternKernel):
    """k = (1 + t + t²/3)·exp(−t), with t = √5·r."""

    degrees_of_freedom = 5
    coefficients = (1.0, 1 / 3)
    fused_profile = RadialProfile.MATERN_52

    def _compute_derivative(self, t: Array, values: Array) -> Array:
        return 5 * values * (1 + t) / (3 + t * (3 + t))
