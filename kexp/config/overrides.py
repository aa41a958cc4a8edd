"""Hydra's override grammar, with exact and logarithmic ranges, and paths that need no quotes."""

import inspect
import math
import random
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser import overrides_parser, overrides_visitor
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Quote, QuotedString
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from kexp.config.catalog import GROUPS, Catalog, Settings
from kexp.core.errors import InputError
from kexp.core.paths import expand_user

MAX_JOBS = 100_000
PATH_KEYS = ("data.path", "data.test_path")
_TEXT_KEYS = (
    *PATH_KEYS,
    *("data.target", "data.features", "data.sheet", "data.sep", "data.decimal", "data.date_format"),
    *("data.categorical", "data.missing", "experiment"),
)
# These take names, and a float would lose their spelling: 2024.10 is not 2024.1.
_NAME_KEYS = ("data.sheet", "data.target", "data.features", "data.categorical", "data.groups")
# The value of `~key`, which resets the key to its default in the code.
RESET = "<reset>"
_UNQUOTED_STRING = re.compile(
    r"(?!(null|true|false|inf|nan)\Z)[a-z_/][\w./-]*\Z", re.ASCII | re.IGNORECASE
)


@dataclass(frozen=True)
class Override:
    key: str
    values: tuple[Any, ...]
    text: str

    @classmethod
    def from_values(cls, key: str, values: Iterable[Any]) -> Override:
        values = tuple(values)
        return cls(key, values, f"{key}={','.join(map(format_override_value, values))}")


def check_job_count(count: int, subject: str) -> None:
    if count > MAX_JOBS:
        number = f"{count:,}" if count < 10**15 else f"{Decimal(count):.1e}"
        raise InputError(
            f"{subject} expands to {number} jobs, and the limit is {MAX_JOBS:,}. "
            "Use fewer values, or split the study into several commands."
        )


def parse_override(text: str, catalog: Catalog) -> list[Override]:
    """Return one override, or one per key if a group's value is a dictionary."""
    key, equals, value = text.partition("=")
    key = key.lstrip("+")
    if key.lstrip("~").startswith(("hydra/", "hydra.")):
        raise InputError(
            f"{text}: kexp runs jobs itself, without Hydra's launchers and settings. Use --jobs N "
            "for local workers, --scheduler ADDRESS for a cluster, and --out DIR for the directory."
        )
    if key.startswith("~") and "." in key:
        return [Override(key[1:], (RESET,), text)]
    if not equals or not key or key.startswith("~"):
        raise InputError(f"{text!r} is not an override. Write KEY=VALUE, such as model=krr.")
    if key in (*PATH_KEYS, "experiment") and _is_file(value):
        return [Override.from_values(key, [value])]
    try:
        parsed = _get_parser().parse_override(text)
    except (HydraException, RecursionError) as error:
        if isinstance(error.__cause__, InputError):
            raise InputError(f"{text}: {error.__cause__}") from None
        if key in _TEXT_KEYS:
            return [Override.from_values(key, _split_names(value))]
        cause = str(error).partition("\n")[0] or "a character that needs quotes"
        raise InputError(
            f"Cannot read {text}: {cause}. Write a,b for a sweep, [a,b] for a list, "
            f"and \"{key}='...'\" for text with special characters."
        ) from None
    values = _expand_values(parsed, catalog)
    if key in _NAME_KEYS and "(" not in value and _has_float(values):
        return [Override.from_values(key, _convert_integers(_split_names(value)))]
    if not values:
        raise InputError(f"{text} gives no values. Check its start, stop and step, or its pattern.")
    if key in GROUPS and len(values) == 1 and isinstance(values[0], dict):
        return [Override.from_values(f"{key}.{name}", [item]) for name, item in values[0].items()]
    return [Override(key, tuple(values), text)]


def parse_group(texts: Iterable[str], group: str) -> Settings:
    """Parse overrides that must each set one key of `group` to one value."""
    settings = {}
    for override in (override for text in texts for override in parse_override(text, Catalog())):
        if not override.key.startswith(f"{group}.") or len(override.values) > 1:
            raise InputError(f"{override.text}: this command takes only {group}.KEY=VALUE.")
        settings[override.key.removeprefix(f"{group}.")] = override.values[0]
    return settings


