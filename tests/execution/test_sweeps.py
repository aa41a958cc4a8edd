"""Resuming a sweep, and its handling of failures and interruptions."""

import json
import os
import pty
import resource
import signal
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from joblib import cpu_count

from kexp.execution import store
from tests.harness import (
    SCRIPTED_CONFIG,
    TINY_OVERRIDES,
    drop_timings,
    has_exited,
    read_csv,
    read_fit_numbers,
    wait_until,
    write_file,
)

# Jobs 0 to 3 finish, and job 4 waits for a file called `go`.
PAUSED_OVERRIDES = ["model.number=range(8)", "model.trigger_number=4", "model.action=wait"]


def test_a_wider_grid_runs_only_the_new_jobs(kexp, scripted_arguments):
    kexp(*scripted_arguments, "model.number=0,1", "--out", "o").assert_ok()
    first = read_csv("o")
    result = kexp(*scripted_arguments, "model.number=0,1,2", "--out", "o").assert_ok()
    assert "2 already done, 1 to run" in result.text
    assert read_fit_numbers() == [0, 1, 2]
    assert read_csv("o")[:2].equals(first)
    assert len(read_csv("o", "summary.csv")) == 3
    kexp(*scripted_arguments, "model.number=0,1,2", "--out", "o", "--force").assert_ok()
    assert read_fit_numbers() == [0, 1, 2] * 2
    assert len(read_csv("o")) == 3


def test_the_same_command_finds_its_own_directory(kexp, scripted_arguments):
    for _ in range(2):
        result = kexp(*scripted_arguments, "model.number=0,1").assert_ok()
    assert "2 already done, 0 to run" in result.text
    assert read_fit_numbers() == [0, 1]


def test_changed_data_is_never_mixed_with_old_results(kexp):
    command = ["run", "-m", "model=mse", "data=file", "data.path=t.csv", "seed=0,1", "plot=none"]
    for size in (1, 1000):
        write_file("t.csv", "x,y\n" + "".join(f"{x},{size * (x % 3)}\n" for x in range(30)))
        assert "2 to run" in kexp(*command, "--out", "o").assert_ok().text
    assert read_csv("o").rmse.tolist() == pytest.approx(
        (1000 * read_csv("o/earlier/1").rmse).tolist()
    )
    assert len(read_csv("o", "summary.csv")) == 1


def test_changed_code_never_reuses_a_result(kexp):
    write_file("conf/model/custom.yaml", "_target_: custom.Model\n")
    command = [
        "run",
        "-m",
        *TINY_OVERRIDES,
        "model=custom",
        "seed=0,1",
        "--config-dir",
        "conf",
        "--out",
        "o",
    ]
    for level in (0, 1000):
        write_file(
            "custom.py",
            "from sklearn.dummy import DummyRegressor\n"
            "class Model(DummyRegressor):\n"
            f"    def predict(self, X): return super().predict(X) + {level}\n",
        )
        assert "2 to run" in kexp(*command).assert_ok().text
    assert read_csv("o").rmse.min() > 900


def test_editing_a_file_during_a_sweep_changes_nothing(start, scripted_arguments):
    write_file("t.csv", "x,y\n" + "".join(f"{x},{x % 3}\n" for x in range(30)))
    command = start(
        *scripted_arguments, *PAUSED_OVERRIDES, "data=file", "data.path=t.csv", "--out", "o"
    )
    wait_until(lambda: 4 in read_fit_numbers())
    write_file("conf/model/scripted.yaml", f"{SCRIPTED_CONFIG}random_state: 1\n")
    write_file("t.csv", "x,y\n1,2\n")
    Path("go").touch()
    command.wait().assert_ok()
    assert read_csv("o").n_train.tolist() == [24] * 8
    assert "model.random_state" not in read_csv("o")


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("raise", "RuntimeError: a scripted error"),
        ("exit", "called exit(0)"),
        ("hard_exit", "exited with status 0"),
        ("kill", "killed by signal 9"),
    ],
)
def test_a_failing_job_is_one_failed_row(kexp, scripted_arguments, action, reason, worker_count):
    command = [
        *scripted_arguments,
        "model.number=range(12)",
        "model.trigger_number=2",
        f"model.action={action}",
    ]
    result = kexp(*command, "--jobs", worker_count, "--out", "o")
    assert result.exit_status == 1
    assert reason in result.text
    # Only an exception has a traceback, which starts in the user's file.
    has_traceback = action in ("raise", "exit")
    assert result.text.count("Traceback") == has_traceback
    assert ('scripted.py", line' in result.text) == has_traceback
    assert read_csv("o").status.tolist() == ["ok", "ok", "failed", *["ok"] * 9]
    assert reason in read_csv("o").error[2]
    assert sorted(read_fit_numbers()) == list(range(12))

    Path("go").touch()
    assert "11 already done, 1 to run" in kexp(*command, "--out", "o").assert_ok().text
    assert read_fit_numbers()[12:] == [2]


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize("interrupt", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_sweep_resumes(kexp, start, scripted_arguments, interrupt, worker_count):
    arguments = [*scripted_arguments, *PAUSED_OVERRIDES, "--jobs", worker_count]
    command = start(*arguments, "--out", "o")
    wait_until(lambda: 4 in read_fit_numbers() and Path("o/results.csv").exists())
    workers, finished = command.list_workers(), read_csv("o")
    assert len(workers) == worker_count
    # Ctrl-C signals the whole process group; SIGKILL is sent only to the parent.
    send = os.killpg if interrupt == signal.SIGINT else os.kill
    send(command.process.pid, interrupt)
    result = command.wait()
    assert result.exit_status == (130 if interrupt == signal.SIGINT else -9)
    assert "Traceback" not in result.text
    wait_until(lambda: all(map(has_exited, workers)))

    Path("go").touch()
    kexp(*arguments, "--out", "o").assert_ok()
    assert len(finished) >= 4
    assert all(read_fit_numbers().count(number) == 1 for number in finished["model.number"])
    resumed = read_csv("o")
    assert resumed[resumed.job.isin(finished.job)].reset_index(drop=True).equals(finished)
    kexp(*arguments, "--out", "uninterrupted").assert_ok()
    assert drop_timings(resumed).equals(drop_timings(read_csv("uninterrupted")))


def test_a_full_disk_corrupts_nothing(kexp, scripted_arguments):
    command = [*scripted_arguments, "model.number=range(60)"]
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (150_000, 150_000))
    kexp(*command, "--out", "o", prepare=limit_file_size).assert_input_error(
        "Cannot write to o", "space"
    )
    resumed = kexp(*command, "--out", "o").assert_ok()
    assert "already done" in resumed.text
    kexp(*command, "--out", "uninterrupted").assert_ok()
    assert drop_timings(read_csv("o")).equals(drop_timings(read_csv("uninterrupted")))


