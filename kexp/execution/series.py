"""For a file's series: the choice between levels and differences, and the last-value baseline."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from kexp.config.catalog import Settings
from kexp.config.estimators import get_fit_params
from kexp.core.errors import FitError, InputError
from kexp.datasets import Dataset
from kexp.datasets.lags import count_exogenous_series, group_lag_columns
from kexp.estimators.differencing import Differencer, DifferenceRegressor
from kexp.estimators.per_target import PerTargetRegressor
from kexp.evaluation.metrics import reshape_to_columns

# The default test rows are a quarter as many as the training rows, and extrapolate as far.
VALIDATION_FRACTION = 0.25
MAX_FIT_ROWS, MAX_VALIDATION_ROWS = 1000, 2000
MIN_ROWS = 3
# A series drifts if the means of its quarters explain this fraction of its variance.
DRIFT_BLOCK_COUNT, MIN_DRIFT_FRACTION = 4, 0.2
# The reduction in squared error, in standard errors, that overrides the drift test.
MIN_T_STATISTIC = 2.0


def select_differencing(
    estimator: Any, dataset: Dataset, settings: Settings
) -> tuple[Any, np.ndarray | None]:
    """Return the estimator to fit and, if `data.difference` is auto, the choice per target."""
    requested = settings.get("difference", False)
    if not requested or dataset.target_lag_indices is None:
        return estimator, None
    is_eligible = _find_eligible_targets(dataset, requested)
    if not is_eligible.any():
        return estimator, None
    is_auto = requested == "auto"
    mask = _select_targets(estimator, dataset, settings, is_eligible) if is_auto else is_eligible
    if mask.any():
        differencer = build_differencer(dataset, mask)
        estimator = DifferenceRegressor(estimator, differencer)
    return estimator, mask if is_auto else None


def list_difference_masks(
    dataset: Dataset, settings: Settings, prefers_levels: bool
) -> list[np.ndarray]:
    """Return the masks of differenced targets that are worth validating, the likeliest first."""
    requested = settings["difference"]
    mask = _find_eligible_targets(dataset, requested) & bool(requested)
    if requested != "auto" or not mask.any():
        return [mask]
    mask &= [_has_drift(y, dataset.train_groups) for y in reshape_to_columns(dataset.y_train).T]
    masks = [mask, np.zeros_like(mask)] if mask.any() else [mask]
    return masks[::-1] if prefers_levels else masks


def _find_eligible_targets(dataset: Dataset, requested: bool | str) -> np.ndarray:
    has_lags = np.array([indices is not None for indices in dataset.target_lag_indices or []])
    is_eligible = has_lags & (dataset.task == "regression")
    if requested is True and not is_eligible.any():
        raise InputError(
            "data.difference=true needs a regression target whose own lags are inputs. "
            "Add the target to data.features, or remove data.difference."
        )
    return is_eligible


def score_last_value(dataset: Dataset) -> dict[str, float]:
    """Return the test RMSE of repeating each target's newest lag, averaged as `rmse` is."""
    lag_indices = dataset.target_lag_indices or []
    names = [dataset.feature_names[indices[0]] for indices in lag_indices if indices]
    is_one_step = dataset.task == "regression" and not dataset.is_free_run
    if not is_one_step or len(names) != len(dataset.target_names):
        return {}
    errors = reshape_to_columns(dataset.y_test) - dataset.test_inputs[names].to_numpy(float)
    rmse = np.ma.sqrt(np.ma.masked_invalid(errors**2).mean(axis=0))
    return {"rmse_last_value": float(rmse.mean())}


