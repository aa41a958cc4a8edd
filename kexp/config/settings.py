"""One config group's settings: the code's defaults, then the YAML file, then the overrides."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from kexp import datasets
from kexp.config import estimators
from kexp.config.catalog import Settings
from kexp.config.estimators import CLASSIFIER, TARGET
from kexp.config.job import Choice
from kexp.config.overrides import RESET
from kexp.config.search import SCALE_TARGET, SEARCH, get_candidates, resolve_search
from kexp.core.errors import InputError, suggest_name
from kexp.datasets.generators import GENERATORS
from kexp.estimators.parameters import PARAMETERS as MODEL_PARAMETERS
from kexp.evaluation import metrics
from kexp.report import plots

PARAMETER_TABLES = {
    "model": MODEL_PARAMETERS,
    "data": datasets.DATA_PARAMETERS,
    "metrics": metrics.METRIC_PARAMETERS,
    "plot": plots.PLOT_PARAMETERS,
}
_GROUP_MODULES = {"metrics": metrics, "plot": plots}
_VALIDATORS = {"metrics": metrics.validate_metric_settings, "plot": plots.validate_plot_settings}


@dataclass(frozen=True)
class ResolvedChoice:
    choice: Choice
    known: Collection[str]
    ignored: dict[str, str]


def canonicalize_value(value: Any) -> Any:
    """Convert integral floats to int, so that 1e3 and 1000 identify the same job."""
    if isinstance(value, list):
        return [canonicalize_value(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def apply_overrides(file: Settings, overrides: Settings) -> Settings:
    """Return a copy with the overrides. A dotted key sets a nested estimator's parameter."""
    settings = deepcopy(file)
    for key, value in overrides.items():
        *parents, name = key.split(".")
        inner = settings
        for parent in parents:
            inner = inner.get(parent) if isinstance(inner, dict) else None  # type: ignore[assignment]
        inner, name = (inner, name) if isinstance(inner, dict) else (settings, key)
        if value == RESET:
            inner.pop(name, None)
        else:
            inner[name] = value
    return settings


def add_defaults(group: str, name: str, explicit: Settings) -> Settings:
    searched = get_candidates(explicit.get(SEARCH))
    defaults = _get_defaults(group, name, explicit)
    return {key: value for key, value in defaults.items() if key not in searched} | explicit


def list_user_keys(group: str, settings: Settings) -> Collection[str]:
    """Return the keys that an external class or function defines, and PARAMETER_TABLES does not."""
    if group == "data" and settings["source"] in GENERATORS:
        return GENERATORS[settings["source"]].user_keys
    return () if estimators.is_builtin_target(settings.get(TARGET, "kexp.")) else settings


def _get_defaults(group: str, name: str, explicit: Settings) -> Settings:
    if group in _GROUP_MODULES:
        return _GROUP_MODULES[group].get_defaults()
    key, example = (TARGET, "kexp.KernelRidge") if group == "model" else ("source", "file")
    if not isinstance(explicit.get(key), str):
        raise InputError(
            f"The file of {group} {name} needs a line such as `{key}: {example}`, "
            "or `defaults: [NAME]` to extend another file."
        )
    if group == "data":
        return datasets.get_defaults(explicit[key])
    return {
        key: explicit[key],
        **estimators.get_scalar_defaults(estimators.find_class(explicit[key])),
    }


def _disable_auto_shuffle(value: Any) -> Any:
    """Keep the row order in each gradient filter that would shuffle, inside a pipeline too."""
    if isinstance(value, list):
        return [_disable_auto_shuffle(item) for item in value]
    if not (isinstance(value, dict) and TARGET in value):
        return value
    settings = {key: _disable_auto_shuffle(item) for key, item in value.items()}
    effective = (
        estimators.get_constructor_defaults(estimators.find_class(value[TARGET], nested=True))
        | settings
    )
    if effective.get("shuffle") == effective.get("step") == "auto":
        settings["shuffle"] = False
    return settings


