"""The candidates among which a search selects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from kexp.core.arrays import Array
from kexp.core.deadline import is_past_deadline
from kexp.model_selection.bandwidths import WidthLearner


@dataclass(frozen=True)
class Candidate:
    """One setting of the tuned parameters. `ModelFamily.get_ridge` converts `ridge`."""

    width: Any  # a kernel's sigma, a CMAC's cell width, or None
    ridge: float
    smoothing: float = 0.0
    capacity: int | None = None  # the number of centers or frequencies, if that was searched


@dataclass(frozen=True)
class SearchDimension:
    """Ascending values. A search evaluates `initial_indices`, then moves `stride` at a time."""

    values: Sequence[Any]
    initial_indices: Sequence[int] = (0,)
    stride: int = 1

    @classmethod
    def from_values(cls, values: Any) -> Self:
        ordered = sorted({float(value) for value in values})
        return cls(ordered, range(len(ordered)))

    @classmethod
    def from_reference(cls, reference: float | Array, octaves: Sequence[float] = (0,)) -> Self:
        """Return quarter octaves around `reference`, over a range that no search exhausts."""
        values = [reference * 2 ** (k / 4) for k in range(-100, 61)]
        return cls(values, [100 + round(4 * octave) for octave in octaves], stride=2)

    @property
    def is_explicit(self) -> bool:
        """Whether the user listed the values, so that the exact minimum among them is expected."""
        return self.stride == 1

    @property
    def default_index(self) -> int:
        return self.initial_indices[len(self.initial_indices) // 2]

    def find_local_minimum(
        self,
        compute_error: Callable[[int], float],
        start: int,
        min_gain: float,
        directions: Sequence[int] = (-1, 1),
    ) -> int:
        """Move from index `start` while each step lowers the error by the fraction `min_gain`."""
        best, min_gain = start, 0.0 if self.is_explicit else min_gain
        for direction in directions if min_gain < 1 else ():
            while not is_past_deadline():
                index = min(max(best + direction * self.stride, 0), len(self.values) - 1)
                if index == best or not compute_error(index) < compute_error(best) * (1 - min_gain):
                    break
                best = index
            if best != start:
                break
        return best


@dataclass(frozen=True)
class SearchSpace:
    widths: SearchDimension
    ridges: SearchDimension
    smoothings: Sequence[float] = (0.0,)
    width_learner: WidthLearner | None = None
    capacity: int | None = None  # of the default candidate

    @classmethod
    def from_candidate(cls, candidate: Candidate) -> Self:
        widths, ridges = SearchDimension([candidate.width]), SearchDimension([candidate.ridge])
        return cls(widths, ridges, [candidate.smoothing], capacity=candidate.capacity)

    @property
    def is_fixed(self) -> bool:
        return len(self.widths.values) == len(self.ridges.values) == len(self.smoothings) == 1

    @property
    def default_candidate(self) -> Candidate:
        width, ridge = (d.values[d.default_index] for d in (self.widths, self.ridges))
        return Candidate(width, ridge, self.smoothings[0], self.capacity)
