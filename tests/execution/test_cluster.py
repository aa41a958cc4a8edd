"""A real Dask scheduler and two worker processes, on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from kexp.config import cache_keys
from kexp.core import memory
from kexp.execution import cluster
from tests.harness import (
    PLUGIN_DIRECTORY,
    TIMEOUT_SECONDS,
    drop_timings,
    get_fit_pid,
    read_csv,
    read_fit_numbers,
    wait_until,
    write_file,
)


@pytest.fixture(scope="module")
def cluster_address(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(PLUGIN_DIRECTORY), *sys.path]),
        # Each worker death costs a restart, so allow fewer retries than the default.
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    }
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "scheduler.json"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]]
    with (directory / "log").open("w") as log:
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *common],
                cwd=directory,
                env=environment,
                stdout=log,
                stderr=log,
            )
            for command in commands
        ]
    try:
        wait_until((directory / "scheduler.json").exists)
        with Client(
            scheduler_file=str(directory / "scheduler.json"), set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
            scheduler_address = client.scheduler.address
        yield scheduler_address
    finally:
        for process in processes:
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.wait()
            for child in children:
                child.kill()


def test_a_cluster_gives_the_same_results_without_the_callers_files(
    kexp, start, scripted_arguments, cluster_address
):
    text = "x,y\n" + "".join(f"{x},{(x - 20) ** 2}\n" for x in range(40))
    arguments = [
        *scripted_arguments,
        "model=scripted,krr,rff",
        "model.action=wait",
        "seed=range(4)",
    ]
    arguments += ["model.sigma=1", "model.ridge=0.1", "data=file", "data.path=t.csv"]
    write_file("t.csv", text)
    command = start(*arguments, "--scheduler", cluster_address, "--out", "cluster")
    wait_until(lambda: "to run" in command.log.read_text())
    Path("t.csv").unlink()
    Path("go").touch()
    command.wait().assert_ok()
    write_file("t.csv", text)
    kexp(*arguments, "--out", "local").assert_ok()
    pd.testing.assert_frame_equal(
        *(drop_timings(read_csv(directory)) for directory in ("cluster", "local")), rtol=1e-7
    )


def test_a_single_runs_artifacts_are_returned(kexp, cluster_address):
    command = ["run", "model=mse", "data=xsinx", "plot=none"]
    kexp(*command, "--scheduler", cluster_address, "--out", "cluster").assert_ok()
    kexp(*command, "--out", "local").assert_ok()
    pd.testing.assert_frame_equal(
        *(read_csv(out, "predictions.csv") for out in ("cluster", "local"))
    )


def test_a_worker_imports_a_users_generator(kexp, cluster_address, monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN_DIRECTORY)
    write_file("conf/data/saddle.yaml", "_target_: own_generators.make_saddle\n")
    arguments = ["model=mse", "data=saddle", "data.curvature=1,10", "plot=none", "--out", "o"]
    kexp(
        "run", "-m", *arguments, "--config-dir", "conf", "--scheduler", cluster_address
    ).assert_ok()
    assert read_csv("o").rmse[1] == pytest.approx(10 * read_csv("o").rmse[0])


def patch_source_digest():
    cache_keys.compute_source_digest = lambda targets: "other"


def test_workers_with_different_source_are_rejected(kexp, scripted_arguments, cluster_address):
    result = kexp(
        *scripted_arguments, "seed=0,1", "--scheduler", cluster_address, prepare=patch_source_digest
    )
    result.assert_input_error("different source code")
    assert read_fit_numbers() == []


def test_killing_a_worker_loses_no_job(start, scripted_arguments, cluster_address):
    arguments = ["model.number=range(8)", "model.trigger_number=4", "model.action=wait"]
    command = start(*scripted_arguments, *arguments, "--scheduler", cluster_address, "--out", "o")
    wait_until(lambda: 4 in read_fit_numbers())
    psutil.Process(get_fit_pid(4)).kill()
    Path("go").touch()
    command.wait().assert_ok()
    assert read_csv("o")["model.number"].tolist() == list(range(8))
    assert read_fit_numbers().count(4) == 2


def test_a_job_that_kills_its_workers_is_one_failed_row(kexp, scripted_arguments, cluster_address):
    arguments = ["model.number=range(6)", "model.trigger_number=1", "model.action=kill"]
    result = kexp(*scripted_arguments, *arguments, "--scheduler", cluster_address, "--out", "o")
    assert result.exit_status == 1
    assert read_csv("o").status.tolist() == ["ok", "failed", *["ok"] * 4]
    assert "worker died" in read_csv("o").error[1]


def test_an_invalid_address_is_rejected(kexp, scripted_arguments):
    kexp(*scripted_arguments, "--scheduler", "nonsense://127.0.0.1:1").assert_input_error(
        "dask scheduler"
    )


def test_a_sweep_reports_the_wait_and_uses_the_workers_memory_limit(build_plan, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_CHECK_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(cluster, "REMINDER_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(cluster, "POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "100")
    budgets, messages, run_job = [], [], cluster.run_job

    def record_budget(*arguments):
        budgets.append(memory.get_memory_budget())
        return run_job(*arguments)

    monkeypatch.setattr(cluster, "run_job", record_budget)
    jobs = build_plan("model=mse", "data=xsinx", "seed=0,1").jobs
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options |= {"scheduler_kwargs": {"dashboard": False}, "threads_per_worker": 1}
    # The worker shares this process, whose memory Dask would count against its limit.
    with (
        dask.config.set({f"distributed.worker.memory.{key}": False for key in ("pause", "spill")}),
        LocalCluster(n_workers=0, processes=False, memory_limit="1GB", **options) as local,
    ):
        outcomes = cluster.run_on_cluster(jobs, {}, None, local.scheduler_address, messages.append)
        assert [next(outcomes), next(outcomes)] == [None, None]
        assert len(messages) == 3 and "jobs left: 2" in messages[-1]
        assert f"dask worker {local.scheduler_address}" in messages[-1]
        local.scale(1)
        assert [outcome.row["status"] for outcome in outcomes if outcome] == ["ok", "ok"]
    assert budgets == [0.75 * (1e9 - memory.PROCESS_BASELINE_BYTES)] * 2