def _get_sequence(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the indices of the values that are not NaN, in order, one group after another."""
    rows = np.flatnonzero(~np.isnan(values))
    return rows if groups is None else rows[np.argsort(groups[rows], stable=True)]


def _has_drift(values: np.ndarray, groups: np.ndarray | None) -> bool:
    values = values[_get_sequence(values, groups)]
    if len(values) < DRIFT_BLOCK_COUNT:
        return False
    means = [block.mean() for block in np.array_split(values, DRIFT_BLOCK_COUNT)]
    return bool(np.var(means) > MIN_DRIFT_FRACTION * values.var())


def build_differencer(dataset: Dataset, mask: np.ndarray) -> Differencer:
    """Difference the targets in `mask`, and every other numeric input series that drifts."""
    preprocessor, X, groups = dataset.preprocessor, dataset.X_train, dataset.train_groups
    target_lags = dataset.target_lag_indices or []
    selected = [indices if flag else None for indices, flag in zip(target_lags, mask, strict=True)]
    lag_indices = [indices for indices in selected if indices]
    series = list(group_lag_columns(preprocessor.columns).values())
    # The level of an exogenous input drives the change of the output, so it is retained.
    for columns in series[: len(series) - count_exogenous_series(preprocessor.columns)]:
        indices = preprocessor.get_feature_indices(columns)
        is_numeric = preprocessor.columns[columns[0]].kind != "category"
        if is_numeric and indices not in target_lags and _has_drift(X[:, indices[0]], groups):
            lag_indices.append(indices)
    differencer = Differencer(
        lag_indices,
        base_indices=[indices[0] if indices else None for indices in selected],
        input_center=np.array(preprocessor.center or np.zeros(X.shape[1])),
        input_spread=np.array(preprocessor.spread or np.ones(X.shape[1])),
    )
    return differencer if preprocessor.center is None else differencer.fit_scaling(X)


def _select_targets(
    estimator: Any, dataset: Dataset, settings: Settings, is_eligible: np.ndarray
) -> np.ndarray:
    """Return a mask of the targets to difference, by validation on the last training rows.

    Without a significant difference the drift test decides: a random walk can stay in its
    earlier range throughout the validation rows and leave it afterward.
    """
    targets, groups = reshape_to_columns(dataset.y_train), dataset.train_groups
    fit_params = get_fit_params(estimator, dataset)
    mask = is_eligible & [_has_drift(values, groups) for values in targets.T]
    # One target at a time, since differencing one changes the inputs of the others.
    for index in np.flatnonzero(is_eligible).tolist():
        fit_rows, validation_rows = _split_rows(targets[:, index], groups, settings["horizon"])
        if min(len(fit_rows), len(validation_rows)) < MIN_ROWS:
            continue
        alternative = mask ^ (np.arange(len(mask)) == index)
        errors = []
        for candidate in (mask, alternative):
            model = clone(estimator)
            if isinstance(model, PerTargetRegressor):
                model = model.estimator
            if candidate.any():
                differencer = build_differencer(dataset, candidate)
                model = DifferenceRegressor(model, differencer.select_target(index))
            errors.append(
                _compute_squared_errors(
                    model, dataset.X_train, targets[:, index], fit_rows, validation_rows, fit_params
                )
            )
        if _is_significant_gain(*errors):
            mask = alternative
    return mask


def _split_rows(
    y: np.ndarray, groups: np.ndarray | None, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the fit rows and of the later validation rows."""
    rows = _get_sequence(y, groups)
    start = len(rows) - int(VALIDATION_FRACTION * len(rows))
    if groups is None:
        fit_rows = rows[: max(start - horizon + 1, 0)]
    else:
        fit_rows = rows[~np.isin(groups[rows], groups[rows[start:]])]
    return (
        subsample_indices(fit_rows, MAX_FIT_ROWS),
        subsample_indices(rows[start:], MAX_VALIDATION_ROWS),
    )


def subsample_indices(rows: np.ndarray, max_rows: int) -> np.ndarray:
    """The sample is random, because a stride would alias with a season."""
    return np.sort(np.random.default_rng(0).choice(rows, min(max_rows, len(rows)), replace=False))


def _compute_squared_errors(
    model: Any,
    X: np.ndarray,
    y: np.ndarray,
    fit_rows: np.ndarray,
    validation_rows: np.ndarray,
    fit_params: dict[str, np.ndarray],
) -> np.ndarray | None:
    """Return None if the candidate cannot be fitted."""
    # The final fit repeats any warning or error that concerns the selected candidate.
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(X[fit_rows], y[fit_rows], **{k: v[fit_rows] for k, v in fit_params.items()})
            errors = (y[validation_rows] - np.ravel(model.predict(X[validation_rows]))) ** 2
        except ValueError, FitError:
            return None
    return errors if np.isfinite(errors).all() else None


def _is_significant_gain(errors: np.ndarray | None, new_errors: np.ndarray | None) -> bool:
    if errors is None or new_errors is None:
        return new_errors is not None
    gains = errors - new_errors
    return bool(gains.mean() > MIN_T_STATISTIC * gains.std() / np.sqrt(len(gains)))
