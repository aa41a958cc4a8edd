"""The keys that each source takes, their defaults, and their validation."""

from typing import Any

from kexp.core.constraints import validate_settings
from kexp.core.errors import InputError, suggest_name
from kexp.core.paths import expand_user
from kexp.datasets.dataset import Settings
from kexp.datasets.generators import GENERATORS
from kexp.datasets.parameters import DATA_PARAMETERS

_SPLIT_DEFAULTS = {"test_size": 0.2, "split": "auto", "scale": True, "folds": None}
_BUNDLED_DEFAULTS = {"features": None, **_SPLIT_DEFAULTS}
_FILE_DEFAULTS = {"path": None, "target": -1, "features": None, "task": "auto", "test_path": None}
LAYOUT_DEFAULTS: Settings = {
    "skip_rows": 0,
    "header": "auto",
    "sep": "auto",
    "decimal": "auto",
    "encoding": None,
    "sheet": None,
    "variables": None,
}
_CELL_DEFAULTS = {"date_format": None, "missing": None, "not_missing": None, "categorical": None}
_SERIES_DEFAULTS = {
    "lags": None,
    "horizon": 1,
    "gaps": "auto",
    "difference": "auto",
    "exogenous": None,
    "forecast": "one_step",
}
_TABLE_SOURCE_DEFAULTS = {
    "file": _FILE_DEFAULTS
    | _SPLIT_DEFAULTS
    | {"groups": None}
    | _SERIES_DEFAULTS
    | LAYOUT_DEFAULTS
    | _CELL_DEFAULTS,
    "diabetes": _BUNDLED_DEFAULTS,
    "breast_cancer": _BUNDLED_DEFAULTS,
}
_PATH_KEYS = ("path", "test_path")


def get_defaults(source: str) -> Settings:
    if source in GENERATORS:
        return {"source": source, **GENERATORS[source].defaults, "scale": False, "folds": None}
    if source in _TABLE_SOURCE_DEFAULTS:
        return {"source": source, **_TABLE_SOURCE_DEFAULTS[source]}
    raise InputError(
        f"Unknown data source {source!r}. "
        f"{suggest_name(source, [*GENERATORS, *_TABLE_SOURCE_DEFAULTS])}"
    )


def resolve_settings(settings: Settings) -> Settings:
    """Return complete, validated settings in canonical form, so equal jobs compare equal."""
    source = str(settings.get("source"))
    defaults = get_defaults(source)
    for name in settings.keys() - defaults.keys():
        raise InputError(f"data={source} has no key {name!r}. {suggest_name(name, defaults)}")
    resolved = {
        name: _convert_integral_floats(value) for name, value in (defaults | settings).items()
    }
    if source == "file" and resolved["path"] is None:
        raise InputError("data=file needs a file to read. Give it as data.path=FILE.")
    user_keys = GENERATORS[source].user_keys if source in GENERATORS else ()
    builtin_settings = {name: value for name, value in resolved.items() if name not in user_keys}
    validate_settings(builtin_settings, DATA_PARAMETERS, "data")
    for name in _PATH_KEYS:
        if resolved.get(name) is not None:
            resolved[name] = str(expand_user(resolved[name]).absolute())
    if resolved["folds"] and resolved.get("test_path"):
        raise InputError("data.folds and data.test_path both choose the test rows. Give only one.")
    if resolved.get("lags") and resolved.get("split") == "random":
        raise InputError(
            "With data.lags, a random split would put test values among the training inputs. "
            "Leave data.split out."
        )
    if builtin_settings.get("lags", 0) in (None, "auto") and source != "file":
        raise InputError(f"data={source} needs a number in data.lags.")
    if source == "file":
        _validate_system_settings(resolved)
    return resolved


def _validate_system_settings(settings: Settings) -> None:
    is_free_run = settings["forecast"] == "free_run"
    if not settings["lags"] and (is_free_run or settings["exogenous"] is not None):
        key = "forecast=free_run" if is_free_run else "exogenous"
        raise InputError(f"data.{key} applies to a series. Set data.lags to a number, or to auto.")
    if is_free_run and settings["horizon"] != 1:
        raise InputError(
            "data.forecast=free_run advances one step at a time, so it cannot use "
            f"data.horizon={settings['horizon']}. Remove one of them."
        )


def find_ignored_settings(settings: Settings) -> dict[str, str]:
    """Return the keys that have no effect with these settings, each with the reason."""
    reasons: dict[str, str] = {}
    if settings.get("folds"):
        reasons |= dict.fromkeys(["n_test", "test_size"], "data.folds chooses the test rows")
    if settings.get("test_path"):
        reasons["test_size"] = "data.test_path holds the test rows"
    if not settings.get("lags"):
        reasons |= dict.fromkeys(
            ["horizon", "gaps", "difference", "exogenous", "forecast"],
            "it applies only with data.lags",
        )
    defaults = get_defaults(settings["source"])
    return {name: reason for name, reason in reasons.items() if name in defaults}


def get_file_paths(settings: Settings) -> list[str]:
    resolved = resolve_settings(settings)
    return [resolved[name] for name in _PATH_KEYS if resolved.get(name)]


def _convert_integral_floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_convert_integral_floats(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
