"""The callbacks through which execution reports to its caller. Execution itself prints nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

type MessageCallback = Callable[[str], None]
type FitTracker = Callable[[], AbstractContextManager[MessageCallback]]
type SweepTracker = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Callbacks:
    on_message: MessageCallback
    # Receives the run directory, the total job count and the pending job count.
    on_sweep_start: Callable[[Path, int, int], None]
    # Receives the pending job count, and yields a function of the finished job count.
    track_sweep: SweepTracker
    # Yields a function of a fit's progress text. It runs in the worker, so it must be picklable.
    track_fit: FitTracker
    # Receives the row of each job of a sweep, as it finishes.
    on_job_finished: Callable[[dict[str, Any]], None] = lambda _: None


def discard_message(message: str) -> None:
    """The `MessageCallback` of a caller that needs no messages."""
