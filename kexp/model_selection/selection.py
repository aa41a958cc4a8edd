"""Selects a batch model's parameters and, for a reweighting cost, its row weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.grouping import has_distinct_rows
from kexp.core.training_set import TrainingSet
from kexp.costs import ReweightingCost
from kexp.costs.inliers import downweight_far_inputs, select_inliers
from kexp.costs.irls import reweight_kernel, reweight_linear
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.scorers import (
    MAX_LEAVE_ONE_OUT_ROWS,
    FoldScorer,
    LeaveOneOutScorer,
    Scorer,
    Trial,
)
from kexp.model_selection.search import MIN_DISTINCT_ROWS, Search
from kexp.model_selection.space import Candidate, SearchSpace

ABSOLUTE_LOSS = 1  # the loss power at which outliers cannot dominate a score
RESIDUAL_TOLERANCE = 1e-4  # of fits whose only use is their residuals


@dataclass(frozen=True)
class Selection:
    family: ModelFamily
    candidate: Candidate
    data: TrainingSet  # the rows to fit, with the weights that the cost gives them
    records: list[dict[str, Any]]  # one per trial
    trial: Trial | None = None  # None if nothing was searched
    parameter_count: float = 0.0  # of the widths, where those were learned from the rows

    def validate_candidate(self) -> Trial:
        """Return out-of-sample predictions of the candidate: the search's, or else new ones."""
        if self.trial is not None:
            return self.trial
        family, data = self.family, self.data
        scorer: Scorer
        is_small = len(data) <= MAX_LEAVE_ONE_OUT_ROWS
        if is_small and data.groups is None and family.supports_leave_one_out(self.candidate):
            scorer = LeaveOneOutScorer(family, data)
        else:
            scorer = FoldScorer(family, data, 2, len(data), RESIDUAL_TOLERANCE)
        return scorer.score_candidate(self.candidate)


def select_parameters(family: ModelFamily, data: TrainingSet, space: SearchSpace) -> Selection:
    cost = family.cost
    if not (isinstance(cost, ReweightingCost) and has_distinct_rows(data.X, MIN_DISTINCT_ROWS)):
        return _run_search(family, data, space, is_final=True)
    reweight = _reweight_in_sample if family.is_rigid else _reweight_out_of_sample
    weighted = reweight(family, cost, data, space)
    return _run_search(family, weighted, space, ABSOLUTE_LOSS, is_final=True)


def _run_search(
    family: ModelFamily,
    data: TrainingSet,
    space: SearchSpace,
    loss_power: int = 2,
    is_final: bool = False,
) -> Selection:
    search = Search(family, data, space, loss_power)
    best = search.find_best_point()
    if best is not None and is_final:
        best = search.grow_capacity(best)
    records = [
        _describe_trial(family, trial, is_chosen=best is not None and trial is best.trial)
        for trial in search.trials
        if np.isfinite(trial.error)
    ]
    if best is None:
        return Selection(family, space.default_candidate, data, records)
    return Selection(family, best.trial.candidate, data, records, best.trial, best.parameter_count)


def _describe_trial(family: ModelFamily, trial: Trial, is_chosen: bool) -> dict[str, Any]:
    record = family.describe_candidate(trial.candidate)
    if is_per_input := np.size(trial.candidate.width) > 1:
        record["sigma"] = float(np.exp(np.log(trial.candidate.width).mean()))
    return record | {
        "stage": trial.stage,
        "error": trial.error,
        "per_input": is_per_input,
        "chosen": is_chosen,
    }


def _reweight_in_sample(
    family: ModelFamily, cost: ReweightingCost, data: TrainingSet, space: SearchSpace
) -> TrainingSet:
    def compute_features(X: Array) -> Array:
        return family.compute_design(X, space.default_candidate).matrix

    inliers = select_inliers(data, compute_features, family.fit_intercept, family.seed)
    initial = downweight_far_inputs(data) if inliers is None else data[inliers.indices]
    candidate = _run_search(family, initial, space, ABSOLUTE_LOSS).candidate
    return reweight_linear(
        cost, data, lambda weighted: family.fit_candidate(weighted, candidate)(data.X), inliers
    )


def _reweight_out_of_sample(
    family: ModelFamily, cost: ReweightingCost, data: TrainingSet, space: SearchSpace
) -> TrainingSet:
    # Outliers would bias the likelihood, so widths per input are learned after the weights.
    space = replace(space, width_learner=None)

    def predict_out_of_sample(weighted: TrainingSet) -> Array:
        candidate = _run_search(family, weighted, space, ABSOLUTE_LOSS).candidate
        if len(weighted) <= MAX_LEAVE_ONE_OUT_ROWS:
            scorer = LeaveOneOutScorer(family, weighted, ABSOLUTE_LOSS)
            return scorer.score_candidate(candidate).predictions
        # Among this many rows, one row hardly moves its own prediction.
        return family.fit_candidate(weighted, candidate, RESIDUAL_TOLERANCE)(weighted.X)

    return reweight_kernel(cost, data, predict_out_of_sample)
