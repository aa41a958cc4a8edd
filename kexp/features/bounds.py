"""The range of the inputs, for the models that place a grid over it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.statistics import compute_column_range

# Values are far if a gap of this many times the other values' range separates them, and they are at
# most this fraction of the rows on their side. A larger cluster is a mode of the distribution.
FAR_RULES = ((4.0, 0.05), (32.0, 0.2))
# In a short column, this many values may be far under any rule, up to the largest fraction.
MIN_FAR_COUNT = 5
SAMPLE_ROWS, MIN_SAMPLED_VALUES = 256, 32
# About 2/n of a stationary stream lies outside the range of its first n rows.
MAX_EXCEEDANCES = 20


def resolve_input_range(X: Array, bounds: Any) -> tuple[Array, Array]:
    """Return the range in `bounds`, which is [low, high] or one pair per input, or that of X."""
    if bounds is None:
        return compute_column_range(X)
    pairs = np.atleast_2d(np.asarray(bounds, dtype=float))
    if len(pairs) not in (1, X.shape[1]):
        raise InputError(
            f"model.bounds has {len(pairs)} ranges, but the data has {X.shape[1]} inputs. "
            "Give one [low, high] pair, or one for each input."
        )
    return pairs[:, 0] * np.ones(X.shape[1]), pairs[:, 1] * np.ones(X.shape[1])


def compute_inlier_range(X: Array) -> tuple[Array, Array]:
    """Return each column's range without its far values."""
    low, high = compute_column_range(X)
    sample = X
    if len(X) > SAMPLE_ROWS:  # a fixed stride could coincide with a period of the rows
        sample = X[np.random.default_rng(0).integers(len(X), size=SAMPLE_ROWS)]
    for j in np.flatnonzero(low < high):
        if sample is X or _may_have_far_values(np.sort(sample[:, j]), low[j], high[j]):
            low[j], high[j] = _exclude_far_values(np.sort(X[:, j]))
    return low, high


def _may_have_far_values(sample: Array, low: float, high: float) -> bool:
    """Test a sorted sample, whose central third is inliers, against the column's extremes."""
    if np.count_nonzero(sample != sample[len(sample) // 2]) < MIN_SAMPLED_VALUES:
        return True
    core = _get_core_range(sample, 1 / 3)
    return _extend_range(np.r_[low, sample, high], *core, FAR_RULES[0][0]) != (low, high)


def _exclude_far_values(values: Array) -> tuple[float, float]:
    min_fraction = min(MIN_FAR_COUNT / len(values), FAR_RULES[-1][1])
    lows, highs = zip(
        *(
            _extend_range(values, *_get_core_range(values, max(fraction, min_fraction)), gap_ratio)
            for gap_ratio, fraction in FAR_RULES
        ),
        strict=True,
    )
    return max(lows), min(highs)


def _get_core_range(values: Array, fraction: float) -> tuple[float, float]:
    """Return the range of sorted values without this fraction of them at each end."""
    count = round(fraction * len(values))
    count = min(count, max(len(values) - 3, 0) // 2)
    low, high = float(values[count]), float(values[-1 - count])
    if low < high:
        return low, high
    # Every gap exceeds a range of 0, so a mostly constant column is judged by its other values.
    others = values[values != low]
    count = min(int(np.ceil(fraction * len(others))), (len(others) - 1) // 2)
    return min(low, float(others[count])), max(high, float(others[-1 - count]))


def _extend_range(values: Array, low: float, high: float, gap_ratio: float) -> tuple[float, float]:
    """Grow [low, high] over sorted values until the gaps beside it exceed `gap_ratio` ranges."""
    while True:
        max_gap = gap_ratio * (high - low)
        first, end = (
            values.searchsorted(low - max_gap),
            values.searchsorted(high + max_gap, "right"),
        )
        if (values[first], values[end - 1]) == (low, high):
            return low, high
        low, high = float(values[first]), float(values[end - 1])


def check_input_range(X: Array, low: Array, high: Array) -> None:
    """Reject a chunk of a stream if it exceeds the range that the stream has fixed."""
    for j in np.flatnonzero(count_outside(X, low, high))[:1]:
        raise _build_range_error(X, low, high, j)


def count_outside(X: Array, low: Array, high: Array) -> Array:
    """Return the number of values outside [low, high] in each column."""
    minimum, maximum = compute_column_range(X)
    counts = np.zeros(len(low), int)
    for j in np.flatnonzero((minimum < low) | (maximum > high)):
        counts[j] = np.count_nonzero((X[:, j] < low[j]) | (X[:, j] > high[j]))
    return counts


def _build_range_error(X: Array, low: Array, high: Array, j: int) -> InputError:
    return InputError(
        f"Input {j} runs from {X[:, j].min():g} to {X[:, j].max():g} in this chunk, outside the "
        f"model's range of {low[j]:g} to {high[j]:g}, so the chunk was not added. Give the whole "
        "range beforehand, as `bounds`."
    )


@dataclass(frozen=True)
class ClippingBudget:
    """Limits the values that a stream clips to a range that was taken from its first rows.

    Tail values and far values are clipped at about the rate that those rows predict. A higher rate
    means that the inputs have drifted, and clipping would discard them.
    """

    low: Array
    high: Array
    rate: Array | None = None
    remaining: Array | float = MIN_FAR_COUNT

    def charge_rows(
        self,
        X: Array,
        build_error: Callable[[Array, Array, Array, int], InputError] = _build_range_error,
    ) -> ClippingBudget:
        """Return the budget after this chunk, or raise InputError. The first one sets the rate."""
        counts = count_outside(X, self.low, self.high)
        if self.rate is None:
            rate = 2 * counts / len(X) + min(MAX_EXCEEDANCES / len(X), FAR_RULES[0][1])
            return replace(self, rate=rate)
        remaining = self.remaining + self.rate * len(X) - counts
        for j in np.flatnonzero(remaining < 0)[:1]:
            raise build_error(X, self.low, self.high, j)
        # Without a cap, a long stationary stream would hide a later drift.
        return replace(self, remaining=np.minimum(remaining, MAX_EXCEEDANCES))
