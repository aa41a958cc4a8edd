"""Costs that add the variance of the errors or of the outputs."""

from dataclasses import dataclass

import numpy as np

from kexp.core.arrays import Array
from kexp.costs.base import Cost, register_cost


@dataclass(frozen=True)
class VarianceCost(Cost):
    penalty: float = 1.0

    @property
    def variance_scale(self) -> float:
        # Σe² + penalty·Σ(e − ē)² equals (1 + penalty)·Σ(e − ē)² + s·ē².
        return 1 + self.penalty


@register_cost("output_variance")
@dataclass(frozen=True)
class OutputVarianceCost(VarianceCost):
    """Σe² + penalty·Σ(f − f̄)²: the error-variance cost on targets shrunk toward their mean."""

    def shrink_targets(self, targets: Array, ones: Array | float, mean: Array) -> Array:
        return (targets + self.penalty * np.asarray(ones)[..., None] * mean) / (1 + self.penalty)


@register_cost("error_variance")
@dataclass(frozen=True)
class ErrorVarianceCost(VarianceCost):
    """Σe² + penalty·Σ(e − ē)²."""
