"""A packaged experiment's jobs without overrides: the reference for a reproduction."""

from dataclasses import dataclass
from functools import cache

from kexp.config.catalog import Catalog
from kexp.config.job import Row
from kexp.config.plan import make_plans
from kexp.config.settings import add_defaults
from kexp.config.study import read_study


@dataclass(frozen=True)
class ExperimentProtocol:
    # The settings of one seed's jobs, under their names in results.csv.
    rows: list[Row]
    seed_counts: dict[str | None, int]  # by grid


@cache
def load_protocol(name: str) -> ExperimentProtocol:
    seed_counts = {
        grid: len(override.values)
        for grid, axes in read_study([f"experiment={name}"], None, True).merge_grids()
        for axis in axes
        for override in axis
        if override.key == "seed"
    }
    [plan] = make_plans([read_study([f"experiment={name}", "seed=0"], None, True)])
    return ExperimentProtocol([job.build_columns() for job in plan.jobs], seed_counts)


@cache
def get_default_settings(group: str, name: str) -> Row:
    """Return a packaged model's or dataset's settings, or {} if `name` is not packaged."""
    catalog = Catalog()
    if name not in catalog.list_files(group):
        return {}
    settings = add_defaults(group, name, catalog.load_option(group, name))
    return {f"{group}.{key}": value for key, value in settings.items()}
