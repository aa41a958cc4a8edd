"""Durations and times of day, as numbers of days."""

import re

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import CLOCK, DURATION, is_missing_text
from kexp.datasets.tabular.dates import convert_to_days, parse_days

# A workbook stores a duration as a number of days. In a format such as hh:mm, one of 24 hours or
# more is read back as a date just after the workbook's epoch, which is in 1900 or 1904.
_EPOCH_DATE = re.compile(r"190\d-\d\d-\d\d(?P<time>[ T]\d\d:\d\d:\d\d(?:\.\d+)?)?")
_EPOCH_1900, _MARCH_1900, _EPOCH_1904 = convert_to_days(
    np.array(["1899-12-31", "1900-03-01", "1904-01-01"], "datetime64[D]")
)
_CLOCK = re.compile(CLOCK, re.IGNORECASE)
SECONDS_PER_DAY = 86_400


def _is_duration(text: str) -> bool:
    return bool(DURATION.fullmatch(text) or _CLOCK.fullmatch(text))


def find_durations(texts: list[str], is_workbook: bool) -> list[str]:
    """Return a column's texts that are durations, including those that a workbook made dates."""
    durations = [text for text in texts if _is_duration(text)]
    dates = [match for text in texts if (match := _EPOCH_DATE.fullmatch(text))]
    only_dates = len(dates) == sum(not is_missing_text(text) for text in texts)
    # Whole days across several years are a historical series.
    is_short_or_timed = all(match[0] < "1901" for match in dates) or any(
        match["time"] for match in dates
    )
    if durations or (is_workbook and only_dates and is_short_or_timed):
        return durations + [match[0] for match in dates]
    return []


def parse_durations(texts: list[str], location: str) -> np.ndarray:
    """Return the days, or NaN for a text that is not a duration. `location` prefixes errors."""
    matches = [DURATION.fullmatch(text) for text in texts]
    _check_field_counts([match for match in matches if match], location)
    days = np.array([_compute_days(match) if match else np.nan for match in matches], dtype=float)
    unparsed = np.flatnonzero(np.isnan(days))
    if clocks := [i for i in unparsed if _CLOCK.fullmatch(texts[i])]:  # with am or pm
        days[clocks] = parse_days([f"1970-01-01 {texts[i]}" for i in clocks], "mixed")
    if dates := [i for i in unparsed if _EPOCH_DATE.fullmatch(texts[i])]:
        days[dates] = _subtract_epoch(parse_days([texts[i] for i in dates], "ISO8601"))
    return days


def _compute_days(match: re.Match[str]) -> float:
    fields = [float(field) for field in match["clock"].split(":")]
    if len(fields) == 2:  # only seconds have a fraction
        fields = [0, *fields] if "." in match["clock"] else [*fields, 0]
    seconds = 3600 * fields[0] + 60 * fields[1] + fields[2]
    signed_seconds = -seconds if match["sign"] == "-" else seconds
    return int(match["days"] or 0) + signed_seconds / SECONDS_PER_DAY


def _check_field_counts(matches: list[re.Match[str]], location: str) -> None:
    """Raise if formats are mixed ambiguously: beside 1:02:10, 59:30 may be minutes and seconds."""
    clocks = [match["clock"] for match in matches]
    long_clock = next((clock for clock in clocks if clock.count(":") == 2), None)
    for clock in clocks if long_clock else []:
        if clock.count(":") == 1 and "." not in clock and int(clock[:-3]) >= 24:
            raise InputError(
                f"{location}: beside {long_clock!r}, {clock!r} could be hours and minutes, or "
                "minutes and seconds. Write every duration as hours:minutes:seconds."
            )


def _subtract_epoch(days: np.ndarray) -> np.ndarray:
    if np.all((days >= _EPOCH_1904) & (days < _EPOCH_1904 + 366)):
        return days - _EPOCH_1904
    return days - _EPOCH_1900 + (days >= _MARCH_1900)  # workbooks count a 29 February 1900
