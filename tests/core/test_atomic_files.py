import subprocess
import sys

from kexp.core.atomic_files import atomic_write, remove_orphaned_files

EXIT_DURING_WRITE = """
import os, pathlib, sys
from kexp.core.atomic_files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as path:
    path.write_text("incomplete")
    os._exit(0)
"""


def test_a_write_removes_only_the_files_of_dead_processes(tmp_path):
    subprocess.run([sys.executable, "-c", EXIT_DURING_WRITE, tmp_path / "a.csv"], check=True)
    (orphan,) = tmp_path.iterdir()
    (tmp_path / ".download.part").touch()
    with atomic_write(tmp_path / "b.csv") as path:
        assert not orphan.exists()
        path.write_text("complete")
        remove_orphaned_files(tmp_path, is_locked=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".download.part", "b.csv"]
