"""The summary of a run in the terminal."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from kexp.cli.terminal import (
    Verbosity,
    format_count,
    format_table,
    format_value,
    get_verbosity,
    print_message,
    truncate_lines,
)
from kexp.config.job import Row
from kexp.config.plan import Plan
from kexp.evaluation.metrics import METRIC_NAMES
from kexp.evaluation.user_metrics import list_user_columns
from kexp.execution.run import RunResult
from kexp.report.tables import read_results

MAX_TABLE_ROWS = 20
MAX_MESSAGES = 5
CLAIMS_FILE = "claims.csv"


def print_jobs(plan: Plan, directory: Path) -> None:
    rows = [{"job": job.id, **job.build_columns()} for job in plan.jobs]
    overridden_keys = [override.key for _, axes in plan.grids for axis in axes for override in axis]
    names = dict.fromkeys(["job", "grid", "model", "data", *overridden_keys, "fold"])
    columns = [name for name in names if any(name in row for row in rows)]
    cells = [[str(row.get(name, "")) for name in columns] for row in rows]
    print_message("\n".join(format_table([columns, *cells])))
    print_message(
        f"{format_count(len(rows), 'job')} for {directory}. This was a dry run: nothing was fitted."
    )


def print_sweep_start(directory: Path, job_count: int, pending_count: int) -> None:
    finished = f"{job_count - pending_count:,} already done, " if pending_count < job_count else ""
    print_message(
        f"{format_count(job_count, 'job')} in {directory}: {finished}{pending_count:,} to run"
    )


def _format_cell(name: str, value: Any) -> str:
    if name.startswith("chosen.") and isinstance(value, str) and value.startswith("["):
        value = json.loads(value)
    if isinstance(value, list):
        return f"[{', '.join(_format_cell('', item) for item in value)}]"
    return format_value(value)


def print_row(row: Row) -> None:
    names = ["model", "data", "n_train", "solver"]
    names += [name for name in row if name.startswith("chosen.")]
    names += [name for name in row if name.partition(".")[0] in METRIC_NAMES]
    names += [name for name in list_user_columns([row["metrics.extra"]]) if name in row]
    names += ["fit_seconds", "predict_seconds"]
    print_message(
        "\n".join(
            [
                "",
                *format_table(
                    [
                        (name, _format_cell(name, row[name]))
                        for name in names
                        if row[name] is not None
                    ]
                ),
                "",
            ]
        )
    )


def print_sweep_means(rows: Sequence[Row], swept_keys: Sequence[str]) -> None:
    """Print the metrics' means over seeds and folds."""
    finished = [row for row in rows if row["status"] == "ok"]
    keys = [key for key in dict.fromkeys(["grid", "model", *swept_keys]) if key != "seed"]
    metric_names = ["rmse", "rmse_last_value", "rmse_truth", "accuracy"]
    metric_names += [*list_user_columns(row["metrics.extra"] for row in finished), "fit_seconds"]
    keys = [key for key in keys if any(key in row for row in finished)]
    metric_names = [name for name in metric_names if any(name in row for row in finished)]
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in finished:
        groups.setdefault(tuple(row.get(key) for key in keys), []).append(row)
    lines = [
        [*values, len(group), *(_compute_mean(group, name) for name in metric_names)]
        for values, group in groups.items()
    ]
    if lines:
        table = format_table([[*keys, "jobs", *metric_names], *lines])
        print_message(f"\n{truncate_lines(table, MAX_TABLE_ROWS + 1)}\n")


def _compute_mean(rows: Sequence[Row], name: str) -> float | None:
    values = [row[name] for row in rows if name in row]
    return fmean(values) if values else None


def print_failures(rows: Sequence[Row]) -> None:
    counts = Counter((row["status"], row["model"], row["error"]) for row in rows if row["error"])
    counts += Counter(("warned", row["model"], row["warning"]) for row in rows if "warning" in row)
    lines = [
        f"{format_count(count, 'job')} of {model} {status}: {message}"
        for (status, model, message), count in counts.items()
    ]
    if lines:
        print_message(truncate_lines(lines, MAX_MESSAGES), Verbosity.QUIET)


def print_finished_job(row: Row) -> None:
    if get_verbosity() is Verbosity.VERBOSE:
        names = ["model", "data", "seed", "fold", "rmse", "accuracy", "fit_seconds"]
        names += [name for name in row if name.startswith("chosen.")]
        values = " ".join(f"{name}={format_value(row[name])}" for name in names if name in row)
        print_message(f"{row['job']} {row['status']} {values}")


def print_claims(result: RunResult) -> None:
    if CLAIMS_FILE in result.file_names:
        for claim in read_results(result.directory / CLAIMS_FILE).to_dict("records"):
            overrides = claim.get("overrides")
            suffix = f" [{overrides}]" if isinstance(overrides, str) else ""
            print_message(f"  {claim['verdict']:<7} {claim['claim']}{suffix}")


def print_file_names(result: RunResult) -> None:
    print_message(f"Results are in {result.directory}\n  {'  '.join(sorted(result.file_names))}")


def print_index_path(path: Path | None) -> None:
    if path is not None:
        print_message(f"\nEvery figure and its claims: {path}")
