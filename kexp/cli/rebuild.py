"""`kexp report`: rebuild the files of one run directory, or of each reproduction in a directory."""

from collections.abc import Sequence
from pathlib import Path

from kexp.cli import run_summary
from kexp.cli.terminal import print_message
from kexp.execution.rebuild import rebuild_run
from kexp.execution.reproduce import list_run_directories, write_reproduction_index


def rebuild(directory: Path, overrides: Sequence[str]) -> None:
    run_directories = list_run_directories(directory)
    for run_directory in run_directories:
        result = rebuild_run(run_directory, overrides, print_message)
        run_summary.print_failures(result.rows)
        run_summary.print_claims(result)
        run_summary.print_file_names(result)
    if run_directories != [directory]:
        run_summary.print_index_path(write_reproduction_index(directory))
