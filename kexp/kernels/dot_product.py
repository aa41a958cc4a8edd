"""Kernels that depend only on a dot product."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from kexp.core.arrays import Array, compute_row_dots
from kexp.core.components import DERIVED
from kexp.core.errors import InputError
from kexp.core.statistics import compute_origin
from kexp.kernels.base import (
    MAX_MAGNITUDE,
    EmbeddedKernel,
    SearchRange,
    broadcast_sigma,
    register_kernel,
)


def _compute_norm_powers(A: Array, degree: int) -> Array:
    """Return (‖a‖²)^degree for each row, or raise if it overflows."""
    with np.errstate(over="ignore"):
        values = compute_row_dots(A, A) ** degree
    if values.max() > MAX_MAGNITUDE:
        raise InputError(
            "The kernel overflows on these inputs. Scale them, raise model.sigma or lower "
            "model.degree."
        )
    return values


@register_kernel("polynomial")
@dataclass(frozen=True)
class PolynomialKernel(EmbeddedKernel):
    """k = (1 + zᵀz′)^degree, with z = x/sigma."""

    sigma: Any = 1.0
    degree: int = 3

    @classmethod
    def _compute_bandwidth_range(cls, X: Array) -> SearchRange:
        return SearchRange(float(np.linalg.norm(np.sqrt((X**2).mean(axis=0)))) or 1.0, -2, 2)

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        return replace(self, sigma=broadcast_sigma(self.sigma, X.shape[1]))

    def embed_inputs(self, X: Array) -> Array:
        return np.column_stack([X / self.sigma, np.ones(len(X))])

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        base = A @ B.T
        values = base.copy()
        for _ in range(self.degree - 1):  # several times faster than `**`
            values *= base
        return values

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return _compute_norm_powers(A, self.degree)


@register_kernel("linear")
@dataclass(frozen=True)
class LinearKernel(EmbeddedKernel):
    """k = (x − origin)ᵀ(x′ − origin)."""

    origin: Any = field(default=0.0, metadata=DERIVED)

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        # With an unpenalized intercept, the origin changes only the rounding error.
        return replace(self, origin=compute_origin(X) if fit_intercept else np.zeros(X.shape[1]))

    def embed_inputs(self, X: Array) -> Array:
        return np.subtract(X, self.origin, dtype=float)

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        return A @ B.T

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return _compute_norm_powers(A, 1)
