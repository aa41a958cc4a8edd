"""Runs each command in its own process, forked from a server that has the imports loaded."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

lazy from kexp.cli import main

PLUGIN_DIRECTORY = Path(__file__).resolve().parent / "plugins"
TIMEOUT_SECONDS = 120
SCRIPTED_CONFIG = "_target_: scripted.Scripted\n"
# A model and data for which a job takes about a millisecond.
TINY_OVERRIDES = ["model=mse", "data=xsinx", "data.n_train=30", "data.n_test=20", "plot=none"]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "kexp.cli.commands",
        "kexp.cli.rebuild",
        "kexp.cli.run",
        "kexp.report.sweep",
        "kexp.report.plots.fit_figures",
    ]
)


@dataclass
class Result:
    exit_status: int
    text: str

    def assert_ok(self):
        assert self.exit_status == 0, self.text
        return self

    def assert_input_error(self, *phrases):
        assert self.exit_status == 2, self.text
        assert "Traceback" not in self.text
        for phrase in phrases:
            assert phrase in self.text, self.text


class Command:
    def __init__(self, arguments, directory, log, prepare=None):
        self.log = log
        log.touch()
        arguments = [str(argument) for argument in arguments]
        self.process = _CONTEXT.Process(
            target=_run_command, args=(arguments, directory, log, prepare)
        )
        self.process.start()

    def list_workers(self):
        return psutil.Process(self.process.pid).children()

    def wait(self):
        self.process.join(TIMEOUT_SECONDS)
        assert self.process.exitcode is not None, self.log.read_text()
        return Result(self.process.exitcode, self.log.read_text())


def _run_command(arguments, directory, log, prepare):
    os.setsid()  # a process group of its own, as a shell would give it
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background pytest ignores it
    os.chdir(directory)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.argv = ["kexp", *arguments]
    sys.path.insert(0, str(directory))
    if prepare:
        prepare()
    main()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def write_file(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read_csv(directory, name="results.csv"):
    return pd.read_csv(Path(directory, name), dtype={"job": str})


def drop_timings(frame):
    return frame.drop(columns=["fit_seconds", "predict_seconds"])


def read_fit_numbers(log_path="fits.log"):
    """The `number` of each fit that a scripted model has started."""
    return [int(line.split()[0]) for line in _read_lines(log_path)]


def get_fit_pid(number, log_path="fits.log"):
    return next(
        int(line.split()[1]) for line in _read_lines(log_path) if int(line.split()[0]) == number
    )


def _read_lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []
