"""A validated job, and the dataset that it refers to."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kexp import datasets
from kexp.config.catalog import Settings
from kexp.config.estimators import TARGET, is_builtin_target, is_tuned, list_targets
from kexp.core.parallel import MAX_SERIAL_FIT_ROWS
from kexp.datasets.dataset import TickSplit
from kexp.datasets.hold_out import MAX_DRAWN_ROWS

type Row = dict[str, Any]
type FileContents = Mapping[str, bytes | datasets.LargeFile]  # by path

# Spawn keys of the independent random streams that a job derives from its seed.
DATA_STREAM, MODEL_STREAM = 0, 1
MAX_SMALL_DATASET_VALUES = 10**5


@dataclass(frozen=True)
class Choice:
    """An option of a config group, with every setting that has an effect."""

    name: str
    settings: Settings


@dataclass(frozen=True)
class Job:
    id: str
    grid: str | None
    model: Choice
    data: Choice
    metrics: Choice
    seed: int
    fold: int | None
    records: tuple[str, ...]

    @property
    def has_builtin_model(self) -> bool:
        """Whether the model is one of kexp's public estimators, unwrapped, and so can be saved."""
        settings = self.model.settings
        return is_builtin_target(settings[TARGET]) and not is_tuned(settings)

    @property
    def targets(self) -> tuple[str, ...]:
        return list_job_targets(self.model, self.data, self.metrics)

    @property
    def data_label(self) -> str:
        path = self.data.settings.get("path")
        return Path(path).name if path and self.data.name == "file" else self.data.name

    def build_columns(self) -> Row:
        """Return the job's settings, keyed by their column names in results.csv."""
        row = {
            "grid": self.grid,
            "model": self.model.name,
            "data": self.data.name,
            "seed": self.seed,
            "fold": self.fold,
        }
        row = {name: value for name, value in row.items() if value is not None}
        for group in ("model", "data", "metrics"):
            for key, value in getattr(self, group).settings.items():
                if (group, key) == ("data", "source") and "." in value:
                    row[f"{group}.{TARGET}"] = value
                elif key != "source" and not (key == TARGET and self.has_builtin_model):
                    row[f"{group}.{key}"] = encode_cell(value)
        return row


def list_job_targets(model: Choice, data: Choice, metrics: Choice) -> tuple[str, ...]:
    """Return the dotted name of each class and function that a job imports."""
    names = [data.settings["source"], *metrics.settings["extra"]]
    return (*list_targets(model.settings), *(name for name in names if "." in name))


def encode_cell(value: Any) -> Any:
    """Return a scalar for a table cell. Lists, arrays and mappings become JSON."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def get_data_settings(data: Choice) -> Settings:
    return datasets.get_defaults(data.settings["source"]) | data.settings


def load_data(
    data: Choice,
    seed: int,
    fold: int | None,
    files: FileContents,
    max_drawn_rows: int = MAX_DRAWN_ROWS,
    *,
    tick_split: TickSplit | None = None,
) -> datasets.Dataset:
    stream = np.random.SeedSequence(seed, spawn_key=[DATA_STREAM])
    return datasets.load_dataset(
        get_data_settings(data), stream, fold, files, max_drawn_rows, tick_split=tick_split
    )


def is_small_dataset(dataset: datasets.Dataset) -> bool:
    """Return whether the overhead of BLAS threads would exceed their speedup."""
    return (
        dataset.row_counts[0] <= MAX_SERIAL_FIT_ROWS
        and dataset.X_train.size + dataset.X_test.size <= MAX_SMALL_DATASET_VALUES
    )
