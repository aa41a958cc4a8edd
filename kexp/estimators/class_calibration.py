"""Finds the out-of-sample scores behind a classifier's probabilities."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable

from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet
from kexp.estimators.base import Regressor
from kexp.estimators.calibration import TrainingReference, get_training_data
from kexp.estimators.validation import encode_groups
from kexp.model_selection.folds import split_folds
from kexp.uncertainty.probabilities import ProbabilityCalibrator


class LazyCalibrator:
    """Keeps the arguments of a fit, without copying them, until probabilities are needed."""

    def __init__(self, regressor: Any, X: Any, codes: Array, arguments: dict[str, Any]) -> None:
        self._regressor, self._training = regressor, None
        if not hasattr(regressor, "predict_held_out"):
            self._X, self._codes, self._arguments = X, codes, arguments
            weights, groups = arguments.get("sample_weight"), arguments.get("groups")
            data = TrainingSet(
                _convert_to_numbers(X, len(codes)),
                codes.reshape(len(codes), -1),
                None if weights is None else np.asarray(weights, float) * np.ones(len(codes)),
                groups=None if groups is None else encode_groups(groups, len(codes)),
            )
            self._training = TrainingReference.from_data(data)

    @cached_property
    def calibrator(self) -> ProbabilityCalibrator:
        if self._training is None:
            sample = self._regressor.predict_held_out()
            scores, rows = sample.predictions, sample.rows[sample.indices]
        else:
            scores, rows = self._refit_folds(get_training_data(self._training, "Probabilities"))
        return ProbabilityCalibrator.from_scores(scores, rows.targets, rows.weights)

    def _refit_folds(self, data: TrainingSet) -> tuple[Array, TrainingSet]:
        """Return the scores of the held-out rows, and those rows."""
        kept = np.arange(len(data)) if data.weights is None else np.flatnonzero(data.weights)
        # Folds depend on the rows' values and not on their order, so a weight equals repetition.
        kept = kept[np.lexsort([*data.targets[kept].T, _project_rows(data.X)[kept]])]
        splits = split_folds(data[kept], False, 0)
        folds = [(np.sort(kept[train]), kept[test]) for train, test in splits if len(train)]
        if not folds:
            return data.targets[:0], data[:0]
        [X], template = indexable(self._X), clone(self._regressor)
        if isinstance(template, Regressor):  # tuning again would cost many more passes
            names = self._regressor.chosen_.keys() & template.get_params().keys()
            template.set_params(**{name: self._regressor.chosen_[name] for name in names})
        scores = []
        for train, test in folds:
            columns = _safe_indexing(X, train, axis=1) if _is_pairwise(template) else X
            arguments = {
                name: (data.groups if name == "groups" else data.weights)[train]  # type: ignore[index]
                for name in self._arguments
            }
            refit = clone(template)
            refit.fit(_safe_indexing(columns, train), self._codes[train], **arguments)
            scores.append(refit.predict(_safe_indexing(columns, test)).reshape(len(test), -1))
        return np.vstack(scores), data[np.concatenate([test for _, test in folds])]


def _is_pairwise(regressor: Any) -> bool:
    return get_tags(regressor).input_tags.pairwise


def _project_rows(X: Any) -> Array:
    """Return one number per row, which is equal for equal rows. BLAS would not guarantee that."""
    direction = np.random.default_rng(0).normal(size=X.shape[1])
    return X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)


def _convert_to_numbers(X: Any, row_count: int) -> Array:
    """Return an array in which to find duplicate rows, or row indices if X is text."""
    if sparse.issparse(X):
        return _project_rows(X)[:, None]
    try:
        return np.asarray(X, dtype=float).reshape(row_count, -1)
    except TypeError, ValueError:
        return np.arange(row_count, dtype=float)[:, None]
