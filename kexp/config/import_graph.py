"""The user modules that a module imports, directly or indirectly.

They are found in the source, and nothing is executed. `sys.modules` would miss an import inside a
function that has not run yet, and would differ between processes.
"""

import ast
import hashlib
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

_IMPORT_FUNCTIONS = {"import_module", "__import__", "run_module"}
_FILE_LOADERS = {"spec_from_file_location", "SourceFileLoader", "run_path"}


@dataclass
class ImportedCode:
    # By module name and not by path, so that a copy on another machine has the same digests.
    module_digests: dict[str, str] = field(default_factory=dict)
    distribution_versions: dict[str, str] = field(default_factory=dict)


def find_imported_code(modules: Iterable[str], excluded_packages: Collection[str]) -> ImportedCode:
    """Follow the imports of `modules`, but not into the standard library or a distribution."""
    code, pending, visited = ImportedCode(), set(modules), set()
    while pending:
        visited.add(name := pending.pop())
        package = name.partition(".")[0]
        if package in excluded_packages or (package_spec := _find_spec(package)) is None:
            continue
        if _is_standard_library(package_spec):
            continue
        if _is_in_site_packages(package_spec) and (versions := _get_versions(package)):
            code.distribution_versions |= versions
        elif _find_spec(name) is not None:
            code.module_digests[name], imported = _scan_module(name)
            pending |= imported - visited
    return code


@cache
def _find_spec(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would execute_job a submodule's parent packages."""
    parent, _, child = name.rpartition(".")
    if not parent:
        with suppress(ImportError, ValueError):
            return None if name == "__main__" else find_spec(name)
        return None
    parent_spec = _find_spec(parent)
    namespace = ModuleSpec(name, None, is_package=True)
    directories = []
    for directory in (parent_spec and parent_spec.submodule_search_locations) or []:
        finder = pkgutil.get_importer(directory)
        if finder is not None and (spec := finder.find_spec(child)) is not None:
            if spec.loader is not None:
                return spec
            directories += spec.submodule_search_locations or []
    namespace.submodule_search_locations = directories
    return namespace if directories else None


def _is_standard_library(spec: ModuleSpec) -> bool:
    """The name is insufficient: a user's statistics.py shadows the standard module."""
    if spec.name not in sys.stdlib_module_names:
        return False
    library = Path(sysconfig.get_path("stdlib"))
    is_source = spec.has_location and str(spec.origin).endswith(".py")
    return not is_source or Path(str(spec.origin)).is_relative_to(library)


def _is_in_site_packages(spec: ModuleSpec) -> bool:
    """False for an editable install, whose source changes while its version does not."""
    directories = [*site.getsitepackages(), site.getusersitepackages()]
    locations = spec.submodule_search_locations or [str(spec.origin)]
    parents = {Path(location).parent.resolve() for location in locations}
    return parents <= {Path(directory).resolve() for directory in directories}


_get_distributions = cache(metadata.packages_distributions)


@cache
def _get_versions(package: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in _get_distributions().get(package, [])}


@cache
def _scan_module(name: str) -> tuple[str, frozenset[str]]:
    """A module's digest, and the names that it may import, with their parent packages.

    The cache keeps a long-lived worker from reporting an edit that it has not loaded.
    """
    spec = _find_spec(name)
    assert spec is not None
    content, imported = b"", {name}
    # An unreadable or invalid module fails the job, if the job imports it.
    with suppress(OSError, SyntaxError, ValueError):
        if spec.has_location:
            content = spec.loader.get_data(spec.origin)  # type: ignore[union-attr]
            is_package = spec.submodule_search_locations is not None
            package = name if is_package else name.rpartition(".")[0]
            for node in ast.walk(ast.parse(content)):
                with suppress(ImportError):  # a relative import beyond the top-level package
                    imported.update(_list_imports(node, package, Path(str(spec.origin)).parent))
    parts = [module.split(".") for module in imported]
    names = {".".join(part[: end + 1]) for part in parts for end in range(len(part))}
    return hashlib.sha256(content).hexdigest(), frozenset(names)


def _list_imports(node: ast.AST, package: str, directory: Path) -> Iterator[str]:
    """The modules that `node` may import. It is in a file of `package`, in `directory`."""
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            yield (parent := resolve_name("." * level + (module or ""), package))
            for alias in aliases:
                if alias.name == "*":  # `__all__` may name submodules
                    yield from _list_submodules(parent)
                else:
                    yield f"{parent}.{alias.name}"
        case ast.Call(func=ast.Name(id=function) | ast.Attribute(attr=function), args=arguments):
            if function in _IMPORT_FUNCTIONS | _FILE_LOADERS:
                yield from _list_dynamic_imports(function, arguments, package, directory)


def _list_dynamic_imports(
    function: str, arguments: list[ast.expr], package: str, directory: Path
) -> Iterator[str]:
    match arguments:
        case [ast.Constant(value=str(name)), *_] if function in _IMPORT_FUNCTIONS:
            yield resolve_name(name, package)
        case _:
            # The name is known only at run time, so include every module in this directory.
            for name in _list_directory([str(directory)], f"{package}." if package else ""):
                yield name
                yield from _list_submodules(name)


def _list_submodules(package: str) -> Iterator[str]:
    spec = _find_spec(package)
    directories = list((spec and spec.submodule_search_locations) or [])
    for name in _list_directory(directories, f"{package}."):
        yield name
        yield from _list_submodules(name)


def _list_directory(directories: list[str], prefix: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(directories, prefix)]
