"""How local workers start, and what a killed command leaves behind."""

import os
import sys
import threading
from pathlib import Path

import pytest

from kexp.core.parallel import _get_thread_pool
from tests.harness import TINY_OVERRIDES, read_csv, write_file


def log_forks():
    def log_thread_count():
        with Path("forks.txt").open("a") as file:
            print(threading.active_count(), file=file)

    Path("forks.txt").touch()
    _get_thread_pool().submit(int).result()  # as reading a large file does
    os.register_at_fork(before=log_thread_count)


def start_thread_and_log_forks():
    log_forks()
    threading.Thread(target=threading.Event().wait, daemon=True).start()


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms never fork")
def test_no_other_python_thread_exists_at_a_fork(kexp, scripted_arguments):
    arguments = ["model.number=range(6)", "model.trigger_number=0", "model.action=kill"]
    kexp(*scripted_arguments, *arguments, "--jobs", 2, prepare=log_forks)
    thread_counts = Path("forks.txt").read_text().split()
    assert len(thread_counts) >= 2 and set(thread_counts) == {"1"}


def test_workers_are_spawned_if_another_thread_exists(kexp, scripted_arguments):
    arguments = ["model.number=0,1", "--jobs", 1, "--out", "o"]
    kexp(*scripted_arguments, *arguments, prepare=start_thread_and_log_forks).assert_ok()
    assert Path("forks.txt").read_text() == ""
    assert read_csv("o").status.tolist() == ["ok", "ok"]


def test_the_next_command_removes_a_killed_commands_files(kexp):
    command = ["run", *TINY_OVERRIDES, "--out", "o"]
    kexp(*command).assert_ok()
    for name in (f".{'a' * 32}.part", f".{'0' * 8}-1-{'a' * 32}.part", ".staging/model.npz"):
        write_file(f"o/{name}", "incomplete")
    write_file("o/.notes.part", "the user's")
    kexp(*command).assert_ok()
    assert [path.name for path in Path("o").glob(".*")] == [".notes.part"]
