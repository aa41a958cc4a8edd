"""Atomic file writes."""

import os
import re
import shutil
import socket
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import psutil

# Release 0.1.0 wrote no host and process ID.
_TEMPORARY_NAME = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{32}\.part")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, or its symlink's target, on success."""
    target = path.resolve()
    remove_orphaned_files(target.parent)
    temporary_path = target.with_name(f".{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex}.part")
    try:
        if target.exists():  # before any content is written, in case the file is private
            temporary_path.touch()
            shutil.copymode(target, temporary_path)
        yield temporary_path
        temporary_path.replace(target)
    except OSError as error:
        if error.errno:
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_orphaned_files(directory: Path, is_locked: bool = False) -> None:
    """Remove the temporary files of killed processes; if `is_locked`, those of other hosts too."""
    for path in directory.glob(".*.part"):
        if match := _TEMPORARY_NAME.fullmatch(path.name):
            is_local = match["host"] == _get_host_id()
            if not psutil.pid_exists(int(match["pid"])) if is_local else is_locked:
                with suppress(OSError):
                    path.unlink()


def _get_host_id() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
