"""Fits a job's model to a dataset, and predicts the dataset's test rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kexp.config import estimators
from kexp.config.job import MODEL_STREAM, FileContents, Job, get_data_settings, load_data
from kexp.core.errors import FitError, InputError
from kexp.core.timing import read_work_clock
from kexp.datasets import Dataset
from kexp.estimators.differencing import DifferenceRegressor
from kexp.evaluation.importance import Importance
from kexp.evaluation.metrics import Interval
from kexp.evaluation.probabilities import Probabilities
from kexp.execution import series
lazy from kexp.estimators.simulation.free_run import Simulator
lazy from kexp.execution import batched, identification, simulation


@dataclass(frozen=True)
class Predictions:
    y_pred: np.ndarray
    interval: Interval | None
    probabilities: Probabilities | None
    seconds: float = 0.0  # of `y_pred` alone


@dataclass(frozen=True)
class FitResult:
    dataset: Dataset
    model: Any
    predictions: Predictions
    curve: Any
    importance: Importance | None = None  # of a cross-validation, whose models are not stored
    interval_scale: float = 1.0  # of a free run's intervals


class FittedModel(NamedTuple):
    dataset: Dataset  # with the chosen lags
    model: Any
    chosen: dict[str, Any]  # the values that `auto` settings chose
    seconds: float

    @property
    def interval_scale(self) -> float:
        return self.chosen.get("interval_scale", 1.0)


def get_coverage(job: Job, dataset: Dataset) -> float | None:
    """A model that is fitted in batches has no intervals and no class probabilities."""
    return None if dataset.batches else job.metrics.settings["coverage"]


def _set_lags(job: Job, lag_count: int) -> Job:
    return replace(job, data=replace(job.data, settings=job.data.settings | {"lags": lag_count}))


def fit_model(job: Job, files: FileContents, dataset: Dataset) -> FittedModel:
    """Every lag count is split as `dataset` is, so that all models have the same test rows."""

    def load_lags(lag_count: int) -> Dataset:
        data = _set_lags(job, lag_count).data
        return load_data(data, job.seed, job.fold, files, tick_split=dataset.tick_split)

    stream = np.random.SeedSequence(job.seed, spawn_key=[MODEL_STREAM])
    estimator = estimators.build_estimator(
        job.model.settings, dataset, int(stream.generate_state(1)[0])
    )
    settings, model, fit_params = (
        job.data.settings,
        None,
        estimators.get_fit_params(estimator, dataset),
    )
    selected: dict[str, Any] = {}

    started = read_work_clock()
    if dataset.is_free_run or settings.get("lags") == "auto":
        system = identification.identify_system(
            estimator,
            dataset,
            get_data_settings(job.data),
            load_lags,
            job.metrics.settings["coverage"],
        )
        dataset, model, selected = system.dataset, system.model, system.chosen
        fit_params = estimators.get_fit_params(estimator, dataset)
    if dataset.batches:
        batched.fit_batches(job, model := estimator, dataset)
    if model is None:
        model, differenced = series.select_differencing(estimator, dataset, settings)
        model.fit(dataset.X_train, dataset.y_train, **fit_params)
        if differenced is not None:
            selected["difference"] = differenced.squeeze()
    seconds = read_work_clock() - started

    chosen = dict(getattr(get_inner_model(model), "chosen_", {}))
    if dataset.split is not None and settings.get("split") == "auto":
        chosen["split"] = dataset.split
    return FittedModel(dataset, model, chosen | selected, seconds)


def predict_test_rows(
    model: Any, dataset: Dataset, coverage: float | None, interval_scale: float = 1.0
) -> Predictions:
    """`interval_scale` applies to a free run."""
    if dataset.is_free_run:
        return _simulate_test_rows(model, dataset, coverage, interval_scale)
    y_pred, seconds = predict_timed(model, dataset.X_test, dataset.y_test.shape, dataset.task)
    interval = compute_interval(model, dataset.X_test, coverage)
    probabilities = compute_probabilities(model, dataset.X_test, coverage is not None)
    return Predictions(y_pred, interval, probabilities, seconds)


def predict_timed(
    model: Any, X: np.ndarray, shape: tuple[int, ...], task: str
) -> tuple[np.ndarray, float]:
    started = read_work_clock()
    y_pred = model.predict(X)
    seconds = read_work_clock() - started
    y_pred = np.reshape(y_pred, shape)
    if task == "regression" and not np.isfinite(y_pred).all():
        raise FitError("Some predictions are not finite. Regularize more, or scale the inputs.")
    return y_pred, seconds


def _simulate_test_rows(
    model: Any, dataset: Dataset, coverage: float | None, interval_scale: float
) -> Predictions:
    simulator = Simulator(model, simulation.build_feedback(dataset))
    X, ticks = dataset.X_test, dataset.test_ticks
    assert ticks is not None
    started = read_work_clock()
    y_pred = simulator.simulate(X, ticks).reshape(dataset.y_test.shape)
    seconds = read_work_clock() - started
    interval = simulation.compute_interval(simulator, X, ticks, y_pred, coverage, interval_scale)
    return Predictions(y_pred, interval, None, seconds)


def compute_learning_curve(model: Any, dataset: Dataset) -> Any:
    if not hasattr(model, "learning_curve"):
        return None
    # Use a clone, so that fit_seconds excludes the intermediate test predictions.
    unfitted = clone(model)
    fit_params = estimators.get_fit_params(
        model.estimator if isinstance(model, DifferenceRegressor) else model, dataset
    )
    return unfitted.learning_curve(
        dataset.X_train, dataset.y_train, dataset.X_test, dataset.y_test, **fit_params
    )


def get_inner_model(model: Any) -> Any:
    """Return the regressor inside a built-in wrapper, or else the model itself."""
    if isinstance(model, DifferenceRegressor):
        return model.estimator_
    regressor = getattr(model, "estimator_", None)
    return (
        regressor
        if estimators.is_builtin(regressor) and type(model).__name__ == "Classifier"
        else model
    )


def compute_interval(model: Any, X: np.ndarray, coverage: float | None) -> Interval | None:
    if coverage is None or not hasattr(model, "predict_interval"):
        return None
    try:
        return model.predict_interval(X, coverage)
    except (InputError, FitError) as error:  # The predictions remain valid.
        warnings.warn(f"There are no prediction intervals. {error}", stacklevel=1)
        return None


def compute_probabilities(model: Any, X: np.ndarray, is_requested: bool) -> Probabilities | None:
    if not (is_requested and hasattr(model, "predict_proba") and hasattr(model, "classes_")):
        return None
    try:
        values = np.asarray(model.predict_proba(X), float)
        if not np.isfinite(values).all():
            raise FitError("predict_proba returned values that are not finite.")
    except (InputError, FitError) as error:  # The predictions remain valid.
        warnings.warn(f"There are no class probabilities. {error}", stacklevel=1)
        return None
    return Probabilities(np.asarray(model.classes_), values)
