"""Reads run directories of any format, without changing them, and writes their comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kexp.config.job import encode_cell
from kexp.config.protocol import get_default_settings
from kexp.core.errors import InputError
from kexp.evaluation.comparison.cells import Comparison, compare_jobs
from kexp.evaluation.comparison.labels import RUN_KEY
from kexp.evaluation.comparison.ranks import Ranking, rank_methods
from kexp.evaluation.settings import get_group_indices
from kexp.execution.reproduce import list_run_directories
from kexp.report.comparison import CSV_COLUMNS, write_comparison
from kexp.report.tables import read_results

_REQUIRED_COLUMNS = ("job", "status", "model", "data", "seed")
_OUTPUT_FILES = (
    *("comparison.csv", "comparison.md", "comparison.tex"),
    *("rank_tests.csv", "ranks.png", "ranks.pdf", "ranks.svg"),
)


@dataclass(frozen=True)
class ComparisonResult:
    comparison: Comparison
    ranking: Ranking | None
    paths: list[Path]


def compare_runs(
    directories: Sequence[Path],
    output_directory: Path,
    metric: str | None,
    maximize: bool,
    figure_format: str,
) -> ComparisonResult:
    if maximize and metric is None:
        raise InputError("--maximize applies to the metric that --metric names. Give both.")
    runs = [run for directory in directories for run in list_run_directories(directory)]
    jobs = pd.concat([_read_jobs(run) for run in runs], ignore_index=True)
    comparison = compare_jobs(_resolve_splits(_fill_data_defaults(jobs)), metric, maximize)
    ranking = rank_methods(comparison)
    try:
        _check_output_directory(output_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        paths = write_comparison(output_directory, comparison, ranking, figure_format)
        for name in set(_OUTPUT_FILES) - {path.name for path in paths}:
            (output_directory / name).unlink(missing_ok=True)  # of an earlier comparison
    except OSError as error:
        raise InputError(
            f"Cannot write to {output_directory}: {error.strerror}. Choose another --out."
        ) from None
    return ComparisonResult(comparison, ranking, paths)


def _read_jobs(directory: Path) -> pd.DataFrame:
    path = directory / "results.csv"
    if not path.is_file():
        raise InputError(f"{directory} has no results.csv. Give directories that `kexp run` wrote.")
    hint = f"`kexp report {directory}` writes it again."
    try:
        jobs = read_results(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}. {hint}") from None
    for name in _REQUIRED_COLUMNS:
        if name not in jobs or jobs[name].isna().any():
            raise InputError(f"{path} lacks values in the column {name!r}. {hint}")
    return jobs.astype({k: object for k in jobs if k.startswith(("model.", "data."))}).assign(
        **{RUN_KEY: str(directory)}
    )


def _fill_data_defaults(jobs: pd.DataFrame) -> pd.DataFrame:
    """A run of an earlier version lacks the newer data keys, but has the same data."""
    has_path = jobs.reindex(columns=["data.path"])["data.path"].notna()
    options = jobs["data"].mask(has_path, "file")
    for option in options.unique():
        for key, value in get_default_settings("data", option).items():
            if key in jobs and value is not None:
                jobs.loc[(options == option) & jobs[key].isna(), key] = encode_cell(value)
    return jobs


def _resolve_splits(jobs: pd.DataFrame) -> pd.DataFrame:
    """Replace data.split=auto by the split that ran. Format 1 ordered only the rows of a series."""
    table = jobs.reindex(columns=["data.split", "chosen.split", "data.lags"]).astype(object)
    # A failed job records no choice, so it takes that of the run's other jobs on its data.
    data_groups = get_group_indices(jobs, [RUN_KEY, *(k for k in jobs if k.startswith("data"))])
    chosen = table["chosen.split"].groupby(data_groups).transform("first")
    chosen = chosen.fillna(table["data.lags"].notna().map({True: "ordered", False: "random"}))
    is_auto = table["data.split"] == "auto"
    return jobs.assign(**{"data.split": table["data.split"].mask(is_auto, chosen)})


def _check_output_directory(directory: Path) -> None:
    existing = [name for name in _OUTPUT_FILES if (directory / name).exists()]
    table = directory / "comparison.csv"
    header = ",".join(CSV_COLUMNS).encode()
    if existing and not (table.is_file() and table.read_bytes().startswith(header)):
        raise InputError(
            f"{directory} contains a {existing[0]} that `kexp compare` did not write. "
            "Choose another --out."
        )
