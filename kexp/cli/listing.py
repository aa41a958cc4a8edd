"""`kexp list`: the options of each group, and the keys of one option."""

import textwrap
from pathlib import Path

from kexp.cli.terminal import format_table
from kexp.config.catalog import GROUPS, Catalog
from kexp.config.overrides import format_override_value
from kexp.core.errors import InputError, suggest_name
lazy from kexp.config.estimators import validate_estimator
lazy from kexp.config.settings import PARAMETER_TABLES, add_defaults, list_user_keys

_LISTED_GROUPS = (*GROUPS, "experiment")


def format_listing(name: str | None, config_dir: Path | None) -> str:
    catalog = Catalog(config_dir)
    if name is None:
        groups = [_format_group(catalog, group) for group in _LISTED_GROUPS]
        return "\n\n".join([*groups, "`kexp list NAME` explains the keys of one."])
    name = {"models": "model", "plots": "plot", "experiments": "experiment"}.get(name, name)
    if name in _LISTED_GROUPS:
        return _format_group(catalog, name)
    matches = [
        _format_option(catalog, group, name)
        for group in _LISTED_GROUPS
        if name in catalog.list_names(group)
    ]
    if not matches:
        known = {
            *_LISTED_GROUPS,
            *(known for group in _LISTED_GROUPS for known in catalog.list_names(group)),
        }
        raise InputError(f"Unknown group or option {name!r}. {suggest_name(name, known)}")
    return "\n\n".join(matches)


def _format_group(catalog: Catalog, group: str) -> str:
    rows = [(name, catalog.get_description(group, name)) for name in catalog.list_names(group)]
    return "\n".join([f"{group}=", *format_table(rows)])


def _format_option(catalog: Catalog, group: str, name: str) -> str:
    lines = [f"{group}={name}: {catalog.get_description(group, name)}", ""]
    if group == "experiment":
        return "\n".join([*lines, catalog.get_path(group, name).read_text(encoding="utf-8")])
    settings = add_defaults(group, name, catalog.load_option(group, name))
    # A user's key may have a built-in key's name but another meaning.
    user_keys = list_user_keys(group, settings)
    ignored = (
        validate_estimator(settings, "regression") if group == "model" and not user_keys else {}
    )
    for key, value in settings.items():
        lines.append(f"  {group}.{key}={format_override_value(value)}")
        if key not in user_keys and (spec := PARAMETER_TABLES[group].get(key)):
            text = spec.full_text
            text += f" No effect with these settings: {ignored[key]}." if key in ignored else ""
            lines.append(textwrap.indent(textwrap.fill(text, 90), " " * 6))
    return "\n".join(lines)
