"""Scores candidates on training rows that their fits have not seen."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from kexp.backends.devices import predict_on_device
from kexp.core.arrays import Array
from kexp.core.duplicates import group_duplicate_rows
from kexp.core.errors import FitError, InputError
from kexp.core.problem import SolverCache, TargetScaling
from kexp.core.progress import use_progress_callback
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.folds import split_folds
from kexp.model_selection.ridge_path import predict_folds, predict_leave_one_out
from kexp.model_selection.space import Candidate

MAX_LEAVE_ONE_OUT_ROWS = 2000
# The prior on the log signal variance is a unit Gaussian up to about here, and linear beyond.
PRIOR_TAIL_START = 6.0


@dataclass(frozen=True)
class Trial:
    """A candidate's validation result."""

    candidate: Candidate
    stage: str
    error: float
    relative_error: float  # in units of the targets' spread
    prior_factor: float
    indices: Array  # of the training rows that were scored
    predictions: Array
    losses: Array

    @property
    def penalized_error(self) -> float:
        """The value that the search minimizes."""
        return self.error * self.prior_factor

    def drop_rows(self) -> Trial:
        return replace(self, indices=np.empty(0, int), predictions=np.empty(0), losses=np.empty(0))


def compute_prior_penalty(signal_variance: float) -> float:
    """Return the negative log prior of a signal variance, given in units of the targets' variance.

    As a Gaussian process, a fit has the signal variance noise/ridge. Where that is far above the
    targets' variance, the fit can be as large away from the rows, which validation does not see.
    """
    excess = math.log(max(signal_variance, 1.0))
    return PRIOR_TAIL_START * (math.hypot(excess, PRIOR_TAIL_START) - PRIOR_TAIL_START)


class Scorer(ABC):
    """The loss of a row is |error|^`loss_power`, with each target in units of its spread."""

    def __init__(
        self,
        family: ModelFamily,
        data: TrainingSet,
        indices: Array,
        loss_power: int,
        method: str,
        row_count: int,
    ) -> None:
        self._family, self._indices, self._scored = family, indices, data[indices]
        self._loss_power, self._row_count = loss_power, row_count
        self._scales = TargetScaling.from_data(self._scored, True).spread
        self.stage = f"{method}, {row_count:,} rows"
        self.error_unit = float(np.exp(np.log(self._scales).mean()))
        mean = compute_column_mean(self._scored.targets, self._scored.weights)
        self.baseline_error = self.error_unit * self._aggregate_losses(self._compute_losses(mean))
        self.call_count = 0
        self.last_failure: Exception | None = None

    @abstractmethod
    def _predict_path(self, candidates: list[Candidate]) -> Array:
        """Return out-of-sample predictions, with shape (candidates, scored rows, targets)."""

    def score_candidate(self, candidate: Candidate) -> Trial:
        return self.score_path([candidate])[0]

    def score_path(self, candidates: list[Candidate]) -> list[Trial]:
        """Score candidates that differ only in their ridge. A failed fit has infinite error."""
        self.call_count += 1
        try:
            with use_progress_callback(None), predict_on_device(self._family.device):
                path = self._predict_path(candidates)
        except (FitError, InputError) as error:
            self.last_failure = error
            path = np.full((len(candidates), *self._scored.targets.shape), np.nan)
        width_penalty = self._family.compute_width_penalty(candidates[0])
        return [
            self._build_trial(*pair, width_penalty) for pair in zip(candidates, path, strict=True)
        ]

    def _build_trial(self, candidate: Candidate, predictions: Array, width_penalty: float) -> Trial:
        losses = self._compute_losses(predictions)
        error = self._aggregate_losses(losses)
        signal_variance = min(error, 1.0) ** 2 * self._family.compute_signal_to_noise(candidate)
        penalty = compute_prior_penalty(signal_variance) + width_penalty
        return Trial(
            candidate,
            self.stage,
            error=error * self.error_unit,
            relative_error=error,
            prior_factor=math.exp(penalty / self._row_count),
            indices=self._indices,
            predictions=predictions,
            losses=losses,
        )

    def _compute_losses(self, predictions: Array) -> Array:
        weights = self._scored.weights
        with np.errstate(over="ignore", invalid="ignore"):
            errors = (self._scored.targets - predictions) / self._scales
            losses = (np.abs(errors) ** self._loss_power).mean(axis=1)
            return losses if weights is None else losses * (weights / weights.mean())

    def _aggregate_losses(self, losses: Array) -> float:
        error = float(losses.mean() ** (1 / self._loss_power))
        return error if np.isfinite(error) else np.inf


