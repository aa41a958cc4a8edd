"""Monomial features."""

from dataclasses import dataclass
from math import comb

import numpy as np

from kexp.core.arrays import EPS, Array
from kexp.features.base import FeatureMap

MAX_COLUMN_MAJOR_INPUTS = 6
MAX_INPUT_ROUNDING = 1e-6


@dataclass(frozen=True)
class PolynomialFeatures(FeatureMap):
    """The monomials of x − origin from degree 1 up, in scikit-learn's order."""

    origin: Array
    degree: int

    @property
    def feature_count(self) -> int:
        return comb(len(self.origin) + self.degree, self.degree) - 1

    def should_compile(self, row_count: int) -> bool:
        return False

    def estimate_input_rounding(self, norms: Array, total_weight: float) -> float:
        # An input with a large offset was rounded at that magnitude, which hides collinearity.
        inputs = np.flatnonzero(norms[: len(self.origin)])
        offsets = np.abs(self.origin[inputs]) * total_weight**0.5 / norms[inputs]
        return float(min(EPS * offsets.max(initial=0), MAX_INPUT_ROUNDING))

    def transform_block(self, X: Array, compiled: bool = False) -> Array:
        # NumPy is slow along short rows, so a few inputs are stored in column-major order.
        is_narrow = X.shape[1] <= MAX_COLUMN_MAJOR_INPUTS
        inputs = np.subtract(X, self.origin, order="F" if is_narrow else "K")
        return self._build_monomials(inputs, np.multiply)

    def _build_monomials(self, inputs: Array, multiply: np.ufunc) -> Array:
        """Each degree is input j times the previous degree's terms that have no earlier input."""
        degrees, starts = [inputs], np.arange(inputs.shape[1])
        for _ in range(self.degree - 1):
            parts = [multiply(inputs[:, [j]], degrees[-1][:, s:]) for j, s in enumerate(starts)]
            starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
            degrees.append(np.hstack(parts))
        return np.hstack(degrees) if self.degree > 1 else inputs

    def expand_about_zero(self, weights: Array, offset: Array) -> tuple[Array, Array]:
        """Return the same polynomial's coefficients and intercept, in powers of x itself."""
        if self.degree == 1:
            return weights, offset - self.origin @ weights
        powers = self._build_monomials(np.eye(len(self.origin), dtype=int), np.add).T
        terms = {tuple(power): weight.copy() for power, weight in zip(powers, weights, strict=True)}
        terms[(0,) * len(self.origin)] = offset.copy()
        for j in np.flatnonzero(self.origin):
            # In ascending order, so that each coefficient is read before it is updated.
            for power in sorted(terms, key=lambda power: power[j]):
                for exponent in range(power[j]):
                    factor = comb(power[j], exponent) * (-self.origin[j]) ** (power[j] - exponent)
                    terms[(*power[:j], exponent, *power[j + 1 :])] += factor * terms[power]
        *coefficients, intercept = terms.values()
        return np.array(coefficients), intercept
