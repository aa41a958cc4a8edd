"""Terminal output: messages, aligned tables and progress."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from enum import IntEnum
from typing import Any

lazy from rich import progress
lazy from rich.console import Console

from kexp.core.progress import Notice

FIT_PROGRESS_DELAY_SECONDS = 2.0


class Verbosity(IntEnum):
    QUIET, NORMAL, VERBOSE = range(3)


_verbosity = Verbosity.NORMAL


def set_verbosity(verbosity: Verbosity) -> None:
    global _verbosity
    _verbosity = verbosity


def get_verbosity() -> Verbosity:
    return _verbosity


def print_message(text: str = "", min_verbosity: Verbosity = Verbosity.NORMAL) -> None:
    if _verbosity >= min_verbosity:
        print(text, flush=True)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def truncate_lines(lines: Sequence[str], max_lines: int) -> str:
    max_lines = len(lines) if _verbosity is Verbosity.VERBOSE else max_lines
    suffix = [f"... and {len(lines) - max_lines:,} more"] if len(lines) > max_lines else []
    return "\n".join([*lines[:max_lines], *suffix])


def format_value(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def format_table(rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[format_value(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


@contextmanager
def track_sweep(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function of the finished job count. It draws a bar on a terminal, or prints lines."""
    if _verbosity is Verbosity.QUIET:
        yield lambda _: None
        return
    if sys.stderr.isatty() and _verbosity is Verbosity.NORMAL:  # a bar would overwrite job lines
        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "jobs, time left",
            progress.TimeRemainingColumn(),
        )
        # No refresh thread, whose locks a forked worker would inherit.
        bar = progress.Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=24 * 3600,
        )
        is_due = _create_throttle(initial_delay=0, get_interval=lambda _: 0.1)
        with bar:
            task = bar.add_task("", total=total)
            yield lambda finished_count: bar.update(
                task, completed=finished_count, refresh=is_due()
            )
        return
    started, printed_count = time.monotonic(), 0
    is_due = _create_throttle(initial_delay=0, get_interval=_get_log_interval)

    def update_progress(finished_count: int) -> None:
        nonlocal printed_count
        if finished_count > printed_count and (is_due() or finished_count == total):
            printed_count = finished_count
            remaining = timedelta(
                seconds=round((time.monotonic() - started) * (total / finished_count - 1))
            )
            estimate = f", about {remaining} left" if 1 < finished_count < total else ""
            print(f"{finished_count}/{total} jobs done{estimate}", file=sys.stderr, flush=True)

    yield update_progress


@contextmanager
def track_fit() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints a fit's progress text, after FIT_PROGRESS_DELAY_SECONDS."""
    is_terminal = sys.stderr.isatty()
    clear_line = "\r\x1b[K" if is_terminal else ""
    is_due = _create_throttle(
        initial_delay=FIT_PROGRESS_DELAY_SECONDS,
        get_interval=(lambda _: 0.2) if is_terminal else _get_log_interval,
    )

    has_notice = False

    def update_progress(text: str) -> None:
        nonlocal has_notice
        if _verbosity is Verbosity.QUIET:
            return
        if isinstance(text, Notice):
            if not has_notice:  # folds and targets would repeat it
                print(f"{clear_line}{text}", file=sys.stderr, flush=True)
            has_notice = True
        elif is_due():
            print(
                f"{clear_line}Fitting: {text}",
                end="" if clear_line else "\n",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield update_progress
    finally:
        print(clear_line, end="", file=sys.stderr, flush=True)


def _get_log_interval(elapsed: float) -> float:
    """The interval grows with `elapsed`, so the line count is logarithmic in the run time."""
    return max(1.0, elapsed / 10)


def _create_throttle(
    initial_delay: float, get_interval: Callable[[float], float]
) -> Callable[[], bool]:
    started, next_time = time.monotonic(), initial_delay

    def is_due() -> bool:
        nonlocal next_time
        elapsed = time.monotonic() - started
        if elapsed < next_time:
            return False
        next_time = elapsed + get_interval(elapsed)
        return True

    return is_due
