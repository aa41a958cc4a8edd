"""Shell completion of overrides and experiment names."""

from contextlib import suppress
from pathlib import Path

from kexp.config.catalog import GROUPS, Catalog, read_yaml
from kexp.core.errors import InputError
lazy from kexp.config.settings import PARAMETER_TABLES


def _open_catalog(config_dir: str | None) -> Catalog:
    with suppress(InputError):
        return Catalog(Path(config_dir) if config_dir else None)
    return Catalog()


def list_override_completions(prefix: str, config_dir: str | None) -> list[str]:
    key, equals, value = prefix.partition("=")
    group, dot, _ = key.partition(".")
    if equals:
        # A sweep completes its last value.
        start = prefix.removesuffix(value.rpartition(",")[2])
        is_group = key in (*GROUPS, "experiment")
        names = _open_catalog(config_dir).list_names(key) if is_group else []
        return [start + name for name in names]
    if dot and group in GROUPS:
        return [f"{group}.{name}=" for name in PARAMETER_TABLES[group]]
    return [f"{name}=" for name in (*GROUPS, "experiment", "seed")]


def list_reproduction_completions(config_dir: str | None) -> list[str]:
    files = _open_catalog(config_dir).list_files("experiment")
    return ["all", *sorted(name for name, file in files.items() if "report" in read_yaml(file))]
