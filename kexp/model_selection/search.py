"""Searches a batch model's width, ridge and smoothing, on the training rows alone.

The survey scores the whole ridge path at many widths, on a sample. Unless that was already the
right validation on all rows, a descent continues from its best points, because the best width
shrinks as rows are added.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kexp.core.deadline import is_past_deadline
from kexp.core.errors import InputError
from kexp.core.grouping import has_distinct_rows
from kexp.core.problem import DEFAULT_TOLERANCE
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.model_selection.bandwidths import WidthLearner, WidthProposal
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.likelihood import compute_spacing_ratio, split_neighborhoods
from kexp.model_selection.scorers import (
    MAX_LEAVE_ONE_OUT_ROWS,
    FoldScorer,
    GroupPathScorer,
    LeaveOneOutScorer,
    Scorer,
    Trial,
)
from kexp.model_selection.space import Candidate, SearchDimension, SearchSpace

SURVEY_ROWS = 500
DEFAULT_DESCENT_ROWS = 10_000
MIN_DISTINCT_ROWS = 3
LIKELIHOOD_ROWS_PER_INPUT, MAX_LIKELIHOOD_ROWS = 125, 1000
MAX_SCREENED_ROWS, MAX_SCREENED_VALUES = 4000, 500_000
# Widths are also learned from neighborhoods if the survey's sample is sparse and fits poorly.
MIN_LOCAL_ROWS, MIN_LOCAL_ERROR, MAX_LOCAL_ROWS = 4 * SURVEY_ROWS, 0.02, 50_000
MAX_LOCAL_SPACING_RATIO = 0.75  # in many independent inputs, neighborhoods are hardly denser
LOCAL_INITIAL_RIDGE = 1e-4  # far below this, the likelihood's gradient in the ridge vanishes
NEGLIGIBLE_ERROR = 2e-5  # relative to the targets' spread
RUNNER_UP_MARGIN = 1.1  # the descent also starts from a common width within this error ratio
# More rows seldom need a smaller ridge, and a large one is faster to solve, so the descent starts
# from the largest ridge within this error ratio.
INITIAL_RIDGE_MARGIN = 1.005
MIN_CAPACITY_GAIN = 0.01  # of the error, for twice the centers or frequencies


@dataclass(frozen=True)
class SearchPoint:
    """A trial, with its indices in the search dimensions."""

    widths: SearchDimension
    width_index: int
    ridge_index: int
    trial: Trial
    parameter_count: float  # of the widths, where those were learned from the rows
    initial_ridge_index: int = 0

    @property
    def optimism(self) -> float:
        """Akaike's factor on the loss, since learned widths fit the scored rows too well."""
        return 1 + 2 * self.parameter_count / len(self.trial.indices)

    @property
    def min_gain(self) -> float:
        """The smallest relative gain that the scored rows resolve, and that is not negligible."""
        resolution = min(2e-3, 4 / max(len(self.trial.indices), 1))
        return max(resolution, NEGLIGIBLE_ERROR / max(self.trial.relative_error, NEGLIGIBLE_ERROR))

    def compute_corrected_error(self) -> float:
        return self.trial.penalized_error * self.optimism**0.5


# Scores the candidate at a width index and a ridge index.
type Evaluator = Callable[[int, int], SearchPoint]


