"""The steps that every online filter follows: validate, select, and update on each row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.utils import check_array

from kexp.core.arrays import Array
from kexp.core.constraints import integer_at_least, is_auto, validate_settings
from kexp.core.errors import DivergedError, InputError
from kexp.core.function import FittedFunction
from kexp.core.grouping import group_equal_rows
from kexp.core.memory import check_memory
from kexp.core.row_buffer import RowBuffer, is_sufficient
from kexp.core.training_set import TrainingSet
from kexp.estimators.base import Regressor
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.multi_target import stack_ragged_columns
from kexp.estimators.online.family import FilterFamily
from kexp.estimators.online.training import FilterTrainer, select_candidate
from kexp.estimators.validation import TARGET_OPTIONS, validate_inputs
from kexp.filters.snapshots import evaluate_snapshots
from kexp.model_selection.filter_search import Settings

MIN_DUPLICATE_FRACTION = 0.1  # of a stream's buffered rows, from which duplicates are grouped
NO_CHECKPOINTS = np.empty(0, int)


@dataclass(frozen=True)
class LearningCurve:
    errors: Array  # before each update, with a column per target
    steps: Array  # the update counts at which the test error was measured
    test_errors: Array


@define_estimator
class Filter(Regressor):
    """A subclass declares its parameters, and names the `FilterFamily` that they describe."""

    epochs: int = 1
    shuffle: bool | str = "auto"
    fit_intercept: bool = True
    random_state: Any = 0

    family_class: ClassVar[type[FilterFamily]]

    # None in a filter that was loaded from model format 1, or whose targets are fitted separately.
    _trainer: FilterTrainer | None = field(default=None, init=False)

    def validate_params(self) -> None:
        params, specs = self.get_params(), self.family_class.get_parameter_specs()
        checked = {k: v for k, v in params.items() if not (k == "n_frequencies" and v is None)}
        validate_settings({k: v for k, v in checked.items() if k in specs}, specs, "model")
        self.family_class.validate_params(params)

    def get_ignored_params(self) -> dict[str, str]:
        return self.family_class.find_ignored_params(self.get_params())

    def _should_separate_targets(self, data: TrainingSet) -> bool:
        if super()._should_separate_targets(data):
            return True
        is_coupled = self.family_class.couples_targets and data.targets.shape[1] > 1
        return is_coupled and not (np.abs(data.targets) == 1).all()  # class codes share a scale

    @property
    def _is_tuned(self) -> bool:
        params, ignored = self.get_params(), self.get_ignored_params()
        names = self.family_class.get_tuned_parameters()
        return any(is_auto(params.get(name)) for name in names if name not in ignored)

    @property
    def n_updates_(self) -> int:
        if self._trainer is None or self._members:
            raise AttributeError("n_updates_ needs a filter that was trained as one recursion.")
        return self._trainer.update_count

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Select the `auto` parameters, and make `epochs` passes over the rows from zero weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. With several, NaN marks a value that a row lacks.
        groups : array-like of shape (n_samples,), optional
            Rows with equal labels are held out together in the trial runs.
        """
        if not self.family_class.propagates_nonfinite_inputs(self.get_params()):
            return self._fit_rows(self._build_training_set(X, y, groups=groups))
        # Scanning for NaN would take a quarter of the time, so it is done only after a failure.
        try:
            with config_context(assume_finite=True):
                return self._fit_rows(self._build_training_set(X, y, groups=groups))
        except DivergedError:
            self._build_training_set(X, y)
            raise

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Make one pass over these rows, regardless of `epochs`.

        Until there are enough rows to fix the `auto` parameters, the filter buffers them, and
        periodically selects its parameters again and replays the buffer.
        """
        is_first = not self.__sklearn_is_fitted__()
        if not (is_first or self._members or self._trainer):
            raise InputError(
                "A loaded filter only predicts if its file has model format 1, which lacks the "
                "state that further updates need. Call fit."
            )
        data = self._build_training_set(X, y, reset=is_first)
        if self._members or (is_first and self._should_separate_targets(data)):
            return self._update_members(data, lambda m, d: m.partial_fit(d.X, d.targets))
        is_shuffled = not is_auto(self.shuffle) and bool(self.shuffle)
        with self._mark_unfitted_on(DivergedError), self._restore_on_error():
            if is_first:
                trainer = self._start_stream(data, is_shuffled)
            else:
                trainer, data = self._continue_stream(data, is_shuffled)
            trainer.record_chunk(data)
            self._trainer, self._function = trainer, None
            for _ in trainer.run_epoch(data, NO_CHECKPOINTS):
                pass
        return self

    def learning_curve(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        points: int = 50,
        groups: ArrayLike | None = None,
    ) -> LearningCurve:
        """Fit as `fit` does, and measure the test MSE at `points` evenly spaced updates."""
        expected = check_array(y_test, **TARGET_OPTIONS)
        if expected.size > len(expected):
            data = self._build_training_set(X, y, groups=groups)
            if self._should_separate_targets(data):
                test_data = TrainingSet(validate_inputs(self, X_test), expected)
                return self._trace_members(data, test_data, points)

        def compute_mse(outputs: Array) -> float:
            if outputs.size != expected.size:
                raise InputError(f"y_test has shape {expected.shape}; it needs {outputs.shape}.")
            return float(np.nanmean((outputs - expected.reshape(outputs.shape)) ** 2))

        return self.trace_test_loss(X, y, X_test, compute_mse, points, groups)

    def trace_test_loss(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        loss: Callable[[Array], float],
        points: int = 50,
        groups: ArrayLike | None = None,
    ) -> LearningCurve:
        """Return `learning_curve` under any `loss` of the test predictions."""
        if not integer_at_least().accepts(points):
            raise InputError(f"points must be {integer_at_least().description}; got {points!r}.")
        data = self._build_training_set(X, y, groups=groups)
        test_inputs = validate_inputs(self, X_test)
        update_count = len(data) * int(self.epochs)
        byte_count = 16 * update_count * self.n_targets_
        check_memory(byte_count, "The learning curve", "Lower model.epochs.")
        points = min(int(points), update_count)
        checkpoints = np.arange(1, points + 1) * update_count // points
        errors = np.empty((update_count, self.n_targets_))
        trainer = self._start_fit(data)

        def generate_snapshots() -> Iterator[FittedFunction]:
            take_snapshot = trainer.prepare_snapshots(test_inputs)
            for block in self._run_epochs(trainer, data, checkpoints):
                errors[trainer.update_count - len(block) : trainer.update_count] = block
                if trainer.update_count in checkpoints:
                    yield take_snapshot()

        with self._mark_unfitted_on(BaseException):
            outputs = evaluate_snapshots(generate_snapshots(), test_inputs)
            losses = [loss(self._restore_target_shape(output)) for output in outputs]
        return LearningCurve(errors, checkpoints, np.array(losses))

    def _trace_members(
        self, data: TrainingSet, test_data: TrainingSet, points: int
    ) -> LearningCurve:
        """Return the mean of the targets' learning curves."""
        if test_data.targets.shape != (shape := (len(test_data), self.n_targets_)):
            raise InputError(f"y_test has shape {test_data.targets.shape}; it needs {shape}.")
        points = min(points, int(self.epochs) * np.isfinite(data.targets).sum(axis=0).min())
        curves: list[LearningCurve] = []

        def trace_member(member: Self, d: TrainingSet) -> None:
            X_test, y_test = test_data.X, test_data.targets[:, len(curves)]
            curves.append(member.learning_curve(d.X, d.targets, X_test, y_test, points, d.groups))

        self._update_members(data, trace_member)
        return LearningCurve(
            stack_ragged_columns([curve.errors for curve in curves]),
            np.max([curve.steps for curve in curves], axis=0),
            np.nanmean([curve.test_errors for curve in curves], axis=0),
        )

    def _fit_rows(self, data: TrainingSet) -> Self:
        if self._should_separate_targets(data):
            return self._update_members(data, lambda m, d: m.fit(d.X, d.targets, d.groups))
        with self._mark_unfitted_on(BaseException):
            for _ in self._run_epochs(self._start_fit(data), data, NO_CHECKPOINTS):
                pass
        return self

    def _start_fit(self, data: TrainingSet) -> FilterTrainer:
        # A gradient filter forgets the start of a sorted table. A given step keeps the order.
        is_shuffled = bool(self.shuffle)
        if is_auto(self.shuffle):
            is_step_tuned = is_auto(getattr(self, "step", None))
            is_shuffled = is_step_tuned and not self.family_class.keeps_row_order
        self._trainer, _ = self._create_trainer(data, is_shuffled, int(self.epochs))
        return self._trainer

    def _run_epochs(
        self, trainer: FilterTrainer, data: TrainingSet, checkpoints: Array
    ) -> Iterator[Array]:
        """Yield each block's errors. A block ends at each update count in `checkpoints`."""
        trainer.record_chunk(data)
        for epoch in range(int(self.epochs)):
            yield from trainer.run_epoch(data, checkpoints - epoch * len(data))
        self._function = trainer.build_function()

    def _start_stream(self, data: TrainingSet, is_shuffled: bool) -> FilterTrainer:
        """Select the parameters on all rows so far, and buffer those if they are too few."""
        trainer, family = self._create_trainer(data, is_shuffled)
        if (self._is_tuned or family.depends_on_first_rows) and not is_sufficient(data):
            trainer.buffer = RowBuffer.copy_rows(data)
        return trainer

    def _continue_stream(
        self, chunk: TrainingSet, is_shuffled: bool
    ) -> tuple[FilterTrainer, TrainingSet]:
        """Return a trainer and its next rows: the chunk, or after a restart the whole buffer."""
        assert self._trainer is not None
        trainer = copy(self._trainer)
        trainer.is_shuffled = is_shuffled
        if trainer.buffer is None:
            return trainer, chunk
        trainer.buffer = buffer = trainer.buffer.append_rows(chunk)
        data = buffer.rows
        if buffer.needs_tuning():
            # Callers repeat chunks to make several epochs. Grouping duplicates prevents a leak.
            distinct, groups = group_equal_rows(np.hstack([data.X, data.targets]))
            if len(distinct) <= (1 - MIN_DUPLICATE_FRACTION) * len(data):
                return self._start_stream(replace(data, groups=groups), is_shuffled), data
            return self._start_stream(data, is_shuffled), data
        if trainer.is_outside_range(chunk.X):
            trainer, _ = self._create_trainer(data, is_shuffled, candidate=trainer.candidate)
            trainer.buffer = buffer
            return trainer, data
        return trainer, chunk

    def _create_trainer(
        self,
        data: TrainingSet,
        is_shuffled: bool,
        epochs: int = 1,
        candidate: Settings | None = None,
    ) -> tuple[FilterTrainer, FilterFamily]:
        """Start from zero weights, and set `chosen_`. Without `candidate`, search."""
        self._mark_unfitted()
        params, ignored, self.seed_ = (
            self.get_params(),
            self.get_ignored_params(),
            self._draw_seed(),
        )
        auto_names = [name for name in params if is_auto(params[name]) and name not in ignored]
        family = self.family_class(params, data, self.seed_)
        if candidate is None:
            dimensions = family.build_search_dimensions(data)
            searched = {name: dimensions[name] for name in dimensions if name in auto_names}
            candidate = select_candidate(family, data, searched, is_shuffled, epochs)
        trainer = FilterTrainer.from_candidate(family, candidate, data, is_shuffled)
        settings = family.resolve_settings(candidate)
        values = family.hyperparameters | {name: settings[name] for name in auto_names}
        chosen = {name: np.array(v).tolist() for name, v in values.items() if not is_auto(v)}
        flags = {"standardize": family.is_standardized(params), "shuffle": is_shuffled}
        self.chosen_ = chosen | {name: True for name in flags if flags[name] and name in auto_names}
        return trainer, family

    def _compute_function(self) -> FittedFunction:
        assert self._trainer is not None
        with self._mark_unfitted_on(DivergedError):
            return self._trainer.build_function()

    @contextmanager
    def _mark_unfitted_on(self, error_class: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except error_class:
            self._mark_unfitted()
            raise