def resolve_model(
    name: str, file: Settings, overrides: Settings, task: str, is_ordered: bool
) -> ResolvedChoice:
    if TARGET in overrides:  # These keys describe the file's own class.
        file = {key: value for key, value in file.items() if key not in (SEARCH, SCALE_TARGET)}
    explicit = apply_overrides(file, overrides)
    classifier = explicit.pop(CLASSIFIER, None)
    targets = [_get_defaults("model", name, explicit)[TARGET]]
    if classifier is not None and (CLASSIFIER in overrides or TARGET not in overrides):
        targets.append(classifier)
    explicit[TARGET] = targets[-1 if task == "classification" else 0]
    estimator_class, defaults = (
        estimators.find_class(explicit[TARGET]),
        _get_defaults("model", name, explicit),
    )
    known = {
        key
        for target in targets
        for key in estimators.get_constructor_defaults(estimators.find_class(target))
    }
    unused = dict.fromkeys(
        known - set(estimators.get_constructor_defaults(estimator_class)),
        f"it does not apply to {task}",
    )
    if estimators.accepts_any_key(estimator_class):
        block = explicit.get(SEARCH)
        known |= {*explicit, *(block if isinstance(block, dict) else ())}

    def normalize_value(key: str, value: Any) -> Any:
        # scikit-learn may read 1.0 as a fraction and 1 as a count.
        is_safe = estimators.is_builtin(estimator_class) or type(defaults.get(key)) is int
        return canonicalize_value(value) if is_safe else value

    def finalize_settings(settings: Settings) -> tuple[Settings, dict[str, str]]:
        search = resolve_search(explicit, overrides, known, unused)
        omitted = {SEARCH, *unused, *(search or ())}
        settings = {
            key: normalize_value(key, value)
            for key, value in settings.items()
            if key not in omitted
        }
        if search is not None:
            settings[SEARCH] = {key: normalize_value(key, value) for key, value in search.items()}
        if is_ordered and settings.get("validation") == "auto":
            settings["validation"] = "ordered"
        if is_ordered and task == "regression":
            settings = _disable_auto_shuffle(settings)
        return settings, unused | estimators.validate_estimator(settings, task)

    keys = {*known, TARGET, CLASSIFIER, SEARCH, SCALE_TARGET}
    return _resolve_option("model", name, defaults, explicit, overrides, keys, finalize_settings)


def resolve_group(group: str, name: str, file: Settings, overrides: Settings) -> ResolvedChoice:
    """Resolve any group except `model`, whose settings depend on the dataset's task."""
    explicit = apply_overrides(file, overrides)

    def finalize_settings(settings: Settings) -> tuple[Settings, dict[str, str]]:
        if group == "data":
            settings = datasets.resolve_settings(settings)
            return settings, datasets.find_ignored_settings(settings)
        _VALIDATORS[group](settings)
        return settings, {}

    defaults = _get_defaults(group, name, explicit)
    return _resolve_option(group, name, defaults, explicit, overrides, defaults, finalize_settings)


def _resolve_option(
    group: str,
    name: str,
    defaults: Settings,
    explicit: Settings,
    overrides: Settings,
    known: Collection[str],
    finalize_settings: Callable[[Settings], tuple[Settings, dict[str, str]]],
) -> ResolvedChoice:
    """Skip overrides of keys that this option lacks: another option in the grid may have them."""
    for key in explicit:
        if key not in known and key not in overrides:
            raise InputError(
                f"The file of {group} {name} has an unknown key {key!r}. "
                f"{suggest_name(str(key), known)}"
            )
    try:
        settings, ignored = finalize_settings(
            defaults | {k: v for k, v in explicit.items() if k in known}
        )
    except InputError as error:
        choice = f"{group}={name}"
        raise InputError(error if choice in str(error) else f"With {choice}: {error}") from None
    for key, reason in ignored.items():
        if not overrides and key in defaults and explicit.get(key, defaults[key]) != defaults[key]:
            raise InputError(f"The file of {group} {name} sets {key} to no effect: {reason}.")
    effective = {key: value for key, value in settings.items() if key not in ignored}
    # An override that was applied to a nested setting is not a top-level key.
    nested = [
        key for key in overrides if "." in key and key not in explicit and overrides[key] != RESET
    ]
    return ResolvedChoice(Choice(name, effective), [*known, *nested], ignored)