class Search:
    def __init__(
        self, family: ModelFamily, data: TrainingSet, space: SearchSpace, loss_power: int = 2
    ) -> None:
        self._family, self._data, self._space, self._loss_power = family, data, space, loss_power
        self.trials: list[Trial] = []
        self._survey_ridges: dict[int, int] = {}  # the best ridge index at each width index

    def find_best_point(self) -> SearchPoint | None:
        """Return None if there is only one candidate, or too little data to select by."""
        family, data, space = self._family, self._data, self._space
        if space.is_fixed or not has_distinct_rows(data.X, MIN_DISTINCT_ROWS):
            return None
        # A constant target ties every trial, and a stream that begins so must still learn later.
        if not has_distinct_rows(data.targets, 2):
            return None
        survey_class = LeaveOneOutScorer if data.groups is None else GroupPathScorer
        survey = survey_class(family, data, self._loss_power, SURVEY_ROWS)
        starts = self._run_survey(survey)
        best = self._select_point(starts)
        scorer: Scorer = survey
        supports_leave_one_out = family.supports_leave_one_out(best.trial.candidate)
        if len(data) > SURVEY_ROWS or not supports_leave_one_out:
            scorer = self._create_scorer(best.trial, supports_leave_one_out and data.groups is None)
            if best.trial.error > 0.95 * survey.baseline_error and not space.widths.is_explicit:
                starts.append(self._move_to_narrowest_width(starts[0]))
            if space.width_learner and best.trial.relative_error > MIN_LOCAL_ERROR:
                starts += self._learn_local_widths(space.width_learner, best)
            best = self._descend_from_starts([best] if is_past_deadline() else starts, scorer)
        if len(space.smoothings) > 1:
            if not isinstance(scorer, FoldScorer):
                scorer = self._create_scorer(best.trial, allow_leave_one_out=False)
            best = self._tune_smoothing(best, scorer)
        return best if np.isfinite(best.trial.error) else None

    def grow_capacity(self, best: SearchPoint) -> SearchPoint:
        """Double the centers or frequencies while that lowers the error on the same rows."""
        if (capacity := self._family.capacity) is None:
            return best
        for count in capacity.counts[1:]:
            if is_past_deadline() or best.min_gain >= 1:
                break
            try:
                self._family.check_capacity(count)
            except InputError:
                break
            scorer = self._create_scorer(best.trial, False, capacity.count_validation_rows(count))
            baseline = scorer.score_candidate(best.trial.candidate)
            scorer.stage += f", {capacity.parameter}={count}"
            evaluate = self._create_evaluator(best, best.trial.candidate.smoothing, scorer, count)
            point = self._descend_ridges(evaluate(best.width_index, best.ridge_index), evaluate)
            # Another width needs new features, so the count must gain at this one.
            if not point.trial.error < (1 - MIN_CAPACITY_GAIN) * baseline.error:
                break
            best = self._descend_widths(point, evaluate)
        return best

    def _run_survey(self, scorer: Scorer) -> list[SearchPoint]:
        common, learner = self._scan_widths(self._space.widths, scorer), self._space.width_learner
        if learner is None or (is_past_deadline() and not learner.is_forced):
            return [common]
        learned = [
            self._scan_widths(SearchDimension.from_reference(p.widths), scorer, p.parameter_count)
            for p in self._propose_widths(learner, common.trial.candidate)
        ]
        return learned if learner.is_forced else [common, *learned]

    def _propose_widths(self, learner: WidthLearner, common: Candidate) -> list[WidthProposal]:
        def sample_distinct_rows(max_rows: float, cap: int) -> TrainingSet:
            row_count = int(np.clip(max_rows, SURVEY_ROWS, cap))
            return self._family.sample_rows(self._data, row_count).merge_duplicates()[0]

        proposals = []
        if learner.is_forced or 2 * learner.input_count <= min(len(self._data), SURVEY_ROWS):
            sample = sample_distinct_rows(
                LIKELIHOOD_ROWS_PER_INPUT * learner.input_count, MAX_LIKELIHOOD_ROWS
            )
            ridge = self._family.get_ridge(common) * len(self._data) / self._data.total_weight
            relative_width = common.width / np.linalg.norm(learner.scales)
            proposals.append(learner.learn_all([sample], relative_width, ridge))
        screened = learner.learn_screened(
            sample_distinct_rows(SURVEY_ROWS, SURVEY_ROWS),
            sample_distinct_rows(MAX_SCREENED_VALUES // self._data.X.shape[1], MAX_SCREENED_ROWS),
        )
        return proposals if screened is None else [*proposals, screened]

    def _scan_widths(
        self, widths: SearchDimension, scorer: Scorer, parameter_count: float = 0.0
    ) -> SearchPoint:
        ridges, smoothing = self._space.ridges, self._space.smoothings[0]
        tie_ratio = 1 if widths.is_explicit else 1 + 1e-4

        @cache
        def scan_ridges(index: int) -> SearchPoint:
            report_progress(f"tuning: {scorer.stage}")
            width = widths.values[index]
            trials = scorer.score_path([Candidate(width, r, smoothing) for r in ridges.values])
            errors = np.array([trial.penalized_error for trial in trials])
            # Among ridges that tie, as they do on a plateau, the largest is the most stable.
            best, initial = (
                int(np.flatnonzero(errors <= errors.min() * ratio)[-1])
                for ratio in (tie_ratio, tie_ratio if ridges.is_explicit else INITIAL_RIDGE_MARGIN)
            )
            self.trials += [t if k == best else t.drop_rows() for k, t in enumerate(trials)]
            self._survey_ridges[index] = best
            return SearchPoint(widths, index, best, trials[best], parameter_count, initial)

        def compute_error(index: int) -> float:
            return scan_ridges(index).trial.penalized_error

        # Rounding to float32 makes near ties exact, and the widest kernel wins those.
        start = min(
            sorted(widths.initial_indices, reverse=True),
            key=lambda index: np.float32(compute_error(index) / scorer.error_unit),
        )
        return scan_ridges(widths.find_local_minimum(compute_error, start, min_gain=3e-4))

    def _move_to_narrowest_width(self, start: SearchPoint) -> SearchPoint:
        """For a survey that explained almost nothing, perhaps because its sample is too sparse."""
        return replace(
            start,
            width_index=min(start.widths.initial_indices),
            initial_ridge_index=self._space.ridges.default_index,
        )

    def _learn_local_widths(self, learner: WidthLearner, best: SearchPoint) -> list[SearchPoint]:
        if len(self._data) <= MIN_LOCAL_ROWS or is_past_deadline():
            return []
        sample = self._family.sample_rows(self._data, MAX_LOCAL_ROWS)
        blocks = split_neighborhoods(sample, self._family.seed)
        if not blocks or compute_spacing_ratio(blocks, sample) > MAX_LOCAL_SPACING_RATIO:
            return []
        # The narrowest width and a small ridge, or the detail would be explained as noise.
        proposal = learner.learn_all(blocks, 0.0, LOCAL_INITIAL_RIDGE)
        widths, ridges = SearchDimension.from_reference(proposal.widths), self._space.ridges.values
        index = min(int(np.searchsorted(ridges, proposal.ridge)), len(ridges) - 1)
        count = proposal.parameter_count
        return [SearchPoint(widths, widths.default_index, index, best.trial, count, index)]

    def _create_scorer(
        self, start: Trial, allow_leave_one_out: bool, max_rows: int | None = None
    ) -> Scorer:
        family, data = self._family, self._data
        if allow_leave_one_out and len(data) <= MAX_LEAVE_ONE_OUT_ROWS:
            return LeaveOneOutScorer(family, data, self._loss_power, allow_float32=True)
        max_rows = max(
            DEFAULT_DESCENT_ROWS, max_rows or family.get_max_search_rows(data.X.shape[1])
        )
        # These fits need only be accurate next to the differences in error that decide a step.
        tolerance = float(np.clip(0.01 * start.relative_error, DEFAULT_TOLERANCE, 0.002))
        return FoldScorer(family, data, self._loss_power, max_rows, tolerance)

    def _select_point(self, points: list[SearchPoint]) -> SearchPoint:
        """Learned widths must beat the best common width by a standard error."""
        best = min(points, key=SearchPoint.compute_corrected_error)
        commons = [p for p in points if not p.parameter_count and np.isfinite(p.trial.error)]
        if not best.parameter_count or not commons:
            return best
        common = min(commons, key=SearchPoint.compute_corrected_error)
        prior_ratio = (best.trial.prior_factor / common.trial.prior_factor) ** self._loss_power
        gains = common.trial.losses - best.optimism * prior_ratio * best.trial.losses
        return best if gains.mean() > gains.std() / len(gains) ** 0.5 else common

    def _descend_from_starts(self, starts: list[SearchPoint], scorer: Scorer) -> SearchPoint:
        evaluators = [self._create_evaluator(s, self._space.smoothings[0], scorer) for s in starts]
        points = [
            evaluate(start.width_index, start.initial_ridge_index)
            for evaluate, start in zip(evaluators, starts, strict=True)
        ]
        min_error = min(point.compute_corrected_error() for point in points)
        if not np.isfinite(min_error) and scorer.last_failure:
            raise scorer.last_failure
        for index, (point, evaluate) in enumerate(zip(points, evaluators, strict=True)):
            margin = 1.0 if point.parameter_count else RUNNER_UP_MARGIN
            if point.compute_corrected_error() <= margin * min_error:
                points[index] = self._descend_widths(point, evaluate)
        return self._select_point(points)

    def _create_evaluator(
        self, start: SearchPoint, smoothing: float, scorer: Scorer, capacity: int | None = None
    ) -> Evaluator:
        @cache
        def evaluate_point(width_index: int, ridge_index: int) -> SearchPoint:
            report_progress(f"tuning: {scorer.stage}, trial {scorer.call_count + 1}")
            width, ridge = start.widths.values[width_index], self._space.ridges.values[ridge_index]
            trial = scorer.score_candidate(Candidate(width, ridge, smoothing, capacity))
            self.trials.append(trial)
            return SearchPoint(start.widths, width_index, ridge_index, trial, start.parameter_count)

        return evaluate_point

    def _descend_ridges(
        self, start: SearchPoint, evaluate: Evaluator, directions: Sequence[int] = (1, -1)
    ) -> SearchPoint:
        def compute_error(index: int) -> float:
            return evaluate(start.width_index, index).trial.penalized_error

        index = self._space.ridges.find_local_minimum(
            compute_error, start.ridge_index, start.min_gain, directions
        )
        return evaluate(start.width_index, index)

    def _descend_widths(self, start: SearchPoint, evaluate: Evaluator) -> SearchPoint:
        visited = {start.width_index: self._descend_ridges(start, evaluate)}

        def compute_error(index: int) -> float:
            if index not in visited:
                # The minima lie on a diagonal: a wider kernel needs a smaller ridge.
                nearest, *others = sorted(visited, key=lambda k: abs(k - index))
                ridge = visited[nearest].ridge_index
                directions: Sequence[int] = (1,) if index < nearest else (-1,)
                if start.widths.is_explicit:  # so the survey has scored every width
                    ridge += self._survey_ridges[index] - self._survey_ridges[nearest]
                    directions = (-1, 1)
                elif others and (index - nearest) * (nearest - others[0]) > 0:  # extrapolate
                    ridge += (ridge - visited[others[0]].ridge_index) // 2
                ridge = int(np.clip(ridge, 0, len(self._space.ridges.values) - 1))
                visited[index] = self._descend_ridges(evaluate(index, ridge), evaluate, directions)
            return visited[index].trial.penalized_error

        min_gain = visited[start.width_index].min_gain
        index = start.widths.find_local_minimum(compute_error, start.width_index, min_gain)
        return self._descend_ridges(visited[index], evaluate)

    def _tune_smoothing(self, start: SearchPoint, scorer: Scorer) -> SearchPoint:
        """Increase the smoothing while the error falls."""
        first, *others = self._space.smoothings
        best = baseline = start
        if start.trial.stage != scorer.stage:
            evaluate = self._create_evaluator(start, first, scorer)
            baseline = evaluate(start.width_index, start.ridge_index)
        for smoothing in others:
            if is_past_deadline():
                break
            evaluate = self._create_evaluator(start, smoothing, scorer)
            point = evaluate(start.width_index, baseline.ridge_index)
            if point.trial.error > 2 * baseline.trial.error:
                break
            point = self._descend_ridges(point, evaluate)
            if not point.trial.error < baseline.trial.error * (1 - baseline.min_gain):
                break
            best = baseline = point
        return best
