"""Adapts callables and scikit-learn's Gaussian-process kernels to the `Kernel` protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.kernels.base import DIAGONAL_BLOCK_ROWS, Kernel


@dataclass(frozen=True)
class CallableKernel(Kernel):
    """k = function(X, Y)."""

    function: Callable[[Array, Array], Array]

    def __call__(self, X: Array, Y: Array) -> Array:
        # Copies, so that a function that scales its arguments in place cannot change the rows.
        return self.function(X.copy(), Y.copy())

    @property
    def label(self) -> str:
        return f"The kernel {getattr(self.function, '__name__', type(self.function).__name__)}"


@dataclass(frozen=True)
class SklearnKernel(Kernel):
    """A `WhiteKernel` is zero between two sets of rows, so it appears only as noise variance."""

    kernel: Any

    def __call__(self, X: Array, Y: Array) -> Array:
        try:
            return self.kernel(X, Y)
        except ValueError as error:
            raise InputError(f"{self.label} cannot be evaluated: {error}") from error

    @property
    def label(self) -> str:
        return f"The kernel {self.kernel}"

    def compute_noise_variance(self, X: Array) -> float:
        X = X[:DIAGONAL_BLOCK_ROWS]
        if not any(key.endswith("noise_level") for key in self.kernel.get_params()):
            return 0.0
        diagonal = self.compute_diagonal(X)
        variances = self.kernel(X).diagonal() - diagonal
        if np.ptp(variances) > 1e-6 * variances.max() + 1e-12 * diagonal.max():
            raise InputError(
                f"{self.label} has a noise variance that differs between rows. Add its WhiteKernel "
                "as a separate term, and pass sample_weight to fit."
            )
        return max(float(variances.mean()), 0.0)