def _is_file(text: str) -> bool:
    with suppress(OSError):  # the text exceeds the maximum file name length
        return expand_user(text).is_file()
    return False


def _expand_values(parsed: HydraOverride, catalog: Catalog) -> list[Any]:
    value = parsed.value()
    if isinstance(value, Glob):
        return value.filter(catalog.list_names(parsed.key_or_group))
    if isinstance(value, ChoiceSweep):
        values = [HydraOverride._convert_value(item) for item in value.list]
        return random.sample(values, len(values)) if value.shuffle else values
    if parsed.is_sweep_override():
        raise InputError(
            f"{parsed.input_line}: a grid cannot list an interval. "
            "Use range(start,stop,step) or logrange(first,last,count)."
        )
    return [value]


def _split_names(text: str) -> list[Any]:
    """Split file or column names that Hydra's grammar cannot parse, and keep them verbatim."""
    if len(text) == 1:
        return [text]
    is_list = text.startswith("[") and text.endswith("]")
    separator = r",(?![^(\[]*[)\]])"  # a comma, unless it is within brackets
    names = [n.strip(" '\"") for n in re.split(separator, text[1:-1] if is_list else text)]
    return [names] if is_list else names


def _has_float(value: Any) -> bool:
    return any(map(_has_float, value)) if isinstance(value, list) else isinstance(value, float)


def _convert_integers(names: Any) -> Any:
    if isinstance(names, list):
        return list(map(_convert_integers, names))
    return int(names) if re.fullmatch(r"0|-?[1-9][0-9]*", names) else names


def format_override_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(format_override_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{format_override_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return (
            value
            if _UNQUOTED_STRING.match(value)
            else QuotedString(value, Quote.single).with_quotes()
        )
    return "null" if value is None else str(value).lower()


def _build_range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """Use decimal arithmetic, so that range(0.1,0.5,0.1) contains exactly 0.3."""
    arguments = (0, start, step) if stop is None else (start, stop, step)
    if step == 0 or not all(map(math.isfinite, arguments)):
        raise InputError("range needs finite numbers, and a step other than 0.")
    first, end, stride = (Decimal(str(number)) for number in arguments)
    count = math.ceil((end - first) / stride)
    check_job_count(count, "this range")
    number_type = int if all(isinstance(number, int) for number in arguments) else float
    return ChoiceSweep(list=[number_type(first + i * stride) for i in range(count)])


def _build_logrange(first: int | float, last: int | float, count: int = 0) -> ChoiceSweep:
    """Return a geometric sequence including both endpoints, by default one value per decade."""
    if not (0 < first < math.inf and 0 < last < math.inf) or count < 0 or count == 1:
        raise InputError("logrange(first,last,count) needs first > 0, last > 0 and count >= 2.")
    low, high = math.log10(first), math.log10(last)
    count = count or max(2, round(abs(high - low)) + 1)
    check_job_count(count, "this range")
    exponents = (low + (high - low) * i / (count - 1) for i in range(count))
    return ChoiceSweep(list=[float(f"{10**exponent:.12g}") for exponent in exponents])


def _restore_parser_assertions() -> None:
    """Hydra's visitor consumes tokens inside `assert` statements, which `python -O` removes."""
    namespace: dict[str, Any] = {"__name__": overrides_visitor.__name__}
    source = inspect.getsource(overrides_visitor)
    exec(compile(source, overrides_visitor.__file__, "exec", optimize=0), namespace)
    vars(overrides_parser)["HydraOverrideVisitor"] = namespace["HydraOverrideVisitor"]


@cache
def _get_parser() -> OverridesParser:
    if not __debug__:
        _restore_parser_assertions()
    parser = OverridesParser.create()
    parser.functions.functions["range"] = _build_range
    parser.functions.register("logrange", _build_logrange)
    return parser
