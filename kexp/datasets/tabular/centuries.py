"""The 100-year window of a column's two-digit years. Dates are days since 1970."""

import re

import numpy as np

DEFAULT_FIRST_YEAR = 1969
MARGIN_YEARS = 10  # reserved on each side, for the dates of a test file
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]\w+\.?[-/. ]\d\d\b")


def has_short_year(texts: list[str], date_format: str | None) -> np.ndarray:
    if date_format and "%" in date_format:
        return np.full(len(texts), "%y" in date_format)
    return np.array([bool(_SHORT_YEAR.match(text)) for text in texts], bool)


def choose_first_year(days: np.ndarray) -> int | None:
    """Return the window's first year, inside the widest gap; None if `days` needs no shift."""
    if len(days) == 0:
        return None
    default_days = shift_to_century(days, DEFAULT_FIRST_YEAR)
    years = np.unique(_to_years(default_days))
    gaps = np.diff(years, prepend=years[-1] - 100)
    # Sparse years do not justify another window: require twice the default window's gap.
    gap_index = gaps.argmax() if gaps.max() > 2 * gaps[0] else 0
    last_year, margin = years[gap_index - 1], min(MARGIN_YEARS, (gaps[gap_index] - 1) // 2)
    first_year = last_year + gaps[gap_index] - 100
    start = int(np.clip(DEFAULT_FIRST_YEAR, last_year + margin - 99, first_year - margin))
    return None if start == DEFAULT_FIRST_YEAR and np.array_equal(default_days, days) else start


def shift_to_century(days: np.ndarray, first_year: int) -> np.ndarray:
    years, months = _to_years(days), _to_months(days)
    shifted_months = months + 12 * (first_year + (years - first_year) % 100 - years)
    return days + (shifted_months.astype("datetime64[D]") - months.astype("datetime64[D]")).astype(
        int
    )


def _to_months(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype(int).astype("datetime64[D]").astype("datetime64[M]")


def _to_years(days: np.ndarray) -> np.ndarray:
    return 1970 + _to_months(days).astype(int) // 12
