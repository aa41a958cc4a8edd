"""Builds a built-in estimator, or the class that `_target_` names, from a model's settings."""

import inspect
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags
lazy from sklearn.gaussian_process.kernels import Kernel

import kexp
from kexp.config.catalog import Settings
from kexp.config.components import bind_function, is_kernel_function, validate_component
from kexp.config.search import (
    MAX_ROWS,
    RELATIVE,
    SCALE_TARGET,
    SEARCH,
    TRIAL_SETTINGS,
    get_candidates,
)
from kexp.core.errors import InputError
from kexp.core.targets import import_target
from kexp.core.tracebacks import format_user_traceback
from kexp.datasets import Dataset
from kexp.estimators.per_target import PerTargetRegressor
lazy from kexp.estimators.baselines import tuning

TARGET = "_target_"
# Names the class that replaces `_target_` for a classification task.
CLASSIFIER = "_classifier_"


def is_builtin(estimator: Any) -> bool:
    return hasattr(estimator, "get_ignored_params")


def is_builtin_target(target: str) -> bool:
    return target.startswith("kexp.") and not target.startswith("kexp.estimators.baselines.")


@cache
def has_learning_curve(target: str) -> bool:
    return hasattr(find_class(target), "learning_curve")


def is_tuned(settings: Settings) -> bool:
    """Return whether the estimator is wrapped, to search its keys or to scale its target."""
    return SEARCH in settings or bool(settings.get(SCALE_TARGET))


def find_class(target: Any, nested: bool = False) -> type:
    """Return the estimator class that `target` names, without calling it."""
    estimator_class = import_target(str(target))
    if nested and is_kernel_function(estimator_class):
        return estimator_class
    if nested and not (isinstance(estimator_class, type) and _is_component(estimator_class)):
        raise InputError(
            "A nested _target_ must name a scikit-learn estimator class or kernel, a subclass of "
            f"kexp.Kernel or kexp.Cost, or a kernel function k(X, Y); {target} is not one."
        )
    if not (
        isinstance(estimator_class, type)
        and _is_component(estimator_class)
        and (nested or _is_model(estimator_class))
    ):
        raise InputError(
            f"_target_ must name a scikit-learn estimator class with fit and predict, such as "
            f"sklearn.svm.SVR; {target} is not one."
        )
    return estimator_class


def _is_component(estimator_class: type) -> bool:
    if issubclass(estimator_class, (BaseEstimator, kexp.Kernel, kexp.Cost)):
        return True
    return issubclass(estimator_class, Kernel)


def _is_model(estimator_class: type) -> bool:
    return hasattr(estimator_class, "fit") and hasattr(estimator_class, "predict")


@cache
def get_constructor_defaults(estimator_class: type) -> Settings:
    """Return each constructor argument's default, or `inspect.Parameter.empty`."""
    parameters = inspect.signature(estimator_class).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


@cache
def get_scalar_defaults(estimator_class: type) -> Settings:
    """Return the defaults that a config can express. `random_state` is derived from `seed`."""
    return {
        name: value
        for name, value in get_constructor_defaults(estimator_class).items()
        if type(value) in (str, int, float, bool, type(None)) and name != "random_state"
    }


@cache
def accepts_any_key(estimator_class: type) -> bool:
    return any(
        p.kind == p.VAR_KEYWORD for p in inspect.signature(estimator_class).parameters.values()
    )


def validate_estimator(settings: Settings, task: str) -> dict[str, str]:
    """Validate without data, and return the keys that would have no effect, with the reasons."""
    for key, values in (
        _build_search_spec(settings).candidates.items() if SEARCH in settings else ()
    ):
        for value in values:
            candidate = _instantiate_target(settings)
            try:
                candidate.set_params(**{key: value})
            except (ValueError, AttributeError) as error:
                raise InputError(f"Cannot set {key}={value!r} from {SEARCH}: {error}") from None
            _validate_instance(candidate, settings, task)
    return _validate_instance(_instantiate_target(settings), settings, task)


