"""Plans and indexes reproductions: experiments that name a report, one per subdirectory."""

from collections.abc import Sequence
from pathlib import Path

from kexp.config.catalog import Catalog, read_yaml
from kexp.config.plan import Plan
from kexp.config.study import read_study
from kexp.core.errors import InputError, suggest_name
from kexp.execution.planning import make_validated_plans
from kexp.execution.store import DATABASE_FILE
lazy from kexp.reproductions.reports import write_index


def plan_reproductions(
    name: str, overrides: Sequence[str], config_dir: Path | None
) -> dict[str, Plan]:
    """Return the plans by experiment name. `name` is an experiment, or "all"."""
    files = Catalog(config_dir).list_files("experiment")
    if name != "all" and name not in files:
        raise InputError(f"Unknown experiment {name!r}. {suggest_name(name, ['all', *files])}")
    names = [name]
    if name == "all":
        names = sorted(name for name, file in files.items() if "report" in read_yaml(file))
    studies = [
        read_study([*overrides, f"experiment={name}"], config_dir, multirun=True) for name in names
    ]
    return dict(zip(names, make_validated_plans(studies), strict=True))


def list_reproductions(directory: Path) -> list[str]:
    """Return the names of the subdirectories that contain a reproduction, from any command."""
    packaged = Catalog().list_files("experiment")
    runs = (database.parent for database in directory.glob(f"*/{DATABASE_FILE}"))
    return sorted(run.name for run in runs if run.name in packaged or (run / "claims.csv").exists())


def list_run_directories(directory: Path) -> list[Path]:
    """Return the reproductions in `directory`, unless it is a run directory or has none."""
    names = [] if (directory / DATABASE_FILE).exists() else list_reproductions(directory)
    return [directory / name for name in names] or [directory]


def write_reproduction_index(directory: Path) -> Path | None:
    """Return the path of index.html, or None if `directory` contains no reproduction."""
    names = list_reproductions(directory)
    try:
        return write_index(directory, names) if names else None
    except OSError as error:
        raise InputError(f"Cannot write the index in {directory}: {error.strerror}.") from None
