"""The column that data.groups names, as an integer code per row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import normalize_text
from kexp.datasets.tabular.columns import ColumnParser
from kexp.datasets.tabular.table import ReadOptions, Table


class Groups(NamedTuple):
    codes: np.ndarray  # from 0, in order of first appearance
    labels: list[str]  # normalized, to compare with another file's
    notes: list[str]


def find_group_column(table: Table, options: ReadOptions, excluded: list[str]) -> str | None:
    """Return the name of the group column, or None: a test file or new rows may lack it."""
    if options.groups is None:
        return None
    names = table.match_name(str(options.groups))
    if not names and isinstance(options.groups, int):
        names = table.names[options.groups :][:1]
    return next((name for name in names if name not in excluded), None)


def read_groups(
    table: Table, name: str, options: ReadOptions, allow_missing: bool = False
) -> Groups:
    """Rows with no value form one group, and must be a minority unless `allow_missing`."""
    parser = ColumnParser(table, name, options)
    column, values, _ = parser.read(categorical=True, na_is_category=True)
    is_case_sensitive = all(len(label) == 1 for label in column.categories)
    labels = [_normalize_label(label, is_case_sensitive) for label in column.categories]
    label_codes, distinct_labels = pd.factorize(np.array(labels, dtype=object))
    is_missing = np.isnan(values)
    codes = np.append(label_codes, -1)[np.where(is_missing, -1, values).astype(int)]
    missing_count = np.count_nonzero(is_missing)
    if 2 * missing_count >= len(codes) and not allow_missing:
        raise InputError(
            f"data.groups: column {name!r} has no value in {missing_count:,} of {len(codes):,} "
            f"rows, the first at {table.format_location(int(is_missing.argmax()))}. Give every "
            "row its group."
        )
    notes = [f"Groups in column {name!r}: {len(distinct_labels):,}."]
    if missing_count:
        notes.append(f"Rows with no value in {name!r}, taken as one more group: {missing_count:,}.")
    return Groups(pd.factorize(codes)[0], distinct_labels.tolist(), notes)


def _normalize_label(label: str, is_case_sensitive: bool) -> str:
    """Normalize aggressively: merging two groups is safe, but splitting one leaks test data."""
    return label if is_case_sensitive else normalize_text(label).removesuffix(".0")
