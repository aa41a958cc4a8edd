"""The state of a batch model that takes its rows in chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kexp.core.function import FittedFunction
from kexp.core.row_buffer import RowBuffer, is_sufficient
from kexp.core.training_set import TrainingSet
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.selection import Selection, select_parameters
from kexp.model_selection.space import Candidate, SearchSpace
from kexp.solvers.streams import RefittingStream, Stream


def _refit_rows(family: ModelFamily, candidate: Candidate, data: TrainingSet) -> FittedFunction:
    selection = select_parameters(family, data, SearchSpace.from_candidate(candidate))
    return family.fit_candidate(selection.data, candidate)


def open_refitting_stream(family: ModelFamily, candidate: Candidate) -> Stream:
    return RefittingStream(partial(_refit_rows, family, candidate))


def _start_stream(family: ModelFamily, candidate: Candidate, data: TrainingSet) -> Stream:
    stream = family.open_stream(data, candidate) or open_refitting_stream(family, candidate)
    stream.add_rows(data)
    return stream


@dataclass(frozen=True)
class StreamingFit:
    """Buffers the rows while the selection is provisional, and then accumulates them."""

    # A loaded stream of sums needs neither, and has None for both.
    family: ModelFamily | None
    candidate: Candidate | None
    rows: RowBuffer | Stream
    selection_row_count: int  # the number of first rows from which `family` was constructed
    # Later chunks have no group labels, so selecting again would split the groups.
    has_groups: bool = False

    @classmethod
    def from_selection(
        cls, selection: Selection, data: TrainingSet, depends_on_rows: bool
    ) -> StreamingFit:
        """Start with `data`, the rows that the selection was made on."""
        family, candidate = selection.family, selection.candidate
        min_row_count, has_groups = family.get_min_stream_rows(candidate), data.groups is not None
        is_provisional = depends_on_rows and not has_groups and not is_sufficient(data)
        if is_provisional or len(data) < min_row_count:
            return cls(family, candidate, RowBuffer.copy_rows(data), len(data), has_groups)
        return cls(family, candidate, _start_stream(family, candidate, data), len(data))

    def check_rows(self, data: TrainingSet) -> None:
        """Raise `InputError` if `add_rows` would reject this chunk."""
        if not isinstance(self.rows, RowBuffer):
            self.rows.check_rows(data)

    def add_rows(
        self, data: TrainingSet, select: Callable[[TrainingSet], Selection]
    ) -> StreamingFit:
        """Return the state with this chunk. `select` is called if the buffer needs tuning."""
        if not isinstance(self.rows, RowBuffer):
            self.rows.add_rows(data)
            return self
        buffer = self.rows.append_rows(data)
        assert self.family is not None and self.candidate is not None
        min_row_count = self.family.get_min_stream_rows(self.candidate)
        if self.has_groups and len(buffer.rows) >= min_row_count:
            return replace(self, rows=_start_stream(self.family, self.candidate, buffer.rows))
        if self.has_groups or not buffer.needs_tuning(min_row_count):
            return replace(self, rows=buffer)
        return self.from_selection(select(buffer.rows), buffer.rows, depends_on_rows=True)

    def solve_rows(self) -> FittedFunction:
        if not isinstance(self.rows, RowBuffer):
            return self.rows.solve()
        assert self.family is not None and self.candidate is not None
        # The input range may have grown since the last selection.
        family = type(self.family)(self.family.params, self.rows.rows, self.family.seed)
        family.mean_weight = self.family.mean_weight
        function = _refit_rows(family, self.candidate, self.rows.rows)
        return replace(function, solver=f"{function.solver}, rows kept")
