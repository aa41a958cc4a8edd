"""`kexp compare`: print the table of a comparison, its notes and its files."""

from pathlib import Path

from kexp.cli.terminal import Verbosity, format_table, print_message
from kexp.execution.compare import ComparisonResult
from kexp.report.comparison import TEXT, build_table, describe_table, list_notes


def print_comparison(result: ComparisonResult, directory: Path) -> None:
    table = format_table(build_table(result.comparison, TEXT))
    print_message("\n".join([*table, "", describe_table("A star")]))
    for note in list_notes(result.comparison):
        print_message(note, Verbosity.QUIET)
    if result.ranking is None:
        print_message("There are no ranks: no data set has every model.", Verbosity.QUIET)
    else:
        print_message(result.ranking.description)
    print_message(f"Results are in {directory}\n  {'  '.join(p.name for p in result.paths)}")
