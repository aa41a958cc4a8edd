"""Selects a baseline's parameters by validation on its training rows."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
lazy from sklearn.calibration import CalibratedClassifierCV

from kexp.core.arrays import Array
from kexp.core.errors import FitError
from kexp.core.training_set import TrainingSet
from kexp.estimators.baselines.grid import FAILED, GridIndex, Loss, search_grid
from kexp.model_selection.folds import Fold, split_folds

DEFAULT_MAX_ROWS = 2000


@dataclass(frozen=True)
class SearchSpec:
    """A parsed `_search_` block. Keys are those of `set_params`."""

    candidates: dict[str, list[Any]] = field(default_factory=dict)
    # The keys whose candidates are divided by the inputs' total variance, as a kernel's gamma is.
    relative_keys: frozenset[str] = frozenset()
    # The limit on each fold's training rows, and on its validation rows.
    max_rows: int = DEFAULT_MAX_ROWS
    # Parameters of the validation fits only, such as an iteration limit.
    trial_settings: dict[str, Any] = field(default_factory=dict)
    # The start of every key, if the estimator is inside a wrapper. `chosen_` omits it.
    prefix: str = ""


def _delegate_if_available(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class TunedEstimator(BaseEstimator):
    """Fits `estimator` with the candidate of minimum validation error, which is in `chosen_`."""

    def __init__(
        self, estimator: Any, spec: SearchSpec, is_ordered: bool = False, random_state: int = 0
    ) -> None:
        self.estimator = estimator
        self.spec = spec
        self.is_ordered = is_ordered
        self.random_state = random_state

    def _compute_error(self, model: Any, X: Array, y: Array) -> float:
        raise NotImplementedError

    def _split_folds(self, X: Array, targets: Array, groups: Array | None) -> list[Fold]:
        data = TrainingSet(X, targets.reshape(-1, 1).astype(float), groups=groups)
        rng = np.random.default_rng(self.random_state)

        def subsample_rows(rows: Array) -> Array:
            return np.sort(rng.choice(rows, min(len(rows), self.spec.max_rows), replace=False))

        folds = split_folds(data, self.is_ordered, self.random_state) if len(X) > 1 else []
        return [
            (subsample_rows(train), subsample_rows(test)) for train, test in folds if len(train)
        ]

    def _fit_best(self, X: Array, y: Array, groups: Array | None, folds: list[Fold]) -> None:
        variance = float(X.var(axis=0).sum()) or 1.0

        def get_candidate(index: GridIndex) -> dict[str, Any]:
            return {
                key: values[i] / variance if key in self.spec.relative_keys else values[i]
                for (key, values), i in zip(self.spec.candidates.items(), index, strict=True)
            }

        def fit_rows(settings: dict[str, Any], rows: Array | slice) -> Any:
            model = clone(self.estimator).set_params(**clone(settings, safe=False))
            # Only a built-in estimator takes groups, for its own search.
            is_builtin = hasattr(getattr(model, "estimator", model), "get_ignored_params")
            fit_params = {"groups": groups[rows]} if is_builtin and groups is not None else {}
            model.fit(X[rows], y[rows], **fit_params)
            return model

        def evaluate_candidate(index: GridIndex, best_loss: Loss) -> Loss:
            settings, error, is_unconverged = get_candidate(index), 0.0, False
            for train, test in folds:
                with warnings.catch_warnings(record=True, action="always") as caught:
                    try:
                        model = fit_rows(settings | self.spec.trial_settings, train)
                        error += self._compute_error(model, X[test], y[test])
                    except ValueError, FitError:  # If all fail, the final fit raises the cause.
                        return FAILED
                is_unconverged |= any(issubclass(w.category, ConvergenceWarning) for w in caught)
                if (is_unconverged, error) >= best_loss:
                    break
            return (is_unconverged, error) if np.isfinite(error) else FAILED

        sizes = [len(values) for values in self.spec.candidates.values()]
        candidate = get_candidate(search_grid(sizes, evaluate_candidate) if sizes else ())
        self.estimator_ = fit_rows(candidate, slice(None))
        self.chosen_ = dict(getattr(self.estimator_, "chosen_", {})) | {
            key.removeprefix(self.spec.prefix).replace("__", "."): (
                repr(value) if hasattr(value, "get_params") else value
            )
            for key, value in candidate.items()
        }


class TunedRegressor(RegressorMixin, TunedEstimator):
    """Minimizes the squared error. Each target is tuned separately, on the rows that have it."""

    def __init__(
        self,
        estimator: Any,
        spec: SearchSpec,
        is_ordered: bool = False,
        random_state: int = 0,
        scale_target: bool = False,
    ) -> None:
        super().__init__(estimator, spec, is_ordered, random_state)
        self.scale_target = scale_target

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        self.members_: list[Self] = []
        if y.ndim > 1:
            for values in y.T:
                rows = ~np.isnan(values)
                member_groups = None if groups is None else groups[rows]
                self.members_.append(clone(self).fit(X[rows], values[rows], member_groups))
            keys = self.members_[0].chosen_
            self.chosen_ = {key: [m.chosen_.get(key) for m in self.members_] for key in keys}
            return self
        self.center_, self.scale_ = (y.mean(), y.std() or 1.0) if self.scale_target else (0.0, 1.0)
        folds = self._split_folds(X, y, groups) if self.spec.candidates else []
        self._fit_best(X, (y - self.center_) / self.scale_, groups, folds)
        return self

    def predict(self, X: Array) -> Array:
        if self.members_:
            return np.column_stack([member.predict(X) for member in self.members_])
        return self.center_ + self.scale_ * np.ravel(self.estimator_.predict(X))

    def _compute_error(self, model: Any, X: Array, y: Array) -> float:
        return float(np.sum((y - np.ravel(model.predict(X))) ** 2))


class TunedClassifier(ClassifierMixin, TunedEstimator):
    """Minimizes the Brier score, or the error count of a model without probabilities.

    Such a model's decision function is calibrated on the validation folds, by Platt's method.
    """

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        self.classes_, codes = np.unique_inverse(y)
        folds = self._split_folds(X, codes, groups)
        folds = [(train, test) for train, test in folds if np.ptp(codes[train]) > 0]
        self._fit_best(X, y, groups, folds)
        self.probability_model_ = self.estimator_
        if folds and not hasattr(self.estimator_, "predict_proba"):
            # Without a decision function, or with too few rows, there are no probabilities.
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                calibrated = CalibratedClassifierCV(self.estimator_, cv=folds, ensemble=True)
                self.probability_model_ = calibrated.fit(X, y)
        return self

    def predict(self, X: Array) -> Array:
        return self.estimator_.predict(X)

    @_delegate_if_available("decision_function")
    def decision_function(self, X: Array) -> Array:
        return self.estimator_.decision_function(X)

    @available_if(lambda self: hasattr(self.probability_model_, "predict_proba"))
    def predict_proba(self, X: Array) -> Array:
        return self.probability_model_.predict_proba(X)

    def _compute_error(self, model: Any, X: Array, y: Array) -> float:
        if not hasattr(model, "predict_proba"):
            return float(np.sum(model.predict(X) != y))
        return float(np.sum((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2))
