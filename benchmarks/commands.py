"""Whole commands, from the start of Python to the last file."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.batch import measure_peer_krr_fit
from benchmarks.measure import (
    Comparison,
    Measurement,
    compare_measurements,
    measure_best_time,
    read_peak_gb,
    run_in_subprocess,
)
from benchmarks.workloads import make_workload
from kexp import datasets
from kexp.datasets import tables
from kexp.datasets.readers import formats

PEER_DIRECTORY = Path(__file__).parent / "peers"
SMALL_FIT = ["model=krr", "data=xsinx", "model.sigma=1", "model.fit_intercept=false"]
RIDGES = "model.ridge=0.01,0.03,0.1,0.3,1"


def _measure_command(*arguments: str) -> Measurement:
    """The output is the sorted test RMSEs that the command wrote."""

    def run_command():
        with TemporaryDirectory() as directory:
            subprocess.run(
                [sys.executable, *arguments], cwd=directory, check=True, capture_output=True
            )
            files = Path(directory).rglob("results.csv")
            return np.sort(np.concatenate([_read_rmse(path) for path in files]))

    return replace(measure_best_time(run_command), peak_gb=read_peak_gb(resource.RUSAGE_CHILDREN))


def _read_rmse(path: Path) -> np.ndarray:
    return pd.read_csv(path, usecols=["rmse"])["rmse"].to_numpy()


def _measure_kexp_run(*overrides: str) -> Measurement:
    return run_in_subprocess(_measure_command, "-m", "kexp", "run", *overrides)


def benchmark_sweep() -> Iterator[Comparison]:
    grid = ["-m", RIDGES, "seed=range(100)"]
    peer = run_in_subprocess(_measure_command, str(PEER_DIRECTORY / "hydra_sweep.py"), *grid)
    yield compare_measurements(
        "sweep of 500 small jobs", _measure_kexp_run(*SMALL_FIT, *grid), peer, 30
    )


def benchmark_small_run() -> Iterator[Comparison]:
    kexp_result, peer = (
        _measure_kexp_run(*SMALL_FIT, "model.ridge=0.1"),
        run_in_subprocess(_measure_command, str(PEER_DIRECTORY / "plain_script.py")),
    )
    yield compare_measurements("one small run, with its figure", kexp_result, peer, 1)


def benchmark_tuned_million() -> Iterator[Comparison]:
    kexp_result, max_seconds = (
        _measure_kexp_run("model=krr", "data=sinxcosy", "data.n_train=1000000"),
        measure_peer_krr_fit(2).seconds / 2,
    )
    description, goal = "kexp run, tuned krr, 10⁶ × 2", f"under {max_seconds:.2g} s"
    yield Comparison(
        description,
        kexp_result,
        None,
        goal,
        kexp_result.seconds < max_seconds,
        float(kexp_result.output[0]),
        1e-3,
    )


def _measure_loading(path: str, stage: str) -> Measurement:
    """The `load` stage parses numbers and categories. `prepare` also splits and scales them."""
    if stage == "pandas":
        return measure_best_time(lambda: pd.read_csv(path), lambda table: np.sort(table["y"]))
    settings = datasets.resolve_settings({"source": "file", "path": path})

    def clear_caches():
        for cached_function in (tables._read_cached_dataset, formats.read_table):
            cached_function.cache_clear()

    def load_targets():
        if stage == "load":
            return [tables.read_raw_dataset(settings, {}).rows.y]
        dataset = datasets.load_dataset(settings, 0)
        return [dataset.y_train, dataset.y_test]

    return measure_best_time(
        load_targets, lambda targets: np.sort(np.concatenate(targets)), clear_caches
    )


def benchmark_csv_file() -> Iterator[Comparison]:
    workload = make_workload(10**6, 8)
    numbers = pd.DataFrame(workload.X, columns=list("abcdefgh")).assign(y=workload.y).round(6)
    categories = np.random.default_rng(0).choice(
        ["north", "south", "east", "west"], (2, len(workload.X))
    )
    with TemporaryDirectory() as directory:
        path = f"{directory}/table.csv"
        for kind, table in (
            ("numbers", numbers),
            ("with text", numbers.assign(a=categories[0], b=categories[1])),
        ):
            table.to_csv(path, index=False)
            load, prepare, peer = (
                run_in_subprocess(_measure_loading, path, s) for s in ("load", "prepare", "pandas")
            )
            yield compare_measurements(f"load a CSV, 10⁶ × 9, {kind}", load, peer, 1)
            prepared = compare_measurements(
                "the same, then split, encode and scale", prepare, peer, 0
            )
            yield replace(prepared, goal="")
