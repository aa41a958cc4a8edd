"""The scikit-learn regressor of `model=auto`."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kexp.backends.devices import CPU, CUDA, check_device, predict_on_device
from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.deadline import limit_search_time
from kexp.core.errors import InputError
from kexp.core.parallel import MAX_SERIAL_FIT_ROWS, limit_to_one_thread
from kexp.estimators.auto.members import MemberTrainer
from kexp.estimators.auto.recipes import EFFORTS
from kexp.estimators.auto.stack import train_stack
from kexp.estimators.base import Regressor, check_finite_function
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.validation import validate_inputs
from kexp.features.input_maps import InputMap
from kexp.uncertainty.conformal import ConformalCalibrator
from kexp.uncertainty.held_out import HeldOutSample
from kexp.uncertainty.leverage import Prior


@define_estimator
class AutoRegressor(Regressor):
    """A stack of kernel ridge models, each on its own learned warp and metric of the inputs.

    The weights are non-negative, sum to 1, and minimize the out-of-sample squared error.
    `chosen_` lists the members and their weights. The inputs need no scaling.

    References
    ----------
    Breiman (1996). Stacked regressions.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> model = kexp.AutoRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(2)
    array([0.84])
    """

    effort: str = "default"
    members: Any = "auto"
    validation: str = "auto"
    device: str = "auto"
    random_state: Any = 0
    time_limit: float | None = None

    reports_importance: ClassVar[bool] = True

    # The intervals are calibrated when first needed, on inputs that `_interval_map` transforms.
    _held_out: HeldOutSample | None = field(default=None, init=False)
    _prior: Prior | None = field(default=None, init=False)
    _interval_map: InputMap | None = field(default=None, init=False)
    _calibrator: ConformalCalibrator | None = field(default=None, init=False)
    _fit_device: str | None = field(default=None, init=False)

    @property
    def _is_tuned(self) -> bool:
        return True

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the members and weight them. Rows with equal `groups` are held out together."""
        data = self._build_training_set(X, y, groups=groups)
        check_device(self.device)
        self._mark_unfitted()
        self._held_out = self._calibrator = None
        if self._should_separate_targets(data):
            return self._update_members(data, lambda m, d: m.fit(d.X, d.targets, d.groups))
        effort, has_classes = EFFORTS[self.effort], bool((np.abs(data.targets) == 1).all())
        shared_params = {"validation": self.validation, "device": self.device}
        names = None if is_auto(self.members) else list(dict.fromkeys(self.members))
        with (
            limit_to_one_thread(len(data) <= MAX_SERIAL_FIT_ROWS),
            limit_search_time(self.time_limit),
        ):
            trainer = MemberTrainer(data, effort, shared_params, self._draw_seed(), has_classes)
            stack = train_stack(trainer, names)
        self._function = check_finite_function(stack.function)
        self._fit_device = CUDA if CUDA in trainer.devices else CPU
        self._interval_map, self._prior = stack.input_map, stack.prior
        sample = HeldOutSample.from_predictions(
            data, stack.predictions, trainer.validation_indices, self.validation == "ordered"
        )
        mapped = replace(sample.rows, X=stack.input_map.transform(sample.rows.X))
        self._held_out = replace(sample, rows=mapped)
        self.chosen_ = {"members": list(stack.weights), "weights": list(stack.weights.values())}
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return a prediction for each row of X, with a column per target if `y` had columns."""
        with predict_on_device(self.device):
            return super().predict(X)

    @property
    def device_(self) -> str:
        """cuda if a GPU solved for any member, and otherwise cpu."""
        check_is_fitted(self)
        return CUDA if any(m._fit_device == CUDA for m in self._members or [self]) else CPU

    def predict_held_out(self) -> HeldOutSample:
        """Return the stack's out-of-sample predictions, with the rows' mapped inputs."""
        check_is_fitted(self)
        if self._held_out is None:
            raise InputError("A loaded model does not keep its held-out predictions. Call fit.")
        return self._held_out

    @property
    def calibrator_(self) -> ConformalCalibrator | None:
        """None if each target has an estimator of its own."""
        check_is_fitted(self)
        if self._calibrator is None and not self._members:
            self._calibrator = ConformalCalibrator.from_sample(self.predict_held_out(), self._prior)
        return self._calibrator

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds that contain a new target with probability `coverage`."""
        predictions, inputs = self.predict(X), validate_inputs(self, X)
        columns = predictions.reshape(len(inputs), -1)
        estimators = self._members or [self]
        radius = np.hstack(
            [
                estimator._compute_radius(inputs, part, coverage)
                for estimator, part in zip(
                    estimators, np.hsplit(columns, len(estimators)), strict=True
                )
            ]
        )
        radius = self._restore_target_shape(radius)
        return predictions - radius, predictions + radius

    def _compute_radius(self, X: Array, predictions: Array, coverage: float) -> Array:
        assert self._interval_map is not None and self.calibrator_ is not None
        return self.calibrator_.compute_radius(
            self._interval_map.transform(X), predictions, coverage
        )
