"""Digests of the inputs of a job besides its config: the source code and library versions."""

import hashlib
import json
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from kexp.config import import_graph
from kexp.core.targets import import_target
from kexp.datasets import LargeFile

_LIBRARIES = ("kexp", "numpy", "scipy", "scikit-learn", "pandas", "numba", "finufft", "hydra-core")
# Their import names. Looking up a package's distribution is slow, and these need none.
_LIBRARY_PACKAGES = {"kexp", "numpy", "scipy", "sklearn", "pandas", "numba", "finufft", "hydra"}


def compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def compute_content_digest(contents: Iterable[bytes | LargeFile]) -> str:
    return compute_digest(
        [
            hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content.sha256
            for content in contents
        ]
    )


@cache
def get_library_versions() -> dict[str, str]:
    installed = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # FINUFFT is not on every platform
            installed[name] = metadata.version(name)
    return installed


@cache
def _compute_package_digest(package: str) -> str:
    """Hash every Python file of an imported package, or the one file of a module."""
    module = sys.modules[package]
    directories = getattr(module, "__path__", None)
    if directories is None:
        files = [Path(str(module.__file__))]
    else:
        files = [
            file for directory in directories for file in sorted(Path(directory).rglob("*.py"))
        ]
    return compute_content_digest(file.read_bytes() for file in files if file.is_file())


@cache
def _find_code(targets: tuple[str, ...]) -> tuple[frozenset[str], import_graph.ImportedCode]:
    """Return the packages that define `targets`, and the code that user modules import."""
    definitions = [import_target(target) for target in targets]
    bases = [base for item in definitions for base in getattr(item, "__mro__", [item])]
    modules = {getattr(base, "__module__", "builtins") for base in bases}
    packages = {name.partition(".")[0] for name in modules} - {"sklearn", *sys.stdlib_module_names}
    modules |= {target.rpartition(".")[0] for target in targets}
    return frozenset({"kexp", *packages}), import_graph.find_imported_code(
        modules, _LIBRARY_PACKAGES
    )


@cache
def compute_source_digest(targets: tuple[str, ...]) -> str:
    """Hash kexp's source, the packages of `targets`, and the user modules they import."""
    packages, imported = _find_code(targets)
    return compute_digest(
        [{name: _compute_package_digest(name) for name in packages}, imported.module_digests]
    )


def get_dependency_versions(targets: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of the libraries, and of the distributions that user modules import."""
    return get_library_versions() | _find_code(targets)[1].distribution_versions
