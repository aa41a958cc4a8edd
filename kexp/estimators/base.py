"""The base class of kexp's regressors: validation, separate targets and prediction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto, validate_settings
from kexp.core.errors import DivergedError, FitError, InputError
from kexp.core.function import FittedFunction
from kexp.core.training_set import TrainingSet
from kexp.estimators import validation
from kexp.estimators.multi_target import merge_choices, select_target, stack_functions
from kexp.estimators.parameters import PARAMETERS, TUNED_PARAMETERS, get_kernel_class
from kexp.model_selection.ridge_path import share_decompositions


@cache
def _get_parameter_names(estimator_class: type) -> list[str]:
    return sorted(signature(estimator_class).parameters)


def check_finite_function(function: FittedFunction) -> FittedFunction:
    if not (np.isfinite(function.weights).all() and np.isfinite(function.offset).all()):
        raise FitError("The fit is not finite. Scale the data, or raise model.ridge.")
    return function


class Regressor(RegressorMixin, BaseEstimator):
    """A subclass is declared with `define_estimator`. It is fitted once it has `chosen_`."""

    fitted_attributes: ClassVar[tuple[str, ...]] = ("chosen_", "n_features_in_")

    chosen_: dict[str, Any]
    n_features_in_: int
    n_targets_: int
    _has_1d_target: bool
    _function: FittedFunction | None = None  # None until a deferred solve has run
    _members: list[Self] | None = None  # one per target, where those are fitted separately

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        estimator_class: type = type(self)
        return {name: getattr(self, name) for name in _get_parameter_names(estimator_class)}

    def validate_params(self) -> None:
        """Raise `InputError` for parameters that are invalid for any data."""
        validate_settings(self.get_params(), PARAMETERS, "model")

    def get_ignored_params(self) -> dict[str, str]:
        """Return the parameters that have no effect at the current values, each with the reason."""
        return {}

    @property
    def function_(self) -> FittedFunction:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._function is None and self._members:
            self._function = stack_functions([member.function_ for member in self._members])
        if self._function is None:
            self._function = check_finite_function(self._compute_function())
        return self._function

    @property
    def solver_(self) -> str:
        return self.function_.solver

    def predict(self, X: ArrayLike) -> Array:
        """Return a prediction for each row of X, with a column per target if `y` had columns."""
        with np.errstate(over="ignore", invalid="ignore"):
            predictions = self.function_(validation.validate_inputs(self, X))
        if not np.isfinite(predictions).all():
            raise InputError("A prediction overflows: some row is too far from the training rows.")
        return self._restore_target_shape(predictions)

    def _compute_function(self) -> FittedFunction:
        """Return the fit that `partial_fit` has deferred."""
        raise NotImplementedError

    def _restore_target_shape(self, columns: Array) -> Array:
        return columns[:, 0] if self._has_1d_target else columns

    def _build_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        reset: bool = True,
    ) -> TrainingSet:
        """Validate the arguments, and drop rows of zero weight. `reset` starts a new fit."""
        if reset:
            self.validate_params()
            self._members = None
        allow_missing = reset or bool(self._members)
        inputs, targets = validation.validate_training_arrays(self, X, y, reset, allow_missing)
        columns = targets.reshape(len(inputs), -1)
        if reset:
            self._has_1d_target, self.n_targets_ = targets.ndim == 1, columns.shape[1]
        elif columns.shape[1] != self.n_targets_:
            raise InputError(f"y has {columns.shape[1]} targets; earlier it had {self.n_targets_}.")
        codes = None if groups is None else validation.encode_groups(groups, len(inputs))
        if sample_weight is None:
            return TrainingSet(inputs, columns, groups=codes)
        weights = validation.validate_sample_weight(sample_weight, len(inputs))
        data = TrainingSet(inputs, columns, weights, groups=codes)
        return data if weights.all() else data[weights > 0]

    @property
    def _is_tuned(self) -> bool:
        params, ignored = self.get_params(), self.get_ignored_params()
        if "kernel" not in ignored and get_kernel_class(params).has_hyperparameters:
            return True
        return any(is_auto(params.get(name)) for name in TUNED_PARAMETERS if name not in ignored)

    def _should_separate_targets(self, data: TrainingSet) -> bool:
        """Class codes, and complete targets with given parameters, share one fit."""
        if data.targets.shape[1] == 1:
            return False
        if np.isnan(data.targets).any():
            return True
        return self._is_tuned and not (np.abs(data.targets) == 1).all()

    def _update_members(
        self, data: TrainingSet, update: Callable[[Self, TrainingSet], object]
    ) -> Self:
        """Call `update` with each target's estimator and rows."""
        members = self._members or [clone(self) for _ in data.targets.T]
        if not self._members:
            self._mark_unfitted()
        self._function = None
        try:
            with share_decompositions():
                for index, member in enumerate(members):
                    if len(target_data := select_target(data, index)):
                        update(member, target_data)
        except DivergedError:
            self._mark_unfitted()
            raise
        self._members, self.chosen_ = members, merge_choices([m.chosen_ for m in members])
        self.search_ = [
            record | {"target": index}
            for index, member in enumerate(members)
            for record in getattr(member, "search_", [])
        ]
        return self

    def _mark_unfitted(self) -> None:
        self.__dict__.pop("chosen_", None)

    @contextmanager
    def _restore_on_error(self) -> Iterator[None]:
        """Restore the attributes on any exception. In-place changes to them are not undone."""
        attributes = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(attributes)
            raise

    def _draw_seed(self) -> int:
        """Return one seed for a whole fit, so that all candidates see the same random draws."""
        state = self.get_params()["random_state"]
        if state is None or isinstance(state, np.random.RandomState):
            return int(check_random_state(state).randint(2**31))
        return int(state) % 2**32

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "chosen_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = True
        return tags
