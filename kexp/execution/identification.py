"""Selects the lags of a series and, by free-run error, the model of a dynamic system."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone

import kexp
from kexp.config.catalog import Settings
from kexp.config.estimators import get_fit_params, is_builtin
from kexp.core.errors import DivergedError, FitError, InputError
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.datasets import Dataset
from kexp.datasets.lags import count_exogenous_series
from kexp.estimators.differencing import DifferenceRegressor
from kexp.estimators.simulation.average import AverageRegressor
from kexp.estimators.simulation.candidates import Candidate, list_auto_candidates, list_variants
from kexp.estimators.simulation.free_run import Simulator
from kexp.evaluation.metrics import reshape_to_columns
from kexp.execution import series
from kexp.execution.simulation import build_feedback
from kexp.model_selection.folds import Fold, split_folds

LAG_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
MIN_ROWS_PER_LAG, MIN_ROWS = 8, 12
MAX_FIT_ROWS, MAX_VALIDATION_ROWS = 4000, 4000
SEARCHED_STRUCTURE_COUNT, MAX_FINAL_FITS = 3, 4
# Factors on the mean squared error: per doubling of the lags, and against the drift test's form.
LAG_PENALTY, FORM_PENALTY = 1.03, 2.0
MIN_ERROR = 1e-14  # relative to the variance; smaller errors differ only by rounding
# The best of many validation errors is optimistic, so models within this factor are averaged.
MAX_MEMBER_ERROR_RATIO, MAX_MEMBERS = 2.0, 5
SETTLED_FRACTION, MIN_SETTLED_ROWS = 0.5, 1000
AMPLIFICATIONS, MAX_AMPLIFIED_ROWS = (1.5, 2.0), 20_000


@dataclass(frozen=True)
class Structure:
    """A lag count with its dataset and validation folds, and the targets that are differenced."""

    lag_count: int
    dataset: Dataset
    folds: list[Fold]
    is_differenced: np.ndarray
    penalty: float

    @cached_property
    def differencer(self) -> Any:
        mask = self.is_differenced
        return series.build_differencer(self.dataset, mask) if mask.any() else None

    def fit_estimator(self, estimator: Any, rows: np.ndarray | slice = slice(None)) -> Any:
        data, model = self.dataset, clone(estimator)
        first = model.estimators[0] if isinstance(model, AverageRegressor) else model
        fit_params = {name: values[rows] for name, values in get_fit_params(first, data).items()}
        if self.differencer:
            model = DifferenceRegressor(model, self.differencer)
        model.fit(data.X_train[rows], data.y_train[rows], **fit_params)
        return model

    def get_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the ticks of those training rows."""
        assert self.dataset.train_ticks is not None
        return self.dataset.X_train[rows], self.dataset.train_ticks[rows]

    def build_simulator(self, model: Any) -> Simulator:
        return Simulator(model, build_feedback(self.dataset), min_compiled_steps=0)

    def compute_error(self, model: Any, rows: np.ndarray) -> float:
        """Return the misclassified fraction, or the squared error relative to the variance."""
        data, (X, ticks) = self.dataset, self.get_rows(rows)
        if data.task == "classification":
            return float(np.mean(model.predict(X) != data.y_train[rows]))
        y = reshape_to_columns(data.y_train)
        if data.is_free_run:
            y_pred = self.build_simulator(model).simulate(X, ticks)
        else:
            y_pred = reshape_to_columns(model.predict(X))
        spread = np.nanstd(y, axis=0)
        errors = (y_pred - y[rows]) / np.where(spread > 0, spread, 1)
        return float(np.mean(errors[~np.isnan(y[rows])] ** 2))

    def is_stable(self, model: Any) -> bool:
        """Return whether free runs stay bounded on amplified training inputs."""
        X, ticks = self.get_rows(_get_time_order(self.dataset)[-MAX_AMPLIFIED_ROWS:])
        simulator, mean = self.build_simulator(model), X.mean(axis=0)
        if not simulator.is_compiled:
            X, ticks = X[-MAX_VALIDATION_ROWS:], ticks[-MAX_VALIDATION_ROWS:]
        try:
            for factor in AMPLIFICATIONS:
                simulator.simulate(mean + factor * (X - mean), ticks)
        except DivergedError:
            return False
        return True


@dataclass(frozen=True)
class Trial:
    structure: Structure
    candidate: Candidate
    error: float = np.inf  # includes the structure's penalty
    models: list[Any] = field(default_factory=list)  # one per fold, the largest first

    @cached_property
    def is_stable(self) -> bool:
        return bool(np.isfinite(self.error)) and self.structure.is_stable(self.models[0])


