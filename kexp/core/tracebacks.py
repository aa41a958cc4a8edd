"""Tracebacks of errors in a user's code: a metric, generator, estimator, kernel or cost."""

import sysconfig
import traceback
from itertools import dropwhile
from pathlib import Path
from types import FrameType

MAX_FRAMES = 20
_HEADER = "\nTraceback (most recent call last):\n"
_named_packages: set[str] = set()


def mark_user_module(module_name: str) -> None:
    """Treat a module that a config names as user code, even if its package is installed."""
    _named_packages.add(module_name.partition(".")[0])


def _is_user_frame(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if package in ("kexp", "sklearn") or not (file := frame.f_globals.get("__file__")):
        return False
    if {"site-packages", "dist-packages"} & set(Path(file).parts):
        return package in _named_packages
    return not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def format_user_traceback(error: BaseException | None) -> str:
    """Return a newline and the traceback from the first frame of user code, or "" without one.

    If `error` has no such frame, the error that it replaces is searched.
    """
    if error is None:
        return ""
    frames = traceback.walk_tb(error.__traceback__)
    if not (user_frames := list(dropwhile(lambda item: not _is_user_frame(item[0]), frames))):
        return format_user_traceback(error.__context__)
    if len(user_frames) > MAX_FRAMES:  # as after a RecursionError
        del user_frames[MAX_FRAMES // 2 : -MAX_FRAMES // 2]
    lines = traceback.StackSummary.extract(iter(user_frames)).format()
    return _HEADER + "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
