"""A study: the grids that config.yaml, an experiment file and the command line specify."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kexp.config.catalog import GROUPS, Catalog, Settings, read_yaml
from kexp.config.overrides import Override, check_job_count, parse_override
from kexp.core.errors import InputError, suggest_name
from kexp.core.paths import expand_user

FORMAT = 1
TOP_LEVEL_KEYS = (*GROUPS, "seed", "records")
_FILE_KEYS = (
    *TOP_LEVEL_KEYS,
    *("defaults", "overrides", "grids", "description", "serial", "report", "format", "versions"),
)

# Overrides whose values are zipped. An unpaired axis has one override.
type Axis = tuple[Override, ...]
type Grid = tuple[str | None, list[Axis]]


@dataclass
class Study:
    catalog: Catalog
    name: str | None = None
    description: str = ""
    serial: bool = False
    report: str | None = None
    shared: list[Axis] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=lambda: [(None, [])])
    cli_overrides: list[Override] = field(default_factory=list)

    def merge_grids(self) -> list[Grid]:
        """Merge in increasing precedence: shared overrides, the grid, the command line."""
        cli_overrides = [(override,) for override in self.cli_overrides]
        return [
            (name, _drop_superseded([*self.shared, *axes, *cli_overrides]))
            for name, axes in self.grids
        ]


def read_study(texts: Sequence[str], config_dir: Path | None, multirun: bool) -> Study:
    catalog = Catalog(config_dir)
    cli_overrides = [override for text in texts for override in parse_override(text, catalog)]
    study = Study(
        catalog,
        cli_overrides=[override for override in cli_overrides if override.key != "experiment"],
    )
    for override in cli_overrides:
        if len(override.values) > 1 and override.key == "experiment":
            raise InputError(f"{override.text}: a command runs one experiment. Name one.")
        if len(override.values) > 1 and not multirun:
            raise InputError(
                f"{override.text} has several values. Add -m to run a job for each, "
                f"or write {override.key}=[a,b] if you meant one list."
            )
    files = [directory / "config.yaml" for directory in reversed(catalog.directories)]
    files = [file for file in files if file.exists()]
    experiments = [
        str(override.values[0]) for override in cli_overrides if override.key == "experiment"
    ]
    if experiments:
        is_path = experiments[-1].endswith((".yaml", ".yml"))
        files.append(
            expand_user(experiments[-1])
            if is_path
            else catalog.get_path("experiment", experiments[-1])
        )
        study.name = files[-1].stem
    for file in files:
        content = read_yaml(file)
        try:
            _merge_file(study, content)
        except InputError as error:
            raise InputError(f"In {file}: {error}") from None
    sizes = (math.prod(len(axis[0].values) for axis in axes) for _, axes in study.merge_grids())
    check_job_count(sum(sizes), "This grid")
    return study


def _merge_file(study: Study, content: Settings) -> None:
    for key in content:
        if key not in _FILE_KEYS:
            raise InputError(f"unknown key {key!r}. {suggest_name(str(key), _FILE_KEYS)}")
    if content.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"format {content['format']} is unsupported, expected {FORMAT}. Upgrade kexp."
        )
    study.description = str(content.get("description", study.description))
    study.report = str(content["report"]) if content.get("report") else study.report
    study.serial = content.get("serial", study.serial)
    if not isinstance(study.serial, bool):
        raise InputError(f"serial must be true or false; got {study.serial!r}.")
    study.shared += [(override,) for override in _parse_sections(content, study.catalog)]
    study.shared += _parse_axes(content.get("overrides", []), study.catalog)
    grids = content.get("grids")
    if isinstance(grids, dict) and grids:
        study.grids = [
            (str(name), _parse_axes(grid, study.catalog)) for name, grid in grids.items()
        ]
    elif isinstance(grids, list) and grids:
        study.grids = [(None, _parse_axes(grid, study.catalog)) for grid in grids]
    elif "grids" in content:
        raise InputError("grids must be a list of grids, or a mapping from names to grids.")


def _parse_sections(content: Settings, catalog: Catalog) -> Iterator[Override]:
    """Parse the Hydra-style part of a file: the defaults list, the groups and the seed."""
    defaults = content.get("defaults", [])
    for entry in defaults if isinstance(defaults, list) else [defaults]:
        if isinstance(entry, dict):
            for group, name in entry.items():
                if name is not None:
                    yield from parse_override(
                        f"{str(group).split()[-1].lstrip('/')}={name}", catalog
                    )
        elif entry != "_self_":
            raise InputError(f"write entries of `defaults` as `- model: NAME`; got {entry!r}.")
    for key in TOP_LEVEL_KEYS:
        if key not in content:
            continue
        section = content[key]
        options = section if isinstance(section, list) and section else [section]
        if key in GROUPS and all(isinstance(item, dict) and "name" in item for item in options):
            names = [str(option.pop("name")) for option in options]
            for name, option in zip(names, options, strict=True):
                catalog.define_option(key, name, option)
            yield Override.from_values(key, names)
        elif key in GROUPS and isinstance(section, dict):
            yield from (
                Override.from_values(f"{key}.{name}", [value]) for name, value in section.items()
            )
        else:
            yield Override.from_values(key, [section])


def _parse_axes(lines: Any, catalog: Catalog) -> list[Axis]:
    axes: list[Axis] = []
    for line in lines if isinstance(lines, list) else [lines]:
        if isinstance(line, dict) and list(line) == ["paired"]:
            paired = tuple(item for axis in _parse_axes(line["paired"], catalog) for item in axis)
            if len({len(override.values) for override in paired}) != 1:
                counts = ", ".join(f"{item.key} has {len(item.values)}" for item in paired)
                raise InputError(f"paired keys need equally many values, but {counts}.")
            axes.append(paired)
        else:
            axes += [
                (item,)
                for token in _split_overrides(line)
                for item in parse_override(token, catalog)
            ]
    return axes


def _split_overrides(line: Any) -> list[str]:
    try:
        tokens = shlex.split(line) if isinstance(line, str) else [""]
    except ValueError:
        raise InputError(f"a quote is not closed in {line}") from None
    if not all("=" in token or token.startswith("~") for token in tokens):
        raise InputError(
            f"{line!r} is not a line of overrides, such as `- model=krr,rff seed=range(5)`. Quote "
            "an override that contains spaces, and start each line of a list with a dash."
        )
    return tokens


def _drop_superseded(axes: list[Axis]) -> list[Axis]:
    last = {override.key: override for axis in axes for override in axis}
    retained = (tuple(item for item in axis if last[item.key] is item) for axis in axes)
    return [axis for axis in retained if axis]
