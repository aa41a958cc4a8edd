"""The result of a fit."""

from dataclasses import dataclass
from typing import Protocol

from kexp.core.arrays import Array


class Basis(Protocol):
    def evaluate(self, X: Array, weights: Array) -> Array:
        """Return φ(X) @ weights, in bounded memory."""


@dataclass(frozen=True)
class FittedFunction:
    """f(x) = φ(x)ᵀ·weights + offset, with a column per target: all that prediction needs."""

    basis: Basis
    weights: Array
    offset: Array
    solver: str  # the label that estimators show as `solver_`

    def __call__(self, X: Array) -> Array:
        return self.basis.evaluate(X, self.weights) + self.offset
