"""The memory budget of a job, and the check that rejects a job that exceeds it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from kexp.core.errors import InputError

WORKERS_VARIABLE = "KEXP_WORKERS"
LIMIT_VARIABLE = "KEXP_MEMORY_GB"
# The remainder is reserved for the interpreter, the data and small temporaries.
USABLE_FRACTION = 0.75
# An idle process with the libraries loaded. A constant, so that every run selects the same solver.
PROCESS_BASELINE_BYTES = 4e8

_process_limits = [float("inf")]


def read_container_limit(root: Path = Path("/")) -> float:
    """Return the lowest limit on this process's control group or its ancestors, in bytes."""
    membership = root / "proc/self/cgroup"
    lines = membership.read_text().splitlines() if membership.exists() else []
    limits = [float("inf")]
    for line in lines:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for directory in (Path(group), *Path(group).parents):
            file = root / "sys/fs/cgroup" / controllers / directory.relative_to("/") / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


@cache
def _get_machine_bytes() -> float:
    # Total memory, not free memory, so that a job selects the same solver on every run.
    limits = [psutil.virtual_memory().total, read_container_limit()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


@contextmanager
def limit_process_memory(byte_count: float) -> Iterator[None]:
    """Budget for a process that is killed when its resident memory exceeds `byte_count`."""
    _process_limits.append(max(byte_count - PROCESS_BASELINE_BYTES, byte_count / 10))
    try:
        yield
    finally:
        _process_limits.pop()


def _read_user_limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or "inf"
    with suppress(ValueError):
        if (gigabytes := float(text)) > 0:
            return gigabytes * 1e9
    raise InputError(
        f"{LIMIT_VARIABLE} is {text!r}, expected a positive number of gigabytes, such as 4."
    )


def get_memory_budget() -> float:
    """Return the bytes that one job may allocate: usable memory over the number of workers."""
    total = min(_get_machine_bytes(), _read_user_limit(), *_process_limits)
    return USABLE_FRACTION * total / int(os.environ.get(WORKERS_VARIABLE, "1"))


def check_memory(byte_count: float, operation: str, hint: str, budget: float | None = None) -> None:
    """Raise `InputError` if `operation` needs more than `budget`, by default the job's."""
    budget = get_memory_budget() if budget is None else budget
    if byte_count > budget:
        gigabytes = min(byte_count, 10**300) / 1e9
        raise InputError(
            f"{operation} needs {gigabytes:.3g} GB of memory, and a job may use "
            f"{budget / 1e9:.3g} GB. {hint}"
        )