def _validate_instance(estimator: Any, settings: Settings, task: str) -> dict[str, str]:
    if is_builtin(estimator):
        estimator.validate_params()
        return estimator.get_ignored_params()
    if task == "regression" and is_classifier(estimator):
        raise InputError(
            f"{settings[TARGET]} is a classifier, but the target is numeric. "
            "Choose a regressor, or set data.task=classification."
        )
    if hasattr(estimator, "_parameter_constraints"):
        try:
            estimator._validate_params()
        except ValueError as error:
            raise InputError(str(error)) from None
    return {}


def build_estimator(settings: Settings, dataset: Dataset, random_state: int) -> Any:
    estimator = _instantiate_target(settings)
    parameters = estimator.get_params(deep=not is_builtin(estimator))
    seed_keys = [key for key in parameters if key.rpartition("__")[2] == "random_state"]
    for key in seed_keys:
        if settings.get(key) is None and (key == "random_state" or parameters[key] is None):
            estimator.set_params(**{key: random_state})
    if is_tuned(settings):
        return _build_tuned_estimator(estimator, settings, dataset, random_state)
    if dataset.task == "classification" and not is_classifier(estimator):
        return kexp.Classifier(estimator)
    if is_builtin(estimator) or dataset.y_train.ndim == 1:
        return estimator
    is_joint = get_tags(estimator).target_tags.multi_output and not np.isnan(dataset.y_train).any()
    return estimator if is_joint else PerTargetRegressor(estimator)


def _build_search_spec(settings: Settings, prefix: str = "") -> tuning.SearchSpec:
    block = settings.get(SEARCH, {})

    def convert_keys(entries: Settings) -> Settings:
        return {prefix + key.replace(".", "__"): value for key, value in entries.items()}

    entries = convert_keys(get_candidates(block))
    relative = {key: value[RELATIVE] for key, value in entries.items() if isinstance(value, dict)}
    return tuning.SearchSpec(
        {key: _instantiate_target(values) for key, values in (entries | relative).items()},
        frozenset(relative),
        block.get(MAX_ROWS, tuning.DEFAULT_MAX_ROWS),
        convert_keys(block.get(TRIAL_SETTINGS, {})),
        prefix,
    )


def _build_tuned_estimator(
    estimator: Any, settings: Settings, dataset: Dataset, random_state: int
) -> Any:
    if dataset.task == "regression":
        return tuning.TunedRegressor(
            estimator,
            _build_search_spec(settings),
            dataset.is_ordered,
            random_state,
            settings.get(SCALE_TARGET, False),
        )
    prefix = ""
    if not is_classifier(estimator):
        estimator, prefix = kexp.Classifier(estimator), "estimator__"
    spec = _build_search_spec(settings, prefix)
    return tuning.TunedClassifier(estimator, spec, dataset.is_ordered, random_state)


def get_fit_params(model: Any, dataset: Dataset) -> dict[str, Any]:
    """Return the keyword arguments of `fit`. Only built-in and tuned estimators take `groups`."""
    if dataset.train_groups is None:
        return {}
    regressor = model.estimator if isinstance(model, kexp.Classifier) else model
    takes_groups = is_builtin(regressor) or isinstance(regressor, tuning.TunedEstimator)
    return {"groups": dataset.train_groups} if takes_groups else {}


def list_targets(value: Any) -> tuple[str, ...]:
    """Return every `_target_` in the settings, at any depth."""
    if isinstance(value, dict):
        top_level = (value[TARGET],) if TARGET in value else ()
        return top_level + list_targets(list(value.values()))
    items = value if isinstance(value, list) else []
    return tuple(
        name for item in items if isinstance(item, dict | list) for name in list_targets(item)
    )


def _instantiate_target(value: Any, nested: bool = False, key: str = "") -> Any:
    if isinstance(value, list):
        return [_instantiate_target(item, nested=True) for item in value]
    if not (isinstance(value, dict) and TARGET in value):
        return value
    validate_component(key, value[TARGET], import_target(str(value[TARGET])))
    estimator_class = find_class(value[TARGET], nested)
    arguments = {
        k: _instantiate_target(v, nested=True, key=k)
        for k, v in value.items()
        if k not in (TARGET, SEARCH, SCALE_TARGET)
    }
    try:
        if not isinstance(estimator_class, type):
            return bind_function(estimator_class, arguments)
        return estimator_class(**arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot instantiate {value[TARGET]}: {error}.{format_user_traceback(error)}"
        ) from None
