"""Rebuilds a run directory's tables and figures from its stored results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kexp.config.catalog import Settings
from kexp.config.job import Row
from kexp.config.overrides import parse_group
from kexp.core.errors import InputError, suggest_name
from kexp.execution import outputs
from kexp.execution.artifacts import write_artifacts
from kexp.execution.callbacks import MessageCallback
from kexp.execution.restore import RestoreError, restore_fit
from kexp.execution.run import RunResult
from kexp.execution.schema import SingleRun
from kexp.execution.store import Store, open_store
from kexp.report import plots


def rebuild_run(
    directory: Path, overrides: Sequence[str], on_message: MessageCallback
) -> RunResult:
    with open_store(directory, on_message=on_message) as store:
        contents = store.read_contents()
        if contents is None or not (rows := store.read_rows(contents.job_ids)):
            raise InputError(f"No job has finished in {directory}. Run its command again.")
        contents = replace(contents, plot=_override_plot_settings(contents.plot, overrides))
        if len(rows) < (job_count := len(contents.job_ids)):
            on_message(f"Only {len(rows):,} of {job_count:,} jobs have run; these are reported.")
        outputs.write_config(store, contents)
        outputs.write_results(store, rows)
        if contents.single_run is not None and rows[0]["status"] == "ok":
            try:
                _rebuild_artifacts(store, contents.single_run, rows[0], contents.plot)
            except RestoreError as error:
                on_message(f"The predictions and figures stay as they are. {error}")
        outputs.write_report_files(store, contents)
        return RunResult(directory, rows, store.list_files())


def _override_plot_settings(settings: Settings, overrides: Sequence[str]) -> Settings:
    # An older run lacks the keys that were added since.
    settings, changes = plots.get_defaults() | settings, parse_group(overrides, "plot")
    for key in changes.keys() - settings.keys():
        raise InputError(f"Unknown key plot.{key}. {suggest_name(key, settings)}")
    plots.validate_plot_settings(settings | changes)
    return settings | changes


def _rebuild_artifacts(store: Store, single_run: SingleRun, row: Row, plot: Settings) -> None:
    """Draw a single run's figures from its saved model, and restore its missing CSV files."""
    fitted = restore_fit(store, single_run.job, row, single_run.data_digest)
    with store.stage_files() as directory:
        write_artifacts(single_run.job, fitted, directory, plot)
        for path in list(directory.glob("*.csv")):
            if (store.directory / path.name).exists():
                path.unlink()
