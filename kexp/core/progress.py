"""Progress messages from long fits, sent to a callback that the caller sets."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MIN_ANNOUNCED_SECONDS = 60

type ProgressCallback = Callable[[str], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


class Notice(str):
    """A progress message to show at once, and to keep on the screen."""


@contextmanager
def use_progress_callback(callback: ProgressCallback | None) -> Iterator[None]:
    """Send progress messages to `callback` inside the block. None discards them."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def report_progress(message: str) -> None:
    if callback := _callback.get():
        callback(message)


def announce_duration(estimated_seconds: float, faster_choice: str) -> None:
    if estimated_seconds <= MIN_ANNOUNCED_SECONDS:
        return
    minutes = estimated_seconds / 60
    duration = f"{math.ceil(minutes)} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
    report_progress(
        Notice(f"This fit is estimated to take {duration}. For a faster one, use {faster_choice}.")
    )
