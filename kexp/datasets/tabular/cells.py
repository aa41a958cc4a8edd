"""Classification and parsing of one cell's text."""

import re
import unicodedata

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
MISSING_STRINGS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    "?",
    *_SPREADSHEET_ERRORS,
)
# In a text input these are categories: NA may be North America, and N/A a survey response.
NA_STRINGS = ("NA", "N/A", "n/a", "NULL", "null")
MISSING_IN_TEXT_COLUMNS = tuple(text for text in MISSING_STRINGS if text not in NA_STRINGS)
# These mark a missing value only in a numeric column; in a text column they may be categories.
MISSING_IN_NUMERIC_COLUMNS = frozenset(
    [
        *map(str.lower, MISSING_STRINGS),
        "none",
        "nat",
        "-nan",
        "n.a.",
        "\\n",
        ".",
        "-",
        "--",
        "–",
        "—",
    ]
)

_CURRENCIES = "$€£¥₹"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?:{_MONTHS})[a-z]*\.?"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
# 49:25:54, -1:30, 25:30.5, and "2 days, 1:25:54" as Python and pandas write it.
DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? )?(?P<sign>[-+]?)"
    r"(?P<clock>\d{1,9}(?::[0-5]\d){1,2}(?:\.\d+)?)"
)
_DATE_PATTERNS = (
    r"\d{4}([-/.])\d\d?\1\d\d?",  # 2024-01-31
    r"\d\d?([-/.])\d\d?\2(?:\d\d){1,2}",  # 31.01.2024, 1/31/24
    r"\d{4}[-/]\d\d|\d\d?/\d{4}",  # 2024-01, 1/2024
    rf"\d\d?[- ]{_MONTH}[- ]\d\d",  # 31-Jan-24
    rf"(?:[a-z]+, )?(?:\d\d?[- ]{_MONTH}|{_MONTH}(?: \d\d?)?),?[- ]\d{{4}}",  # Jan 31, 2024
)
SHORT_MONTH = rf"(?:{_MONTHS})-\d\d"  # Jan-24, as spreadsheets show a month
DATE = re.compile(
    rf"(?:{'|'.join(_DATE_PATTERNS)})(?:(?:T|,? +)\d\d?:\d\d.{{0,24}})?|{CLOCK}|{SHORT_MONTH}",
    re.IGNORECASE,
)
_INFINITY = re.compile(r"[-+−]?(inf|infinity|∞|1[.,]#inf0*)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"(?P<sign>[-+]?)(?P<currency>[{_CURRENCIES}]?) ?(?P<late_sign>-?)(?=[{decimal_mark}]?\d)"
        rf"(?P<integer>[1-9]\d{{0,2}}(?:[{thousands_separator} '’]\d{{3}})+|\d*)"
        rf"(?:[{decimal_mark}](?P<fraction>\d*))?"
        rf"(?:(?:[eE]|[dD](?=[-+]))(?P<exponent>[-+]?\d+))?"
        rf" ?(?P<unit>(?:[^\W\d]|[%°{_CURRENCIES}])\S{{0,11}})?"
    )
    for decimal_mark, thousands_separator in (".,", ",.")
}


def parse_number(text: str, decimal_mark: str) -> tuple[float, str] | None:
    """Return the value and its unit ("" for none), or None if `text` is not a number."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if text.startswith("(") and text.endswith(")"):  # accounting notation for a negative number
        text = "-" + text[1:-1]
    if not (match := _NUMBER_PATTERNS[decimal_mark].fullmatch(text)):
        return None
    sign = "-" if "-" in (match["sign"], match["late_sign"]) else ""
    integer_digits = "".join(filter(str.isdigit, match["integer"]))
    value = float(f"{sign}0{integer_digits}.{match['fraction'] or 0}e{match['exponent'] or 0}")
    return value, match["currency"] + (match["unit"] or "")


def find_decimal_marks(text: str) -> list[str]:
    """Return the decimal marks for which `text` is a number, and not a name such as 2theta."""
    return [
        decimal_mark
        for decimal_mark in ".,"
        if (number := parse_number(text, decimal_mark)) and number[1] in "%" + _CURRENCIES
    ]


def is_value(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text) or find_decimal_marks(text) or is_temporal(text))


def is_temporal(text: str) -> bool:
    return not _PLAIN_NUMBER.fullmatch(text) and bool(
        DATE.fullmatch(text) or DURATION.fullmatch(text)
    )


def is_infinity(text: str) -> bool:
    return bool(_INFINITY.fullmatch(text))


def is_missing_text(text: str) -> bool:
    return text.lower() in MISSING_IN_NUMERIC_COLUMNS


def compose_unicode(text: str) -> str:
    """Return `text` in NFC form. macOS may store accents as separate combining characters."""
    return unicodedata.normalize("NFC", text)


def normalize_text(text: str) -> str:
    """Return a key that ignores differences in letter case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