@dataclass(frozen=True)
class Identification:
    dataset: Dataset
    model: Any  # None after one-step validation, which selects only the lags
    chosen: dict[str, Any]


def identify_system(
    estimator: Any,
    dataset: Dataset,
    settings: Settings,
    load_lags: Callable[[int], Dataset],
    coverage: float | None,
) -> Identification:
    """`load_lags` returns the dataset of a lag count. Only training rows are read."""
    has_auto_lags = settings["lags"] == "auto"
    datasets = _load_datasets(dataset, load_lags) if has_auto_lags else {settings["lags"]: dataset}
    structures = _list_structures(datasets, settings)
    is_auto = isinstance(estimator, kexp.AutoRegressor)
    # The final fit repeats any warning that concerns the selected candidate.
    with warnings.catch_warnings(action="ignore"):
        trials = [_screen_structure(structure, estimator, is_auto) for structure in structures]
        trials.sort(key=lambda trial: trial.error)
        if dataset.is_free_run:
            trials = _search_candidates(trials, estimator, is_auto)
    best, model = trials[0], None
    chosen: dict[str, Any] = {}
    if dataset.is_free_run:
        best, model = _fit_stable_model(trials)
        chosen |= best.candidate.chosen
        if settings["difference"] == "auto":
            chosen["difference"] = best.structure.is_differenced.squeeze()
        if coverage is not None and hasattr(model, "predict_interval"):
            chosen["interval_scale"] = _calibrate_intervals(best, coverage)
    if has_auto_lags:
        chosen["lags"] = best.structure.lag_count
    return Identification(best.structure.dataset, model, chosen)


def _load_datasets(first: Dataset, load_lags: Callable[[int], Dataset]) -> dict[int, Dataset]:
    """Stop at the lag count that the rows do not support, or whose windows mostly cross gaps."""
    datasets = {LAG_COUNTS[0]: first}
    with suppress(InputError):
        for lag_count in LAG_COUNTS[1:]:
            dataset = load_lags(lag_count)
            if len(dataset.X_train) < max(MIN_ROWS_PER_LAG * lag_count, len(first.X_train) / 2):
                break
            datasets[lag_count] = dataset
    return datasets


def _get_time_order(dataset: Dataset) -> np.ndarray:
    assert dataset.train_ticks is not None
    return np.argsort(dataset.train_ticks, stable=True)


def _list_structures(datasets: dict[int, Dataset], settings: Settings) -> list[Structure]:
    """Every lag count is validated on the same time steps, which all have as training rows."""
    all_ticks: list[Any] = [dataset.train_ticks for dataset in datasets.values()]
    shared_ticks = np.sort(reduce(np.intersect1d, all_ticks))
    structures = []
    for (lag_count, dataset), ticks in zip(datasets.items(), all_ticks, strict=True):
        order = _get_time_order(dataset)
        rows = order[np.isin(ticks[order], shared_ticks)]
        folds = _split_rows(rows, dataset.train_groups, settings["horizon"])
        penalty = LAG_PENALTY ** np.log2(lag_count)
        masks = series.list_difference_masks(
            dataset,
            settings,
            prefers_levels=count_exogenous_series(dataset.preprocessor.columns) > 0,
        )
        structures += [
            Structure(lag_count, dataset, folds, mask, penalty * FORM_PENALTY**rank)
            for rank, mask in enumerate(masks)
        ]
    return structures


def _split_rows(rows: np.ndarray, groups: np.ndarray | None, horizon: int) -> list[Fold]:
    if len(rows) < MIN_ROWS:
        return []
    column = rows[:, None].astype(float)
    data = TrainingSet(column, column, groups=None if groups is None else groups[rows])
    return [
        (
            series.subsample_indices(rows[fit[: max(len(fit) - horizon + 1, 1)]], MAX_FIT_ROWS),
            rows[validation[:MAX_VALIDATION_ROWS]],
        )
        for fit, validation in split_folds(data, is_ordered=True, seed=0)
    ]


def _run_trial(structure: Structure, candidate: Candidate) -> Trial:
    """The error is infinite if the candidate cannot be fitted, or diverges."""
    models, errors = [], []
    try:
        for fit_rows, validation_rows in structure.folds:
            models.append(structure.fit_estimator(candidate.estimator, fit_rows))
            errors.append(structure.compute_error(models[-1], validation_rows))
    except ValueError, FitError:
        return Trial(structure, candidate, models=models)
    error = np.mean(errors) if errors and np.isfinite(errors).all() else np.inf
    return Trial(structure, candidate, float(structure.penalty * max(error, MIN_ERROR)), models)


