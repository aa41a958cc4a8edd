"""Costs that are minimized by iteratively reweighted least squares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.training_set import TrainingSet
from kexp.costs.base import Cost, register_cost

# Larger residuals are clipped, so that their magnitude cannot outweigh their tiny weight.
MAX_STANDARDIZED_RESIDUAL = 6.8
MIN_WEIGHT = float(np.exp(-0.5 * MAX_STANDARDIZED_RESIDUAL**2))  # solvers divide by weights


class ReweightingCost(Cost, ABC):
    """A cost defined by its weight function. A subclass must define only `update_weights`.

    For example::

        @register_cost("huber")
        class HuberCost(ReweightingCost):
            tuning_constant = 1.345

            def update_weights(self, residuals):
                return 1 / np.maximum(np.abs(residuals), 1)
    """

    is_reweighted = True
    # The residual scale c, in standard deviations of the noise.
    tuning_constant: ClassVar[float] = 1.0

    @abstractmethod
    def update_weights(self, residuals: Array) -> Array:
        """Return a weight for each residual e/c. A row gets the smallest among its targets."""

    def reweight_rows(self, data: TrainingSet, predictions: Array, scale: Array) -> TrainingSet:
        """Return the rows of the next least-squares problem, given each target's `scale` c."""
        residuals = (data.targets - predictions) / scale
        clipped = np.clip(residuals, -MAX_STANDARDIZED_RESIDUAL, MAX_STANDARDIZED_RESIDUAL)
        targets = np.where(clipped == residuals, data.targets, predictions + clipped * scale)
        weights = np.asarray(self.update_weights(clipped), dtype=float)
        if weights.shape != residuals.shape or (weights < 0).any() or np.isinf(weights).any():
            raise InputError(
                f"{type(self).__name__}.update_weights must return finite, non-negative weights "
                f"of shape {residuals.shape}; got shape {weights.shape}, from {weights.min():g} "
                f"to {weights.max():g}."
            )
        row_weights = np.maximum(weights.min(axis=1), MIN_WEIGHT)
        return replace(data, targets=targets).multiply_weights(row_weights)


@register_cost("robust")
@dataclass(frozen=True)
class RobustCost(ReweightingCost):
    """The Welsch loss, whose weight exp(−e²/2c²) removes the influence of a far outlier."""

    tuning_constant = 2.11  # 95% as efficient as least squares on Gaussian noise

    def update_weights(self, residuals: Array) -> Array:
        return np.exp(-0.5 * residuals**2)
