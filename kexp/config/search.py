"""The `_search_` block of a model file: the candidates among which validation selects."""

from collections.abc import Collection
from typing import Any

from kexp.config.catalog import Catalog, Settings
from kexp.config.overrides import parse_override
from kexp.core.constraints import BOOLEAN, greater_than, integer_at_least, list_of
from kexp.core.errors import InputError, suggest_name

SEARCH, SCALE_TARGET = "_search_", "_scale_target_"
MAX_ROWS, TRIAL_SETTINGS = "_max_rows_", "_trial_settings_"
RELATIVE = "divided_by_input_variance"


def resolve_search(
    explicit: Settings, overrides: Settings, known: Collection[str], unused: Collection[str]
) -> Settings | None:
    """Return the block without the keys that are set or `unused`, or None if there is no block."""
    if not BOOLEAN.accepts(explicit.get(SCALE_TARGET, False)):
        raise InputError(f"{SCALE_TARGET} must be true or false; got {explicit[SCALE_TARGET]!r}.")
    if (block := explicit.get(SEARCH)) is None:
        return None
    if not isinstance(block, dict) or not isinstance(block.get(TRIAL_SETTINGS, {}), dict):
        raise InputError(f"{SEARCH} must map keys to candidates, as in C: [1, 10]; got {block!r}.")
    if not (constraint := integer_at_least(2)).accepts(block.get(MAX_ROWS, 2)):
        raise InputError(f"{MAX_ROWS} must be {constraint.description}; got {block[MAX_ROWS]!r}.")

    def select_used_keys(entries: Settings) -> Settings:
        for key in map(str, entries):
            if key.partition(".")[0] not in known:
                raise InputError(f"{SEARCH} has an unknown key {key!r}. {suggest_name(key, known)}")
        return {key: v for key, v in entries.items() if key.partition(".")[0] not in unused}

    resolved = {
        key: _expand_candidates(key, value)
        for key, value in select_used_keys(get_candidates(block)).items()
        if not (key in overrides or _is_set(explicit, key))
    }
    if resolved and MAX_ROWS in block:
        resolved[MAX_ROWS] = int(block[MAX_ROWS])
    if resolved and (trial_settings := select_used_keys(block.get(TRIAL_SETTINGS, {}))):
        resolved[TRIAL_SETTINGS] = trial_settings
    return resolved


def get_candidates(block: Settings | None) -> Settings:
    return {k: v for k, v in (block or {}).items() if k not in (MAX_ROWS, TRIAL_SETTINGS)}


def _is_set(settings: Any, key: str) -> bool:
    for name in key.split("."):
        if not (isinstance(settings, dict) and name in settings):
            return False
        settings = settings[name]
    return True


def _expand_candidates(key: str, value: Any) -> Any:
    if isinstance(value, dict) and list(value) == [RELATIVE]:
        factors = _expand_candidates(key, value[RELATIVE])
        if list_of(greater_than(0)).accepts(factors):
            return {RELATIVE: factors}
    elif isinstance(value, str):
        return list(parse_override(f"model.{key}={value}", Catalog())[0].values)
    elif isinstance(value, list) and value:
        return value
    raise InputError(
        f"{SEARCH}.{key} must be a list, a sweep such as logrange(0.1,100), or "
        f"{{{RELATIVE}: POSITIVE_NUMBERS}}; got {value!r}."
    )
