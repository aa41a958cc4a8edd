"""Expands a study to its jobs. All jobs are resolved and validated before the first one runs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kexp import datasets
from kexp.config import cache_keys
from kexp.config.catalog import GROUPS, Settings
from kexp.config.job import Choice, Job, is_small_dataset, list_job_targets, load_data
from kexp.config.overrides import check_job_count
from kexp.config.settings import (
    ResolvedChoice,
    apply_overrides,
    canonicalize_value,
    resolve_group,
    resolve_model,
)
from kexp.config.study import Axis, Grid, Study
from kexp.config.usage import KeyUsage, check_effects, check_key
from kexp.core.constraints import integer_at_least
from kexp.core.errors import InputError
from kexp.core.tracebacks import format_user_traceback
from kexp.report import plots


@dataclass
class Plan:
    study: Study
    jobs: list[Job]
    plot: Choice
    # Without the overrides that have no effect after those of the command line.
    grids: list[Grid]
    files: dict[str, bytes | datasets.LargeFile]
    notes: list[str]
    has_small_data: bool

    @property
    def is_single_run(self) -> bool:
        return len(self.jobs) == 1 and self.study.report is None

    @property
    def swept_keys(self) -> list[str]:
        """The keys that have more than one value in the grids."""
        values: dict[str, set[str]] = {}
        for _, axes in self.grids:
            for override in itertools.chain(*axes):
                values.setdefault(override.key, set()).update(map(repr, override.values))
        return [key for key, distinct in values.items() if len(distinct) > 1 and key != "records"]


@dataclass(frozen=True)
class _DatasetInfo:
    """The properties of a dataset that planning needs. Each data config is loaded once."""

    task: str
    is_ordered: bool
    content_digest: str
    is_small: bool


def make_plans(studies: Sequence[Study]) -> list[Plan]:
    """Return a plan per study. A shared override must have an effect in at least one study.

    Report and record names are defined in a higher layer: see `execution.planning`.
    """
    grids = [study.merge_grids() for study in studies]
    all_grids = list(itertools.chain(*grids))
    for _, axes in all_grids:
        for override in itertools.chain(*axes):
            check_key(override.key)
    planners = [_Planner(study) for study in studies]
    for planner, study_grids in zip(planners, grids, strict=True):
        for grid in study_grids:
            planner.expand_grid(*grid)
    usages = [usage for planner in planners for usage in planner.usages]
    check_effects(studies[0].cli_overrides, all_grids, usages)
    return [planner.build_plan() for planner in planners]


class _Planner:
    """Resolves each distinct model and data config once, however many jobs share it."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.grids: list[Grid] = []
        self.usages: list[KeyUsage] = []
        self.jobs: dict[str, Job] = {}
        self.plot: Choice | None = None
        self.files: dict[str, bytes | datasets.LargeFile] = {}
        self.notes: dict[str, None] = {}
        self._dataset_info: dict[str, _DatasetInfo] = {}
        self._file_digests: dict[str, str] = {}

    def expand_grid(self, grid: str | None, axes: list[Axis]) -> None:
        self.usages.append(usage := KeyUsage())
        self._resolved: dict[str, ResolvedChoice] = {}
        rows = [list(zip(*(override.values for override in axis), strict=True)) for axis in axes]
        keys = [override.key for axis in axes for override in axis]
        for combination in itertools.product(*rows):
            point = dict(zip(keys, itertools.chain(*combination), strict=True))
            self.jobs |= {job.id: job for job in self._build_jobs(grid, point)}
            check_job_count(len(self.jobs), "This grid, with its folds,")
        effective = (tuple(item for item in axis if item.key in usage.used) for axis in axes)
        self.grids.append((grid, [axis for axis in effective if axis]))

    def build_plan(self) -> Plan:
        assert self.plot is not None
        jobs, notes = list(self.jobs.values()), list(self.notes)
        is_small = all(info.is_small for info in self._dataset_info.values())
        plan = Plan(self.study, jobs, self.plot, self.grids, self.files, notes, is_small)
        if plan.is_single_run:
            plots.select_plot_kind(plan.plot.settings, self.last_dataset)
        return plan

    def _build_jobs(self, grid: str | None, point: Settings) -> Iterator[Job]:
        names = {group: str(point[group]) for group in GROUPS}
        files = {
            group: self.study.catalog.load_option(group, name) for group, name in names.items()
        }
        overrides: dict[str, Settings] = {group: {} for group in GROUPS}
        for key, value in point.items():
            group, dot, name = key.partition(".")
            if dot:
                overrides[group][name] = value
        if "${" in repr([files, overrides]):
            files = _interpolate_settings(files, overrides, point["seed"])
            overrides = {
                group: {key: files[group].get(key, value) for key, value in given.items()}
                for group, given in overrides.items()
            }
        seed, records = _validate_seed(point["seed"]), point.get("records", [])
        records = tuple(map(str, records if isinstance(records, list) else [records]))

        def resolve_choice(group: str, *context: Any) -> Choice:
            arguments = (names[group], files[group], overrides[group], *context)
            return self._resolve_choice(group, arguments)

        plot, metrics, data = (
            resolve_choice("plot"),
            resolve_choice("metrics"),
            resolve_choice("data"),
        )
        if self.plot not in (None, plot):
            raise InputError(
                "A run has one plot setting. To redraw its figures with another, use "
                "`kexp report DIRECTORY plot.format=pdf`."
            )
        self.plot = plot
        folds = data.settings.get("folds")
        check_job_count(folds or 1, "data.folds")
        info = self._inspect_dataset(data, seed, 0 if folds else None)
        model = resolve_choice("model", info.task, info.is_ordered)
        targets = list_job_targets(model, data, metrics)
        code_identity = [
            cache_keys.compute_source_digest(targets),
            cache_keys.get_dependency_versions(targets),
        ]
        config = [grid, vars(model), vars(data), vars(metrics), seed, records]
        for fold in range(folds) if folds else [None]:
            job_id = cache_keys.compute_digest([config, fold, info.content_digest, code_identity])
            yield Job(job_id, grid, model, data, metrics, seed, fold, records)

    def _resolve_choice(self, group: str, arguments: tuple[Any, ...]) -> Choice:
        key = repr([group, arguments])
        if key not in self._resolved:
            resolved = (
                resolve_model(*arguments) if group == "model" else resolve_group(group, *arguments)
            )
            self._resolved[key] = resolved
            self.usages[-1].add_option(group, resolved)
        return self._resolved[key].choice

    def _inspect_dataset(self, data: Choice, seed: int, fold: int | None) -> _DatasetInfo:
        key = repr(data)
        if key not in self._dataset_info:
            paths = datasets.get_file_paths(data.settings)
            for path in paths:
                if path not in self.files:
                    self.files[path] = datasets.load_file(path)
                    self._file_digests[path] = cache_keys.compute_content_digest([self.files[path]])
            self.last_dataset = dataset = _load_planned_data(data, seed, fold, self.files)
            self.notes |= dict.fromkeys(dataset.notes)
            content_digest = cache_keys.compute_digest([self._file_digests[path] for path in paths])
            self._dataset_info[key] = _DatasetInfo(
                dataset.task, dataset.is_ordered, content_digest, is_small_dataset(dataset)
            )
        return self._dataset_info[key]


def _load_planned_data(
    data: Choice, seed: int, fold: int | None, files: dict[str, bytes | datasets.LargeFile]
) -> datasets.Dataset:
    try:
        return load_data(data, seed, fold, files)
    except (Exception, SystemExit) as error:
        if user_traceback := format_user_traceback(error):
            raise InputError(f"data={data.name} failed.{user_traceback}") from None
        raise


def _validate_seed(value: Any) -> int:
    if not integer_at_least(0).accepts(value):
        raise InputError(f"seed must be {integer_at_least(0).description}; got {value!r}.")
    return int(value)


def _interpolate_settings(
    files: dict[str, Settings], overrides: dict[str, Settings], seed: Any
) -> dict[str, Settings]:
    """Apply the overrides to each group's file, and resolve every ${...} interpolation."""
    config = {group: apply_overrides(files[group], overrides[group]) for group in GROUPS}
    if isinstance(source_name := config["data"].get("source"), str):
        config["data"] = datasets.get_defaults(source_name) | config["data"]
    try:
        root_config = OmegaConf.create({**config, "seed": canonicalize_value(seed)})
        return cast(dict[str, Settings], OmegaConf.to_container(root_config, resolve=True))
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot resolve {error.full_key}: {cause}.") from None
