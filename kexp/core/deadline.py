"""The deadline of a search, which its loops poll between trials."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kexp.core.timing import read_work_clock

_deadline: ContextVar[float] = ContextVar("search_deadline", default=math.inf)


@contextmanager
def limit_search_time(seconds: float | None) -> Iterator[None]:
    """Set the deadline inside the block, unless an enclosing block has an earlier one."""
    deadline = math.inf if seconds is None else read_work_clock() + seconds
    token = _deadline.set(min(deadline, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def is_past_deadline() -> bool:
    deadline = _deadline.get()
    return deadline < math.inf and read_work_clock() > deadline