def _run_auto_trials(structure: Structure, seed: int, is_screening: bool) -> list[Trial]:
    X = structure.dataset.X_train
    X = structure.differencer.transform(X) if structure.differencer else X
    return [_run_trial(structure, c) for c in list_auto_candidates(X, seed, is_screening)]


def _screen_structure(structure: Structure, estimator: Any, is_auto: bool) -> Trial:
    report_progress(f"validating {structure.lag_count} lags")
    if not is_auto:
        return _run_trial(structure, Candidate(estimator, {}))
    trials = _run_auto_trials(structure, estimator.random_state, is_screening=True)
    return min(trials, key=lambda trial: trial.error)


def _search_candidates(screened: list[Trial], estimator: Any, is_auto: bool) -> list[Trial]:
    """Return trials in order of preference. Those that are stable when amplified come first."""
    preferred: list[Trial] = []
    others = list(screened)
    for index, trial in enumerate(screened):
        if preferred and index >= SEARCHED_STRUCTURE_COUNT:
            break
        structure, trials = trial.structure, [trial]
        report_progress(f"simulating candidates with {structure.lag_count} lags")
        if is_auto:
            trials = _run_auto_trials(structure, estimator.random_state, is_screening=False)
        elif trial.models and is_builtin(estimator):
            fitted = trial.models[0].estimator_ if structure.differencer else trial.models[0]
            trials += [_run_trial(structure, variant) for variant in list_variants(fitted)]
        trials.sort(key=lambda trial: trial.error)
        others += trials
        if members := _select_members(trials, MAX_MEMBERS if is_auto else 1):
            preferred.append(_average_trials(members))
    return [trial for part in (preferred, others) for trial in sorted(part, key=lambda t: t.error)]


def _select_members(trials: list[Trial], max_count: int) -> list[Trial]:
    """Return the best stable trial among the sorted `trials`, and those that are nearly as good."""
    members: list[Trial] = []
    for trial in trials:
        if members and (
            len(members) == max_count or trial.error > MAX_MEMBER_ERROR_RATIO * members[0].error
        ):
            break
        if trial.is_stable:
            members.append(trial)
    return members


def _average_trials(members: list[Trial]) -> Trial:
    if len(members) == 1:
        return members[0]
    candidates = [member.candidate for member in members]
    names = dict.fromkeys(name for candidate in candidates for name in candidate.chosen)
    average = Candidate(
        AverageRegressor([candidate.estimator for candidate in candidates]),
        {name: [candidate.chosen.get(name) for candidate in candidates] for name in names},
    )
    trial = _run_trial(members[0].structure, average)
    is_accepted = trial.error <= MAX_MEMBER_ERROR_RATIO * members[0].error and trial.is_stable
    return trial if is_accepted else members[0]


def _fit_stable_model(trials: list[Trial]) -> tuple[Trial, Any]:
    """Fit the first trial that is still stable on all training rows, or else the first trial."""
    first = trials[0]
    first_model = first.structure.fit_estimator(first.candidate.estimator)
    if not first.is_stable or first.structure.is_stable(first_model):
        return first, first_model
    alternatives = (trial for trial in trials[1:] if trial is not first and trial.is_stable)
    for trial in islice(alternatives, MAX_FINAL_FITS):
        model = trial.structure.fit_estimator(trial.candidate.estimator)
        if trial.structure.is_stable(model):
            return trial, model
    return first, first_model


def _calibrate_intervals(trial: Trial, coverage: float) -> float:
    """Return the factor with which the intervals cover the validation rows.

    Sample paths assume independent one-step errors, whereas a model's bias accumulates and
    measurement noise cancels. A factor below 1 needs many rows after the radius has leveled off.
    """
    structure, ratios = trial.structure, [np.empty(0)]
    y, settled_count = reshape_to_columns(structure.dataset.y_train), 0
    for model, (_, rows) in zip(trial.models, structure.folds, strict=False):
        simulator, (X, ticks) = structure.build_simulator(model), structure.get_rows(rows)
        with suppress(InputError, FitError), np.errstate(divide="ignore", invalid="ignore"):
            outputs = simulator.simulate(X, ticks)
            radius = simulator.compute_radius(X, ticks, outputs, coverage)
            ratios.append(np.ravel(np.abs(outputs - y[rows]) / radius))
            if (np.quantile(radius, 0.05, axis=0) >= SETTLED_FRACTION * radius.max(axis=0)).all():
                settled_count += len(rows)
    values = np.concatenate(ratios)
    values = values[np.isfinite(values)]
    min_scale = 0.0 if settled_count >= MIN_SETTLED_ROWS else 1.0
    return max(float(np.quantile(values, coverage)), min_scale) if len(values) else 1.0
