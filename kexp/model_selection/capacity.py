"""The numbers of centers or frequencies that `auto` may select."""

from dataclasses import dataclass
from typing import Any, Self

from kexp.core.constraints import is_auto
from kexp.model_selection.space import Candidate

# A row costs features² operations, so each doubling after the first needs many more rows.
MIN_ROWS_PER_FEATURE, ROW_RATIO_PER_DOUBLING = 30, 8
VALIDATION_ROWS_PER_FEATURE = 15


@dataclass(frozen=True)
class Capacity:
    parameter: str
    counts: list[int]  # ascending; the search starts with the first
    features_per_count: int = 1

    @classmethod
    def from_params(
        cls,
        params: Any,
        parameter: str,
        initial_count: int,
        row_count: int,
        features_per_count: int = 1,
    ) -> Self:
        if not is_auto(params[parameter]):
            return cls(parameter, [int(params[parameter])], features_per_count)
        counts = [initial_count]
        min_rows = MIN_ROWS_PER_FEATURE * features_per_count * 2 * initial_count
        while row_count >= min_rows:
            counts.append(2 * counts[-1])
            min_rows *= ROW_RATIO_PER_DOUBLING
        return cls(parameter, counts, features_per_count)

    def get_count(self, candidate: Candidate) -> int:
        return candidate.capacity or self.counts[0]

    def count_validation_rows(self, count: int) -> int:
        return VALIDATION_ROWS_PER_FEATURE * self.features_per_count * count

    def describe_candidate(self, candidate: Candidate) -> dict[str, int]:
        """Empty where the count was not a choice."""
        return {self.parameter: candidate.capacity} if candidate.capacity else {}
