"""The declared dependencies, and an installation that is read-only."""

import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
REQUIREMENTS = {item.name: item for item in map(Requirement, PROJECT["dependencies"])}
# Permissions do not bind root, so Numba's check of each cache directory is made to fail.
# Compilation is skipped: it is slow, and Numba looks for the directory before it compiles.
IMPORT_WITHOUT_CACHE = """
import importlib, pathlib, kexp
from numba.core import caching, dispatcher

def deny_access(self):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = deny_access
dispatcher.Dispatcher.compile = dispatcher.Dispatcher.disable_compile = lambda *_: None
root = pathlib.Path(kexp.__file__).parent
for path in root.rglob("*.py"):
    if any(text in path.read_text("utf-8") for text in ("@numba.", "@compile_loop")):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        print(importlib.import_module(name).__name__)
"""


@pytest.mark.parametrize(
    ("platform", "machine", "release", "has_wheel"),
    [
        ("linux", "x86_64", "6.8.0-45-generic", True),
        ("linux", "aarch64", "6.1.0+rpt-rpi-v8", True),
        ("linux", "ppc64le", "5.14.0", False),
        ("darwin", "arm64", "22.6.0", False),
        ("darwin", "x86_64", "22.6.0", False),
        ("darwin", "arm64", "23.0.0", True),
        ("darwin", "x86_64", "24.1.0", True),
        ("win32", "AMD64", "2022Server", True),
        ("win32", "x86", "10", False),
        ("win32", "ARM64", "11", False),
        ("freebsd14", "x86_64", "14.1-RELEASE", False),
    ],
)
def test_finufft_is_required_only_where_it_has_a_wheel(platform, machine, release, has_wheel):
    host = {"sys_platform": platform, "platform_machine": machine, "platform_release": release}
    assert REQUIREMENTS["finufft"].marker.evaluate(host) is has_wheel


def test_every_dependency_has_a_lower_bound_that_the_environment_meets():
    for name, requirement in REQUIREMENTS.items():
        assert ">=" in {specifier.operator for specifier in requirement.specifier}, name
        if requirement.marker is None or requirement.marker.evaluate():
            assert version(name) in requirement.specifier, name


def test_compiled_modules_import_without_a_writable_cache_directory():
    command = [sys.executable, "-c", IMPORT_WITHOUT_CACHE]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert result.returncode == 0, result.stderr
    assert "kexp.backends.compiled" in result.stdout and "kexp.filters.compiled" in result.stdout
