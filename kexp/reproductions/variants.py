"""Partitioning a reproduction's jobs so that no mean pools settings, and labeling the parts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kexp.reproductions.protocol import DefaultSettingsGetter

NULL = "null"
MAX_LABEL_VALUES = 5


def format_setting(value: Any) -> str:
    """Format `value` identically whether it comes from a config or from results.csv."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if pd.isna(value):
        return NULL
    text = str(value)
    with suppress(ValueError):
        return f"{float(text):.12g}"
    return text.lower() if text in ("True", "False") else text


def format_settings(results: pd.DataFrame) -> pd.DataFrame:
    """Return each job's grid and settings as text. `model` and `data` precede their keys."""
    keys = [key for key in results if key.startswith(("model.", "data.", "metrics."))]
    table = results.reindex(columns=["grid", "model", "data", *keys])
    return table.apply(_format_column)


def _format_column(column: pd.Series) -> pd.Series:
    texts = column.astype("string").fillna(NULL)
    return texts.map({text: format_setting(text) for text in texts.unique()})


@dataclass(frozen=True)
class Variant:
    """Jobs that differ only in their seeds and in the keys that the experiment compares."""

    settings: pd.DataFrame
    # For each key that an override swept: this variant's value, in the rows where it was swept.
    swept: Mapping[str, pd.Series]

    def select_jobs(self, scope: Mapping[str, Any]) -> Variant:
        """Return the jobs that match `scope`, including those to which its keys do not apply."""
        settings = self.settings
        for key in scope.keys() & set(settings):
            settings = settings[settings[key].isin([format_setting(scope[key]), NULL])]
        return Variant(settings, self.swept)

    def describe_overrides(
        self,
        protocol: pd.DataFrame,
        get_default_settings: DefaultSettingsGetter,
        omitted: Sequence[str] = (),
    ) -> str:
        """Describe the settings that differ from `protocol`, as in "model.sigma=0.5,2"."""
        values: dict[str, dict[str, None]] = {key: {} for key in self.settings}
        for grid, rows in self.settings.groupby("grid", sort=False):
            for column in _find_changed_columns(
                rows, protocol[protocol["grid"] == grid], get_default_settings
            ):
                values[column.name] |= dict.fromkeys(column)
        for key, swept in self.swept.items():
            if swept.index.isin(self.settings.index).any():
                values[key] = {swept.iloc[0]: None}
        return " ".join(
            f"{key}={_join_values(list(texts))}"
            for key, texts in values.items()
            if texts and key not in omitted
        )


def _find_changed_columns(
    rows: pd.DataFrame, protocol: pd.DataFrame, get_default_settings: DefaultSettingsGetter
) -> Iterator[pd.Series]:
    """Yield the columns of one grid's `rows` whose values differ from those of `protocol`."""
    for group in ("model", "data"):
        if set(rows[group]) != set(protocol[group]):
            yield rows[group]
        for name, option_rows in rows.groupby(group, sort=False):
            reference = protocol[protocol[group] == name]
            for key in (key for key in rows if key.startswith(f"{group}.")):
                column = option_rows[key]
                if key in reference and len(reference):
                    expected = set(reference[key])
                else:
                    expected = {format_setting(get_default_settings(group, name).get(key))}
                applied = column[column != NULL]
                if len(applied) and set(applied) != expected - {NULL}:
                    yield applied


def _join_values(texts: list[str]) -> str:
    if len(texts) > MAX_LABEL_VALUES:
        return f"{texts[0]},{texts[1]},…,{texts[-1]} ({len(texts)} values)"
    return ",".join(texts)


def split_variants(
    settings: pd.DataFrame, compared: Sequence[str], compared_by_grid: Mapping[str, Sequence[str]]
) -> list[Variant]:
    """Return a variant per combination of the swept keys that the experiment does not compare.

    A job on which such a key has no effect belongs to each of its variants.
    """
    identity = settings.reindex(columns=list(compared))
    for grid, keys in compared_by_grid.items():
        grid_settings = settings.reindex(columns=["grid", *keys])[settings["grid"] == grid]
        identity = identity.join(grid_settings.add_prefix(f"{grid}:"))
    identity = identity.assign(constant=0)  # groupby needs a column
    codes = identity.groupby(list(identity), dropna=False).ngroup()
    return list(_split_recursively(Variant(settings, {}), codes))


def _split_recursively(variant: Variant, codes: pd.Series) -> Iterator[Variant]:
    settings = variant.settings
    is_swept = settings.drop(columns="grid").groupby(codes).transform("nunique") > 1
    key = next((key for key in is_swept if is_swept[key].any()), None)
    if key is None:
        yield variant
        return
    for _, swept in settings.loc[is_swept[key], key].groupby(settings[key], sort=False):
        rows = settings[~is_swept[key] | settings.index.isin(swept.index)]
        yield from _split_recursively(Variant(rows, {**variant.swept, key: swept}), codes)
