"""Rejects an override that would affect no job, because its key is misspelled or ignored."""

from dataclasses import dataclass, field
from itertools import chain

from kexp.config.catalog import GROUPS
from kexp.config.overrides import Override
from kexp.config.settings import PARAMETER_TABLES, ResolvedChoice
from kexp.config.study import TOP_LEVEL_KEYS, Grid
from kexp.core.errors import InputError, suggest_name


@dataclass
class KeyUsage:
    """The keys that affect at least one job of a grid, and the reasons that others are ignored."""

    used: set[str] = field(default_factory=lambda: set(TOP_LEVEL_KEYS))
    reasons: dict[str, str] = field(default_factory=dict)
    options: dict[str, set[str]] = field(default_factory=dict)

    def add_option(self, group: str, resolved: ResolvedChoice) -> None:
        name = resolved.choice.name
        self.options.setdefault(group, set()).add(name)
        self.used.update(f"{group}.{key}" for key in resolved.known if key not in resolved.ignored)
        for key, reason in resolved.ignored.items():
            self.reasons[f"{group}.{key}"] = f"{group}={name}: {reason}"


def check_key(key: str) -> None:
    """Require `key` to be GROUP.NAME or one of TOP_LEVEL_KEYS."""
    group, dot, _ = key.partition(".")
    if group not in (GROUPS if dot else TOP_LEVEL_KEYS):
        qualified_keys = [f"{name}.{key}" for name, keys in PARAMETER_TABLES.items() if key in keys]
        hint = suggest_name(group, GROUPS if dot else (*TOP_LEVEL_KEYS, "experiment"))
        raise InputError(
            f"Unknown key {key}. {f'Did you mean {qualified_keys[0]}?' if qualified_keys else hint}"
        )


def check_effects(cli_overrides: list[Override], grids: list[Grid], usages: list[KeyUsage]) -> None:
    usages_by_origin: dict[object, tuple[Override, list[KeyUsage]]] = {}
    for (_, axes), usage in zip(grids, usages, strict=True):
        for override in chain(*axes):
            origin = override.key if override in cli_overrides else id(override)
            usages_by_origin.setdefault(origin, (override, []))[1].append(usage)
    command_line_groups = {override.key.partition(".")[0] for override in cli_overrides}
    for override, origin_usages in usages_by_origin.values():
        if any(override.key in usage.used for usage in origin_usages):
            continue
        # A file's valid key may be unused because the command line selected another option.
        group, _, name = override.key.partition(".")
        if (
            override in cli_overrides
            or group not in command_line_groups
            or name not in PARAMETER_TABLES[group]
        ):
            raise _build_unused_key_error(override.key, origin_usages)


def _build_unused_key_error(key: str, usages: list[KeyUsage]) -> InputError:
    for usage in usages:
        if key in usage.reasons:
            return InputError(f"{key} would be ignored by {usage.reasons[key]}. Remove it.")
    group, _, name = key.partition(".")
    options = sorted({option for usage in usages for option in usage.options[group]})
    keys = {known for usage in usages for known in (*usage.used, *usage.reasons)}
    names = [known.partition(".")[2] for known in keys if known.startswith(f"{group}.")]
    if key == "data.path":
        hint = "Add data=file to read it."
    elif name in PARAMETER_TABLES[group]:
        hint = f"Remove it, or choose another {group}; `kexp list {options[0]}` shows the keys."
    else:
        hint = suggest_name(name, [known for known in names if not known.startswith("_")])
        hint = hint.replace("Did you mean ", f"Did you mean {group}.")
    return InputError(f"{group}={','.join(options)} has no key {key}. {hint}")
