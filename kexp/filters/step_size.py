"""The step size that a gradient filter uses at each row."""

from dataclasses import dataclass

import numpy as np

from kexp.core.arrays import Array


@dataclass(frozen=True)
class StepSizeSchedule:
    step: float
    # The limit on step·‖φ(x)‖². A tuned step suits the first rows; later ones may be larger.
    max_normalized_step: float | None = None
    epsilon: float | None = None  # if given, the step is divided by epsilon + ‖φ(x)‖²

    @property
    def is_constant(self) -> bool:
        return self.max_normalized_step is None and self.epsilon is None

    def compute_steps(self, squared_norms: Array) -> Array:
        if self.epsilon is not None:
            return self.step / (self.epsilon + squared_norms)
        if self.max_normalized_step is None:
            return np.full(len(squared_norms), self.step)
        return self.step / np.maximum(1, self.step * squared_norms / self.max_normalized_step)
