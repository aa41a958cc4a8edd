"""Which edits of a user's code change a job's ID."""

import shutil
import sys
from importlib import invalidate_caches, metadata
from pathlib import Path

import pytest

from kexp.config import cache_keys, import_graph
from tests.harness import TINY_OVERRIDES, read_csv, write_file


@pytest.fixture
def scan_imports(tmp_path, monkeypatch):
    """Scan a module as a new process would."""

    def clear_caches():
        invalidate_caches()
        import_graph._find_spec.cache_clear()
        import_graph._scan_module.cache_clear()

    def scan_imports(module, directory=tmp_path):
        clear_caches()
        with monkeypatch.context() as patch:
            patch.syspath_prepend(directory)
            return import_graph.find_imported_code([module], {"sklearn"})

    yield scan_imports
    clear_caches()


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("import gain", "gain.py"),
        ("def fit():\n    from gain import value", "gain.py"),
        ("try:\n    import absent\nexcept ImportError:\n    import gain", "gain.py"),
        ("import indirect", "gain.py"),
        ("from . import sibling", "own/models/sibling.py"),
        ("from ..shared import value", "own/shared.py"),
        ("", "own/__init__.py"),
        ("from library import module", "library/module.py"),
        ("from library import *", "library/module.py"),
        ("import library.module as alias", "library/__init__.py"),
        ("from namespace.inner.module import value", "namespace/inner/module.py"),
        ("import importlib\nimportlib.import_module('gain')", "gain.py"),
        ("from importlib import import_module\nimport_module(name)", "own/models/sibling.py"),
        ("import colorsys", "colorsys.py"),
    ],
)
def test_an_edit_of_an_imported_module_changes_the_digests(scan_imports, monkeypatch, source, path):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    for package in ("own", "own/models", "library"):
        write_file(f"{package}/__init__.py", "raise RuntimeError('must not be executed')")
    write_file("own/models/model.py", source)
    write_file("indirect.py", "import gain, indirect, own.models.model")
    write_file(path, "value = 1")
    before = scan_imports("own.models.model")
    write_file("unrelated.py", "value = 1")
    assert scan_imports("own.models.model") == before
    write_file(path, "value = 2")
    assert scan_imports("own.models.model") != before


def test_libraries_are_not_hashed_and_distributions_give_their_versions(scan_imports):
    write_file(
        "own.py", "import json, math, os.path, sys, sklearn.svm, yaml\nfrom jinja2 import utils"
    )
    code = scan_imports("own")
    assert set(code.module_digests) == {"own"}
    assert code.distribution_versions == {
        name: metadata.version(name) for name in ("PyYAML", "Jinja2")
    }


def test_imports_that_would_fail_do_not_stop_the_scan(scan_imports):
    write_file(
        "own.py", "def unused():\n    import invalid, absent.module\n    from .. import value"
    )
    write_file("invalid.py", "def (")
    assert set(scan_imports("own").module_digests) == {"own", "invalid"}


def test_a_copy_in_another_directory_has_the_same_digests(scan_imports):
    write_file("first/own.py", "import gain")
    write_file("first/gain.py", "value = 1")
    shutil.copytree("first", "second")
    first, second = (scan_imports("own", Path(name).absolute()) for name in ("first", "second"))
    assert first == second
    assert set(first.module_digests) == {"own", "gain"}


def test_builtin_models_scan_no_module(build_plan):
    build_plan("model=krr,svm", "data=xsinx")
    for target in ("kexp.KernelRidge", "sklearn.svm.SVR"):
        assert cache_keys._find_code((target,))[1] == import_graph.ImportedCode()


def test_a_result_is_reused_until_a_lazily_imported_module_changes(kexp):
    write_file("conf/model/custom.yaml", "_target_: custom.Model\n")
    write_file(
        "custom.py",
        "from sklearn.dummy import DummyRegressor\n"
        "class Model(DummyRegressor):\n"
        "    def predict(self, X):\n"
        "        from offsets import OFFSET\n"
        "        return super().predict(X) + OFFSET\n",
    )
    command = [
        "run",
        "-m",
        *TINY_OVERRIDES,
        "model=custom",
        "seed=0,1",
        "--config-dir",
        "conf",
        "--out",
        "o",
    ]
    write_file("offsets.py", "OFFSET = 0")
    kexp(*command).assert_ok()
    assert "2 already done" in kexp(*command, "--jobs", 2).assert_ok().text
    write_file("offsets.py", "OFFSET = 1000")
    assert ": 2 to run" in kexp(*command).assert_ok().text
    assert read_csv("o").rmse.min() > 900
