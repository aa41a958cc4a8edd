"""The steps that every batch model follows: validate, select, build, solve and calibrate."""

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kexp.backends.devices import CPU, CUDA, predict_on_device
from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.deadline import limit_search_time
from kexp.core.errors import InputError
from kexp.core.function import FittedFunction
from kexp.core.parallel import MAX_SERIAL_FIT_ROWS, limit_to_one_thread
from kexp.core.training_set import TrainingSet
from kexp.estimators.base import Regressor, check_finite_function
from kexp.estimators.calibration import (
    TrainingReference,
    build_prior,
    build_process,
    get_training_data,
    needs_refits,
    predict_held_out,
)
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.multi_target import select_target
from kexp.estimators.parameters import find_ignored_parameters
from kexp.estimators.streaming import StreamingFit
from kexp.estimators.validation import validate_inputs
from kexp.model_selection.family import ModelFamily, create_configured_cost
from kexp.model_selection.selection import Selection, select_parameters
from kexp.solvers import get_solver_class
from kexp.uncertainty.conformal import ConformalCalibrator
from kexp.uncertainty.held_out import HeldOutSample
from kexp.uncertainty.posterior import GaussianProcess


@define_estimator
class BatchRegressor(Regressor):
    """A subclass declares its parameters, and names the `ModelFamily` that they describe."""

    ridge: float | str = "auto"
    ridge_grid: ArrayLike | None = None
    fit_intercept: bool = True
    solver: str = "auto"
    validation: str = "auto"
    random_state: Any = 0
    time_limit: float | None = None

    family_class: ClassVar[type[ModelFamily]]
    fitted_attributes = (*Regressor.fitted_attributes, "search_")

    _selection: Selection | None = field(default=None, init=False)
    _training: TrainingReference | None = field(default=None, init=False)
    _held_out: HeldOutSample | None = field(default=None, init=False)
    _processes: list[GaussianProcess] | None = field(default=None, init=False)
    _calibrator: ConformalCalibrator | None = field(default=None, init=False)
    _streaming_fit: StreamingFit | None = field(default=None, init=False)
    _fit_device: str | None = field(default=None, init=False)

    def validate_params(self) -> None:
        super().validate_params()
        get_solver_class(self.solver, self.family_class.space_class)
        params = self.get_params()
        is_linear = self.family_class.is_rigid and params["degree"] == 1
        if create_configured_cost(params).is_indefinite and not is_linear:
            raise InputError(
                f"At model.penalty={params['penalty']:g} the {params['cost']} cost has no minimum. "
                "Use a penalty above -0.25, or, for error whitening, model=consecutive_mse with "
                "degree 1."
            )

    def get_ignored_params(self) -> dict[str, str]:
        return find_ignored_parameters(self.get_params())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Select the `auto` parameters, and fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, which are not scaled.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. With several, NaN marks a value that a row lacks.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row's squared error.
        groups : array-like of shape (n_samples,), optional
            Rows with equal labels are held out together in validation.
        """
        data = self._build_training_set(X, y, sample_weight, groups)
        if self._should_separate_targets(data):
            self._reset_fitted_state()
            return self._update_members(
                data, lambda m, d: m.fit(d.X, d.targets, d.weights, d.groups)
            )
        try:
            with limit_to_one_thread(len(data) <= MAX_SERIAL_FIT_ROWS):
                selection = self._select_parameters(data)
                solution = selection.family.solve_candidate(selection.data, selection.candidate)
                self._function = check_finite_function(solution.function)
                self._fit_device = solution.device
        except BaseException:
            self._mark_unfitted()
            raise
        self._selection, self._training = selection, TrainingReference.from_data(data)
        # The search's errors cost nothing more. Any others are computed when first needed.
        if selection.trial and not needs_refits(selection):
            self._held_out = predict_held_out(self, selection, data)
        return self

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows, giving the model that `fit` gives on all rows so far.

        `auto` parameters are selected again as rows arrive, until there are enough rows to fix
        them. The solve is deferred until `predict`.
        """
        is_first = not self.__sklearn_is_fitted__()
        data = self._build_training_set(X, y, sample_weight, reset=is_first)
        if self._members or (is_first and self._should_separate_targets(data)):
            # All targets take the chunk, or none does.
            for index, member in enumerate(self._members or []):
                if member._streaming_fit and len(target_data := select_target(data, index)):
                    member._streaming_fit.check_rows(target_data)
            self._reset_fitted_state()
            return self._update_members(data, lambda m, d: m.partial_fit(d.X, d.targets, d.weights))
        with self._restore_on_error():
            if is_first:
                state = self._start_stream(self._select_parameters(data), data)
            else:
                if self._streaming_fit is None and self._training is None:
                    raise InputError(
                        "This loaded model does not store the sums that partial_fit continues: a "
                        "batch model saved after fit has none. Call fit with all rows, or train "
                        "with partial_fit before saving."
                    )
                state = self._streaming_fit or self._start_stream(
                    *self._get_fit_data("Further rows")
                )
                state = state.add_rows(data, self._select_parameters)
        self._reset_fitted_state()
        self._streaming_fit = state
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return a prediction for each row of X, with a column per target if `y` had columns."""
        with predict_on_device(getattr(self, "device", CPU)):
            return super().predict(X)

    @property
    def device_(self) -> str:
        """The device that solved for the model: cpu or cuda."""
        check_is_fitted(self)
        return CUDA if any(m._fit_device == CUDA for m in self._members or [self]) else CPU

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds that contain a new target with probability `coverage`.

        The width follows the local noise and the distance from the training rows. The bounds are
        infinite if there are too few training rows for that level.
        """
        predictions, inputs = self.predict(X), validate_inputs(self, X)
        columns = predictions.reshape(len(inputs), -1)
        radius = self.calibrator_.compute_radius(inputs, columns, coverage)
        radius = self._restore_target_shape(radius)
        return predictions - radius, predictions + radius

    def predict_held_out(self) -> HeldOutSample:
        """Return out-of-sample predictions of training rows, for targets that share one fit."""
        check_is_fitted(self)
        if self._held_out is None:
            self._held_out = predict_held_out(self, *self._get_fit_data("Held-out predictions"))
        return self._held_out

    @property
    def can_calibrate(self) -> bool:
        if self._members:
            return all(member.can_calibrate for member in self._members)
        return self._calibrator is not None or self._training is not None

    @property
    def calibrator_(self) -> ConformalCalibrator:
        check_is_fitted(self)
        if self._members:
            return ConformalCalibrator.concatenate_targets([m.calibrator_ for m in self._members])
        if self._calibrator is None:
            if self._held_out is None:
                get_training_data(self._training, "Prediction intervals")
            sample = self.predict_held_out()
            assert self._selection is not None
            prior = build_prior(self._selection, sample.rows.X)
            self._calibrator = ConformalCalibrator.from_sample(sample, prior)
        return self._calibrator

    @property
    def processes_(self) -> list[GaussianProcess]:
        """The Gaussian process behind `return_std`, or one per separately fitted target."""
        check_is_fitted(self)
        if not create_configured_cost(params := self.get_params()).is_weighted_mse:
            raise InputError(
                f"cost={params['cost']} is no Gaussian process, so it has no standard deviation. "
                "Use predict_interval."
            )
        if self._members:
            return [process for member in self._members for process in member.processes_]
        if self._processes is None:
            self._processes = [build_process(self._get_fit_data("Standard deviations")[0])]
        return self._processes

    def _predict_with_std(self, X: ArrayLike) -> tuple[Array, Array]:
        predictions, inputs = BatchRegressor.predict(self, X), validate_inputs(self, X)
        with predict_on_device(getattr(self, "device", CPU)):
            std = np.hstack([process.compute_std(inputs) for process in self.processes_])
        return predictions, self._restore_target_shape(std)

    def _build_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        reset: bool = True,
    ) -> TrainingSet:
        data = super()._build_training_set(X, y, sample_weight, groups, reset)
        if sample_weight is not None:
            create_configured_cost(self.get_params()).check_sample_weight()
        return data

    def _select_parameters(self, data: TrainingSet) -> Selection:
        self._mark_unfitted()
        self._reset_fitted_state()
        params, self.seed_ = self.get_params(), self._draw_seed()
        family = self.family_class(params, data, self.seed_)
        space = family.build_search_space(data)
        family.announce_long_fit(space.default_candidate)
        with limit_search_time(self.time_limit):
            selection = select_parameters(family, data, space)
        family.announce_long_fit(selection.candidate)  # which may have more features
        self.search_ = selection.records
        self.chosen_ = {
            name: value
            for name, value in family.describe_candidate(selection.candidate).items()
            if is_auto(params.get(name, "auto"))
        }
        return selection

    def _reset_fitted_state(self) -> None:
        self._function = self._calibrator = self._streaming_fit = self._fit_device = None
        self._selection = self._training = self._held_out = self._processes = None

    def _get_fit_data(self, purpose: str) -> tuple[Selection, TrainingSet]:
        data = get_training_data(self._training, purpose)
        assert self._selection is not None
        return self._selection, data

    def _start_stream(self, selection: Selection, data: TrainingSet) -> StreamingFit:
        depends_on_rows = self._is_tuned or getattr(self, "bounds", ()) is None
        return StreamingFit.from_selection(selection, data, depends_on_rows)

    def _compute_function(self) -> FittedFunction:
        assert self._streaming_fit is not None
        return self._streaming_fit.solve_rows()
