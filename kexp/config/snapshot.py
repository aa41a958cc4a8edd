"""A run's config.yaml: an experiment file that reproduces the same jobs."""

import shlex
from typing import Any

import yaml

from kexp.config import cache_keys
from kexp.config.catalog import GROUPS, Settings
from kexp.config.estimators import CLASSIFIER, TARGET
from kexp.config.job import Choice
from kexp.config.overrides import PATH_KEYS, Override
from kexp.config.plan import Plan
from kexp.config.study import FORMAT, Axis
from kexp.core.paths import expand_user


def format_config(plan: Plan) -> str:
    study, first_job = plan.study, plan.jobs[0]
    config: Settings = {"format": FORMAT}
    config |= {
        key: value for key in ("description", "report", "serial") if (value := getattr(study, key))
    }
    for group in GROUPS:
        choices = [plan.plot] if group == "plot" else [getattr(job, group) for job in plan.jobs]
        options = [
            _build_option(
                study.catalog.load_option(group, name), [c for c in choices if c.name == name]
            )
            for name in dict.fromkeys(choice.name for choice in choices)
        ]
        config[group] = options[0] if len(options) == 1 else options
    config["seed"] = first_job.seed
    if len(plan.jobs) > 1 or first_job.grid or first_job.records:
        grids = [(name, [_format_axis(axis) for axis in axes]) for name, axes in plan.grids]
        config["grids"] = dict(grids) if first_job.grid else [lines for _, lines in grids]
    config["versions"] = cache_keys.get_library_versions()
    header = "# To run this again: kexp run experiment=DIRECTORY/config.yaml\n"
    return header + yaml.dump(
        config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=999
    )


def _build_option(file: Settings, choices: list[Choice]) -> Settings:
    """Return the settings that all jobs of this option share. The grids specify the others."""
    shared = {
        key: value
        for key, value in choices[0].settings.items()
        if all(key in choice.settings and choice.settings[key] == value for choice in choices)
    }
    varying = {key for choice in choices for key in choice.settings} - set(shared)
    varying |= {CLASSIFIER} if TARGET in varying else set()
    from_file = {key: value for key, value in file.items() if key in varying}
    return {"name": choices[0].name, **shared, **from_file}


def _format_axis(axis: Axis) -> Any:
    tokens = [_format_override(override) for override in axis]
    return tokens[0] if len(tokens) == 1 else {"paired": tokens}


def _format_override(override: Override) -> str:
    if override.key in PATH_KEYS and not override.text.startswith("~"):
        override = Override.from_values(override.key, map(_make_absolute, override.values))
    elif override.key in GROUPS:
        override = Override.from_values(override.key, override.values)
    return shlex.quote(override.text) if set(override.text) & set(" \t\n'\"\\") else override.text


def _make_absolute(path: Any) -> Any:
    if not isinstance(path, str) or "${" in path:
        return path
    return str(expand_user(path).absolute())


class _Dumper(yaml.SafeDumper):
    """Writes no YAML aliases, and quotes strings like 1e3 that OmegaConf parses as numbers."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "'" if text.lstrip("+-")[:1].isdigit() else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
