"""Builds a run directory's tables and figures from its stored rows, without fitting."""

import shutil
from collections.abc import Sequence

import pandas as pd

from kexp.config.job import Row
from kexp.evaluation.learning_curves import Curve, reduce_curve
from kexp.execution.artifacts import CURVE_FIELDS
from kexp.execution.job import unpack_arrays
from kexp.execution.schema import Contents
from kexp.execution.store import Store
from kexp.report import tables
lazy from kexp.config.protocol import get_default_settings, load_protocol
lazy from kexp.report.sweep import write_report
lazy from kexp.reproductions.reports import validate_report_name, write_reproduction

_LEADING_COLUMNS = ("job", "status", "error", "grid", "model", "data", "seed", "fold")
_COLUMN_PREFIXES = ("model.", "data.", "metrics.", "", "chosen.", "warning")


def write_results(store: Store, rows: Sequence[Row]) -> None:
    columns = dict.fromkeys(name for row in rows for name in row)
    # With dtype=object, integers stay integers in a column that has missing values.
    frame = pd.DataFrame(rows, columns=sorted(columns, key=_get_column_rank), dtype=object)
    store.register_files(["results.csv"])
    tables.write_csv(frame, store.directory / "results.csv")


def _get_column_rank(name: str) -> int:
    if name in _LEADING_COLUMNS:
        return _LEADING_COLUMNS.index(name)
    prefix = max((prefix for prefix in _COLUMN_PREFIXES if name.startswith(prefix)), key=len)
    return len(_LEADING_COLUMNS) + _COLUMN_PREFIXES.index(prefix)


def write_config(store: Store, contents: Contents) -> None:
    with store.stage_files() as directory:
        (directory / "config.yaml").write_text(contents.config_text, encoding="utf-8")


def _read_learning_curves(store: Store, results: pd.DataFrame) -> dict[int, Curve]:
    """Return the curves of the filters' jobs, by row index."""
    curves: dict[int, Curve] = {}
    for index, job_id in enumerate(results["job"]):
        arrays = unpack_arrays(store.read_records(job_id))
        if "prior_mse" in arrays:
            curves[index] = arrays
        elif "curve.errors" in arrays:  # stored by a single run
            curves[index] = reduce_curve(*(arrays[f"curve.{name}"] for name in CURVE_FIELDS))
    return curves


def write_report_files(store: Store, contents: Contents) -> None:
    results = tables.read_results(store.directory / "results.csv")
    with store.stage_files() as directory:
        # A single run's report embeds its existing figures.
        for name in store.list_files() if contents.single_run else []:
            if name.endswith(".png") and (store.directory / name).exists():
                shutil.copy(store.directory / name, directory)
        if contents.report is None:
            curves = {} if contents.single_run else _read_learning_curves(store, results)
            write_report(directory, results, contents.plot, contents.title, curves)
            return
        validate_report_name(contents.report)
        write_reproduction(
            contents.report,
            directory,
            results,
            lambda job_id: unpack_arrays(store.read_records(job_id)),
            contents.plot,
            load_protocol(contents.report),
            get_default_settings,
        )