def shorten_lock_timeout():
    store.LOCK_TIMEOUT_SECONDS = 0.1


def test_two_commands_on_one_directory_run_sequentially(kexp, start, scripted_arguments):
    arguments = [*scripted_arguments, *PAUSED_OVERRIDES, "--out", "o"]
    first = start(*arguments)
    wait_until(lambda: 4 in read_fit_numbers())
    kexp(*arguments, prepare=shorten_lock_timeout).assert_input_error(
        "Another kexp command is using o"
    )
    second = start(*arguments)
    wait_until(lambda: "Waiting" in second.log.read_text())
    Path("go").touch()
    first.wait().assert_ok()
    assert "8 already done" in second.wait().assert_ok().text
    assert read_fit_numbers() == read_csv("o")["model.number"].tolist() == list(range(8))


def test_a_directory_of_another_format_or_a_damaged_one_is_not_modified(kexp):
    command = ["run", *TINY_OVERRIDES, "--out", "o"]
    kexp(*command).assert_ok()
    before = Path("o/results.csv").read_bytes()
    with closing(sqlite3.connect("o/jobs.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    kexp(*command).assert_input_error("format 99")
    write_file("o/jobs.sqlite", "not a database" * 100)
    kexp(*command).assert_input_error("damaged")
    assert Path("o/results.csv").read_bytes() == before


def test_metrics_do_not_depend_on_the_number_of_workers(kexp):
    command = ["run", "-m", *TINY_OVERRIDES, "model=krr,rff", "seed=range(3)"]
    kexp(*command, "--jobs", 1, "--out", "one").assert_ok()
    kexp(*command, "--jobs", 2, "--out", "two").assert_ok()
    pd.testing.assert_frame_equal(*(drop_timings(read_csv(o)) for o in ("one", "two")), rtol=1e-7)


def test_workers_share_the_cores_and_the_memory(kexp, scripted_arguments):
    kexp(*scripted_arguments, "model.number=0,1", "model.action=inspect", "--jobs", 2).assert_ok()
    environment = json.loads(Path("environment.json").read_text())
    assert environment["workers"] == "2"
    assert environment["threads"] <= max(1, cpu_count() // 2)


def test_a_serial_study_uses_one_worker(kexp, scripted_arguments):
    write_file("conf/experiment/timing.yaml", "serial: true\ngrids: [model.number=range(4)]\n")
    kexp(*scripted_arguments, "experiment=timing", "model.action=inspect", "--jobs", 2).assert_ok()
    assert json.loads(Path("environment.json").read_text())["workers"] == "1"


def use_terminal(name):
    os.environ["TERM"] = "xterm"
    os.dup2(os.open(name, os.O_WRONLY | os.O_NOCTTY), 2)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(kexp):
    command = ["run", "-m", *TINY_OVERRIDES, "seed=range(3)", "--force"]
    plain = kexp(*command).assert_ok().text
    assert "3/3 jobs done\n" in plain
    assert "\x1b" not in plain
    master_fd, slave_fd = pty.openpty()
    kexp(*command, prepare=partial(use_terminal, os.ttyname(slave_fd))).assert_ok()
    output = os.read(master_fd, 10**6).decode()
    os.close(master_fd)
    os.close(slave_fd)
    assert all(part in output for part in ("━", "3/3", "time left"))


def test_users_text_stays_text(kexp):
    name = "=1+1<script>"
    write_file("t.csv", f"x,{name},y\n" + "".join(f"{x},{x % 7},{x % 5}\n" for x in range(30)))
    targets = f"data.target='{name}',y"
    kexp(
        "run", "-m", "model=mse", "data=file", "data.path=t.csv", targets, "--out", "o"
    ).assert_ok()
    assert read_csv("o")["data.target"].tolist() == [f"'{name}", "y"]
    page = Path("o/report.html").read_text()
    assert "1+1&lt;script&gt;" in page
    assert "1+1<script>" not in page
