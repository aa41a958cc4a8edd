"""The count, range, mean and variance of values that arrive in batches."""

from dataclasses import dataclass
from math import inf

import numpy as np


@dataclass
class RunningMoments:
    count: int = 0
    mean: float = 0.0
    sum_of_squares: float = 0.0  # of the deviations from `mean`
    low: float = inf
    high: float = -inf

    def add_values(self, values: np.ndarray) -> None:
        """Ignore NaN. Merging centered sums avoids the cancellation of raw sums of squares."""
        if len(values := values[~np.isnan(values)]) == 0:
            return
        mean, count = float(values.mean()), self.count + len(values)
        shift, weight = mean - self.mean, len(values) / count
        self.sum_of_squares += np.square(values - mean).sum() + shift * shift * self.count * weight
        self.count, self.mean = count, self.mean + shift * weight
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())

    @property
    def variance(self) -> float:
        return self.sum_of_squares / self.count
