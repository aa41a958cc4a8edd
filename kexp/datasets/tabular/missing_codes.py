"""Numbers such as -999 that probably stand for a missing value."""

import re
from itertools import takewhile

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.tabular.table import ReadOptions, Table
from kexp.estimators.preprocessing import Column

# -99, 999, -999.9, 8888, the null of well logs, and the limits of 16-bit and 32-bit integers.
_CODE = re.compile(
    r"-?(9{2,}(\.9+)?|8{3,}|7{3,})|-[19]|-999\.25|-3276[78]|32767|65535|-214748364[78]|2147483647"
)
# Surveys number other reasons for a missing answer down from the code: 98, 97, -8, 88.
_RELATED_CODE = re.compile(r"-?(9+[678]|88|77)|-[2-8]")
# As a fraction of the code: a pressure of 999 among others from 1010 to 1015 is a measurement.
MIN_RELATIVE_GAP = 0.1


def check_missing_codes(
    table: Table,
    column: Column,
    values: np.ndarray,
    options: ReadOptions,
    training_column: Column | None = None,
) -> None:
    """Raise if an extreme value is a code that is farther from the others than their range.

    The range of `training_column` counts as valid. Only a column whose minimum or maximum is a
    code costs a pass over `values`.
    """
    if not any(_CODE.fullmatch(_format_number(bound)) for bound in column.bounds):
        return
    codes = _find_codes(
        values, training_column.bounds if training_column else [], options.not_missing
    )
    if not codes:
        return
    row_index = int(np.argmax(values == codes[0]))
    texts = [np.format_float_positional(code, trim="-") for code in codes]
    raise InputError(
        f"{table.format_location(row_index)}: {texts[0]} in column {column.name!r} looks like a "
        "code for a missing value: its distance from the other values exceeds their range. If it "
        f"is one, set data.missing={_format_setting([*options.missing, *texts])}. If it is a real "
        f"value, set data.not_missing={_format_setting([*map(str, options.not_missing), *texts])}."
    )


def _find_codes(
    values: np.ndarray, valid_bounds: list[float], real_values: tuple[float, ...]
) -> list[float]:
    distinct = np.union1d(values[~np.isnan(values)], valid_bounds)
    # One code must not hide another by widening the range, so both ends are stripped of them.
    ends = [_get_leading_codes(end, valid_bounds) for end in (distinct, distinct[::-1])]
    other_values = distinct[len(ends[0]) : len(distinct) - len(ends[1])]
    if len(other_values) == 0:
        return []
    outlying_codes = [
        code
        for end in ends
        for code in takewhile(lambda c: _is_outlying(c, other_values[0], other_values[-1]), end)
    ]
    return [code for code in outlying_codes if code not in real_values]


def _get_leading_codes(sorted_values: np.ndarray, valid_bounds: list[float]) -> list[float]:
    """The run of codes that starts at the first value. A related code follows one of its length."""
    codes: list[float] = []
    for value in map(float, sorted_values):
        text = _format_number(value)
        is_related = codes and len(text) == len(_format_number(codes[-1]))
        is_code = _CODE.fullmatch(text) or (is_related and _RELATED_CODE.fullmatch(text))
        if not is_code or (valid_bounds and valid_bounds[0] <= value <= valid_bounds[1]):
            break
        codes.append(value)
    return codes


def _is_outlying(code: float, low: float, high: float) -> bool:
    """Whether `code` lies too far from the other values, which span `low` to `high`."""
    if -9 <= code < 0 and (low < 0 or (high <= 1 and code > -9)):
        return False  # signed data, or data scaled to [-1, 1]
    if low == high:  # two levels, such as 499 and 999, or 0 and 99
        return not -99 < code < 100 and abs(low) <= MIN_RELATIVE_GAP * abs(code)
    return max(low - code, code - high) > max(high - low, MIN_RELATIVE_GAP * abs(code))


def _format_number(value: float) -> str:
    """Return the shortest representation: for a float32 value -999.9, not -999.9000244."""
    is_float32 = abs(value) < 2**24 and float(np.float32(value)) == value
    return np.format_float_positional(np.float32(value) if is_float32 else value, trim="-")


def _format_setting(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"[{','.join(items)}]"
