"""Dates and times, as days since 1970."""

import re

import numpy as np
import pandas as pd

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import CLOCK, DATE, SHORT_MONTH

_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"


def parse_dates(
    cells: list[str], user_format: str | None, training_format: str | None, location: str
) -> tuple[np.ndarray, str | None]:
    """Return the days since 1970 (NaN for other cells), and their field order or format.

    `training_format` resolves cells that are ambiguous without `user_format`.
    """
    if user_format and "%" in user_format:
        days = parse_days(cells, user_format)
        if not np.isnan(days).all():  # otherwise the format applies to another column
            return days, user_format
    texts = pd.Series([cell if DATE.fullmatch(cell) else "" for cell in cells], dtype=object)
    months = texts[texts.str.fullmatch(SHORT_MONTH, case=False)]
    if len(months):
        date_format = (
            training_format
            if training_format and "%b" in training_format
            else _infer_month_format(months, location)
        )
        return parse_days(texts, date_format), date_format
    texts = texts.str.replace(f"(?i)^({CLOCK})$", r"1970-01-01 \1", regex=True)
    fields = texts.str.extract(_YEAR_LAST).dropna()
    if fields.empty:
        return parse_days(texts, "mixed"), None
    order = (
        user_format
        if user_format and "%" not in user_format
        else _infer_field_order(texts[fields.index], fields, training_format, location)
    )

    def convert_to_iso(match: re.Match[str]) -> str:
        first, second, year = match.groups()
        century = "" if len(year) == 4 else "19" if year > "68" else "20"
        day, month = (first, second) if order == "day_first" else (second, first)
        return f"{century}{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"

    return parse_days(texts.str.replace(_YEAR_LAST, convert_to_iso, regex=True), "mixed"), order


def _infer_month_format(texts: pd.Series, location: str) -> str:
    """The numbers are years if outside 1 to 31, or consecutive and no more than the months."""
    numbers, month_count = texts.str[-2:].astype(int).unique(), texts.str[:3].str.lower().nunique()
    is_consecutive = np.ptp(numbers) < len(numbers) <= month_count
    if is_consecutive or numbers.min() < 1 or numbers.max() > 31:
        return "%b-%y"
    raise InputError(
        f"{location}: in {texts.iloc[0]!r} the number could be a year or a day. Set "
        "data.date_format to %b-%y or %b-%d."
    )


def _infer_field_order(
    texts: pd.Series, fields: pd.DataFrame, training_format: str | None, location: str
) -> str:
    first, second = (fields[[0, 1]].astype(int) > 12).sum()
    example = texts.iloc[0]
    if "-" not in example[:3] or len(fields.iloc[0, 2]) == 4:  # 24-01-05 may start with its year
        if first or second:
            return "day_first" if first > second else "month_first"
        if training_format in ("day_first", "month_first"):
            return training_format
        if "." in example[:3]:
            return "day_first"
    raise InputError(
        f"{location}: the date {example!r} can be read in more than one order. Set "
        "data.date_format to day_first, month_first, or a format such as %y-%m-%d."
    )


def parse_days(texts: pd.Series | list[str], date_format: str) -> np.ndarray:
    # strptime requires a year with a day.
    if "%d" in date_format and not re.search("%[Yy]", date_format):
        texts, date_format = [f"1900 {text}" for text in texts], f"%Y {date_format}"
    try:
        times = pd.to_datetime(pd.Series(texts), format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"data.date_format is not a format for dates: {error}.") from None
    return convert_to_days(times.dt.tz_localize(None).to_numpy())


def convert_to_days(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
