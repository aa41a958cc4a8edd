"""Expansion of the paths that users type."""

import os
from pathlib import Path


def expand_user(path: str | Path) -> Path:
    """Expand ~ to the home directory. Unlike pathlib, this reads ~notes.csv as a file name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
