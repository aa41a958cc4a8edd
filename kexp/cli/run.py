"""`kexp run` and `kexp reproduce`: call execution, and print the results."""

from collections.abc import Sequence
from pathlib import Path

from kexp.cli import run_summary
from kexp.cli.terminal import print_message, track_fit, track_sweep, truncate_lines
from kexp.config.job import Row
from kexp.config.plan import Plan
from kexp.config.snapshot import format_config
from kexp.config.study import Study
from kexp.core.errors import InputError
from kexp.execution.artifacts import MODEL_FILE
from kexp.execution.callbacks import Callbacks
from kexp.execution.planning import make_validated_plans
from kexp.execution.reproduce import plan_reproductions, write_reproduction_index
from kexp.execution.run import RunOptions, get_default_directory, run_plan

MAX_NOTES = 12
_CALLBACKS = Callbacks(
    print_message,
    run_summary.print_sweep_start,
    track_sweep,
    track_fit,
    run_summary.print_finished_job,
)


def run_study(
    study: Study, output_directory: Path | None, options: RunOptions, dry_run: bool
) -> list[Row]:
    (plan,) = make_validated_plans([study])
    return _run_and_print(plan, output_directory or get_default_directory(plan), options, dry_run)


def print_config(study: Study) -> None:
    (plan,) = make_validated_plans([study])
    print(format_config(plan), end="")


def run_reproductions(
    name: str,
    overrides: Sequence[str],
    config_dir: Path | None,
    output_directory: Path,
    options: RunOptions,
    dry_run: bool,
) -> list[Row]:
    rows = []
    for experiment, plan in plan_reproductions(name, overrides, config_dir).items():
        print_message(f"\n{experiment}: {plan.study.description}")
        rows += _run_and_print(plan, output_directory / experiment, options, dry_run)
    if not dry_run:
        run_summary.print_index_path(write_reproduction_index(output_directory))
    return rows


def _run_and_print(plan: Plan, directory: Path, options: RunOptions, dry_run: bool) -> list[Row]:
    if plan.notes:
        print_message(truncate_lines(plan.notes, MAX_NOTES))
    if dry_run:
        run_summary.print_jobs(plan, directory)
        return []
    result = run_plan(plan, directory, options, _CALLBACKS)
    if plan.is_single_run and result.rows[0]["status"] == "ok":
        run_summary.print_row(result.rows[0])
        if result.artifact_error is not None:
            raise InputError(f"Some files in {directory} were not written: {result.artifact_error}")
        if MODEL_FILE not in result.file_names:
            print_message(
                "No model was saved: kexp saves no external estimator, no _search_ result, and no "
                "kernel that is a function or lacks @kexp.register_kernel."
            )
    elif not plan.is_single_run and plan.study.report is None:
        run_summary.print_sweep_means(result.rows, plan.swept_keys)
    run_summary.print_failures(result.rows)
    run_summary.print_claims(result)
    run_summary.print_file_names(result)
    return result.rows
