"""Finds the out-of-sample errors and the covariance behind a batch model's error bars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.grouping import has_distinct_rows
from kexp.core.problem import SolverCache
from kexp.core.statistics import subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.estimators.kernel_family import KernelFamily
from kexp.features.base import FeatureMap
from kexp.model_selection.folds import split_folds
from kexp.model_selection.selection import Selection
from kexp.solvers.dual.cholesky import MAX_MERGE_RIDGE
from kexp.uncertainty.held_out import HeldOutSample
from kexp.uncertainty.leverage import Prior
from kexp.uncertainty.posterior import GaussianProcess

# With fewer rows for each learned width, the search's own errors are too small for intervals, and
# the whole fit is repeated on folds.
MIN_ROWS_PER_WIDTH, MAX_REFITTED_ROWS = 25, 1000
MAX_POSTERIOR_ROWS = 8000


def _compute_checksum(data: TrainingSet) -> float:
    arrays = (
        [data.X, data.targets] if data.weights is None else [data.X, data.targets, data.weights]
    )
    return float(sum(subsample_rows(array).sum() for array in arrays))


@dataclass(frozen=True)
class TrainingReference:
    """The caller's training arrays. Like scikit-learn's KernelRidge, a model does not copy them."""

    data: TrainingSet
    checksum: float

    @classmethod
    def from_data(cls, data: TrainingSet) -> TrainingReference:
        return cls(data, _compute_checksum(data))

    @property
    def is_unchanged(self) -> bool:
        checksum = _compute_checksum(self.data)
        return bool(np.isclose(checksum, self.checksum, rtol=1e-12, atol=0, equal_nan=True))


def get_training_data(reference: TrainingReference | None, purpose: str) -> TrainingSet:
    if reference is None:
        raise InputError(
            f"{purpose} need the training rows, which a streamed or loaded model does not "
            "keep. Call fit."
        )
    if not reference.is_unchanged:
        raise InputError(
            f"{purpose} need the training rows, and those arrays have changed since the fit. "
            "Pass copies to fit, or fit again."
        )
    return reference.data


def needs_refits(selection: Selection) -> bool:
    width_count = selection.parameter_count and selection.parameter_count + 1
    return len(selection.data) < min(MIN_ROWS_PER_WIDTH * width_count, MAX_REFITTED_ROWS)


def predict_held_out(estimator: Any, selection: Selection, data: TrainingSet) -> HeldOutSample:
    """`data` holds the rows as they were given, before any reweighting."""
    family = selection.family
    if needs_refits(selection):
        folds = split_folds(data, family.is_ordered, family.seed)
        indices = np.concatenate([test for _, test in folds])
        predictions = np.vstack([_refit_fold(estimator, data, *fold) for fold in folds])
    elif selection.trial or has_distinct_rows(data.X, 2):
        trial = selection.validate_candidate()
        indices, predictions = trial.indices, trial.predictions
    else:
        indices, predictions = np.empty(0, int), np.empty((0, data.targets.shape[1]))
    return HeldOutSample.from_predictions(data, predictions, indices, family.is_ordered)


def _refit_fold(estimator: Any, data: TrainingSet, train: Array, test: Array) -> Array:
    fold = data[train]
    return (
        clone(estimator).fit(fold.X, fold.targets, fold.weights, fold.groups).predict(data.X[test])
    )


def build_prior(selection: Selection, X: Array) -> Prior:
    """Return the kernel that the model uses or approximates, or else its features, if any."""
    family, candidate, space = selection.family, selection.candidate, None
    if isinstance(family, KernelFamily):
        space = family.create_kernel(candidate)
    elif issubclass(family.space_class, FeatureMap):
        space = family.build_function_space(X, candidate, SolverCache())
    return Prior(space, family.get_ridge(candidate), family.fit_intercept)


def build_process(selection: Selection) -> GaussianProcess:
    family, candidate = selection.family, selection.candidate
    data, ridge = (
        family.sample_rows(selection.data, MAX_POSTERIOR_ROWS),
        family.get_ridge(candidate),
    )
    trace = len(data) * family.mean_weight * family.compute_mean_diagonal(candidate)
    if ridge < MAX_MERGE_RIDGE * trace:  # too small to explain the scatter among equal inputs
        data = data.merge_duplicates()[0]
    space = family.build_function_space(data.X, candidate, SolverCache())
    return GaussianProcess(space, data.X, data.targets, data.weights, ridge, family.fit_intercept)