class LeaveOneOutScorer(Scorer):
    """Closed-form leave-one-out. Duplicate rows are left out together."""

    def __init__(
        self,
        family: ModelFamily,
        data: TrainingSet,
        loss_power: int = 2,
        max_rows: int = MAX_LEAVE_ONE_OUT_ROWS,
        allow_float32: bool = False,
    ) -> None:
        indices = family.sample_indices(data, max_rows)
        super().__init__(family, data, indices, loss_power, "leave-one-out", len(indices))
        self._distinct_inputs = self._scored.merge_duplicates()[0].X
        self._units, self._allow_float32 = group_duplicate_rows(self._scored), allow_float32

    def _predict_path(self, candidates: list[Candidate]) -> Array:
        family = self._family
        design = family.compute_design(self._distinct_inputs, candidates[0])
        ridges = np.array([family.get_ridge(candidate) for candidate in candidates])
        return predict_leave_one_out(
            design, self._scored, self._units, ridges, family.intercept_mode, self._allow_float32
        )


class GroupPathScorer(Scorer):
    """Scores a whole ridge path on folds, where leave-one-out would leak within a group."""

    def __init__(
        self, family: ModelFamily, data: TrainingSet, loss_power: int, max_rows: int
    ) -> None:
        sample = family.sample_indices(data, max_rows)
        self._data = data[sample]
        self._folds = split_folds(self._data, False, family.seed)
        indices = sample[np.concatenate([test for _, test in self._folds])]
        method = f"{len(self._folds)} folds of groups"
        super().__init__(family, data, indices, loss_power, method, len(sample))

    def _predict_path(self, candidates: list[Candidate]) -> Array:
        family = self._family
        design = family.compute_design(self._data.X, candidates[0])
        ridges = np.array([family.get_ridge(candidate) for candidate in candidates])
        return predict_folds(design, self._data, self._folds, ridges, family.intercept_mode)


class FoldScorer(Scorer):
    """Fits each candidate on each fold with the family's own cost and solver."""

    def __init__(
        self,
        family: ModelFamily,
        data: TrainingSet,
        loss_power: int,
        max_rows: int,
        tolerance: float,
    ) -> None:
        sample = family.sample_indices(data, max_rows)
        sampled = data if len(sample) == len(data) else data[sample]
        folds = split_folds(sampled, family.is_ordered, family.seed)
        self._folds = [(data[sample[train]], data.X[sample[test]]) for train, test in folds]
        self._tolerance = tolerance
        self._cached = Candidate(None, 0.0)
        self._caches: list[SolverCache] = []
        method = "held-out rows" if len(folds) == 1 else f"{len(folds)} folds"
        method += ", ordered" if family.is_ordered else ""
        indices = sample[np.concatenate([test for _, test in folds])]
        super().__init__(family, data, indices, loss_power, method, len(sample))

    def _predict_path(self, candidates: list[Candidate]) -> Array:
        return np.array([self._predict_held_out(candidate) for candidate in candidates])

    def _predict_held_out(self, candidate: Candidate) -> Array:
        has_same_width = np.array_equal(candidate.width, self._cached.width)
        if not (self._caches and has_same_width and candidate.capacity == self._cached.capacity):
            self._cached = candidate
            self._caches = [SolverCache() for _ in self._folds]
        family, predictions = self._family, []
        for (train, X), cache in zip(self._folds, self._caches, strict=True):
            tolerance = self._tolerance * family.compute_tolerance_ratio(train, candidate)
            function = family.fit_candidate(train, candidate, tolerance, cache)
            predictions.append(family.predict_fold(function, X))
        return np.vstack(predictions)
