"""The class hierarchy and the docstrings of the names that `kexp` exports."""

import doctest
import inspect
import re

import pytest
from sklearn.base import BaseEstimator

import kexp

EXPORTS = {name: getattr(kexp, name) for name in kexp.__all__}
ESTIMATOR_NAMES = [
    name
    for name, value in EXPORTS.items()
    if inspect.isclass(value) and issubclass(value, BaseEstimator)
]
FUNCTION_NAMES = [name for name, value in EXPORTS.items() if inspect.isroutine(value)]
MAX_KEXP_CLASSES = 3


def parse_sections(name):
    """Return the text of each numpydoc section, by its title."""
    _, *parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(EXPORTS[name]) or "")
    return {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def test_the_exports_include_estimators_and_functions():
    assert {"KernelRidge", "KLMS", "Classifier"} <= set(ESTIMATOR_NAMES)
    assert {"save_model", "load_model", "register_kernel"} <= set(FUNCTION_NAMES)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_the_class_hierarchy_is_shallow(name):
    classes = [base for base in EXPORTS[name].__mro__ if base.__module__.startswith("kexp.")]
    assert 1 <= len(classes) <= MAX_KEXP_CLASSES, classes


@pytest.mark.parametrize("name", ESTIMATOR_NAMES + FUNCTION_NAMES)
def test_the_docstring_has_the_required_sections(name):
    required = {"Parameters", "References", "Examples"}
    if name in ESTIMATOR_NAMES:
        required.add("Attributes")
    sections = parse_sections(name)
    assert not {title for title in required if not sections.get(title)}
    headings = re.findall(r"(?m)^\**(\w+(?:, \w+)*)(?: :|$)", sections["Parameters"])
    documented = {parameter for heading in headings for parameter in heading.split(", ")}
    assert documented == set(inspect.signature(EXPORTS[name]).parameters)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES + FUNCTION_NAMES)
def test_the_docstring_examples_run(name, tmp_path, monkeypatch, restore_registries):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(EXPORTS[name]) or ""
    examples = doctest.DocTestParser().get_doctest(docstring, {"__name__": "__main__"}, name, "", 0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert results.attempted > results.skipped
    assert not results.failed, "".join(report)
