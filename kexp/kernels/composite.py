"""Sums and products of kernels."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kexp.core.arrays import Array
from kexp.kernels.base import Kernel


@dataclass(frozen=True)
class CompositeKernel(Kernel):
    """k = Σᵢ weightsᵢ·Πⱼ termsᵢⱼ."""

    terms: list[list[Kernel]]
    weights: list[float]

    def __call__(self, X: Array, Y: Array) -> Array:
        values = np.zeros((len(X), len(Y)))
        for weight, factors in zip(self.weights, self.terms, strict=True):
            tiles = (k.compute_tile(k.embed_inputs(X), k.embed_inputs(Y)) for k in factors)
            values += math.prod(tiles, start=weight)
        return values

    def compute_diagonal(self, X: Array) -> Array:
        values = np.zeros(len(X))
        for weight, factors in zip(self.weights, self.terms, strict=True):
            values += math.prod((kernel.compute_diagonal(X) for kernel in factors), start=weight)
        return values

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        # The intercept absorbs a shift of a term's origin, but not of a factor's in a product.
        terms = [
            [kernel.adapt_to_inputs(X, fit_intercept and len(factors) == 1) for kernel in factors]
            for factors in self.terms
        ]
        return replace(self, terms=terms)
