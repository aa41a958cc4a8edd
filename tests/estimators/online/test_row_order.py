"""When a filter shuffles its rows, and how its trial runs treat groups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kexp
from kexp.config.settings import resolve_model
from kexp.core.training_set import TrainingSet
from kexp.model_selection.filter_search import split_trial_folds
from tests.estimators.online.cases import (
    FILTERS,
    create_explicit_filter,
    create_filter,
    generate_rows,
)

GRADIENT_FILTERS = ["LMS", "NLMS", "RLMS", "KLMS", "KRLMS", "QKLMS", "CMAC"]
X, Y = generate_rows(120)


@pytest.mark.parametrize("name", GRADIENT_FILTERS)
def test_a_sorted_table_is_fitted_as_well_as_a_shuffled_one(name):
    inputs = np.linspace(0, 1, 200)[:, None]
    y = np.sin(5 * inputs[:, 0]) + np.random.default_rng(0).normal(0, 0.3, 200)
    order = np.random.default_rng(1).permutation(200)
    expected = create_filter(name, shuffle=False).fit(inputs[order], y[order]).score(inputs, y)
    assert create_filter(name).fit(inputs, y).score(inputs, y) > expected - 0.1


@pytest.mark.parametrize("name", FILTERS)
def test_only_fit_with_an_automatic_step_shuffles(name):
    is_shuffled = name in GRADIENT_FILTERS
    for automatic, expected in [
        (create_filter(name).fit(X, Y), create_filter(name, shuffle=is_shuffled).fit(X, Y)),
        (create_filter(name).partial_fit(X, Y), create_filter(name, shuffle=False).fit(X, Y)),
        (
            create_explicit_filter(name).fit(X, Y),
            create_explicit_filter(name, shuffle=False).fit(X, Y),
        ),
    ]:
        assert_array_equal(automatic.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("task", "is_ordered", "overrides", "expected"),
    [
        ("regression", True, {}, False),
        ("regression", True, {"shuffle": True}, True),
        ("regression", False, {}, "auto"),
        ("classification", True, {}, "auto"),
    ],
)
def test_a_run_keeps_the_order_of_a_series(task, is_ordered, overrides, expected):
    resolved = resolve_model("klms", {"_target_": "kexp.KLMS"}, overrides, task, is_ordered)
    assert resolved.choice.settings["shuffle"] == expected


def test_a_run_keeps_the_order_of_a_series_inside_a_pipeline():
    file = {"_target_": "sklearn.pipeline.Pipeline", "steps": [["lms", {"_target_": "kexp.LMS"}]]}
    settings = resolve_model("pipeline", file, {}, "regression", True).choice.settings
    assert settings["steps"][0][1]["shuffle"] is False


def test_trial_folds_hold_out_whole_groups():
    folds = split_trial_folds(TrainingSet(X, Y[:, None], groups=np.arange(120) % 13), 100, True, 0)
    assert sum(len(test) for _, test in folds) == 100
    assert all(set(train.groups).isdisjoint(test.groups) for train, test in folds)


def generate_groups():
    """Each group is a tight cluster with its own offset, which a narrow kernel memorizes."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    inputs = rng.uniform(-3, 3, (40, 1))[groups] + rng.normal(0, 1e-3, (320, 1))
    return inputs, inputs[:, 0] + rng.normal(size=40)[groups], groups


def test_groups_stop_a_filter_from_memorizing():
    inputs, y, groups = generate_groups()
    grouped, plain = (kexp.KLMS().fit(inputs, y, labels) for labels in (groups, None))
    assert grouped.chosen_["sigma"] > 5 * plain.chosen_["sigma"]
    traced = kexp.KLMS()
    traced.learning_curve(inputs, y, inputs, y, groups=groups)
    assert traced.chosen_ == grouped.chosen_


def test_a_classifier_forwards_groups():
    inputs, y, groups = generate_groups()
    expected = kexp.KLMS(shuffle=True).fit(inputs, np.sign(y), groups).chosen_
    classifier = kexp.Classifier(kexp.KLMS())
    assert classifier.fit(inputs, y > 0).estimator_.chosen_ != expected
    assert classifier.fit(inputs, y > 0, groups=groups).estimator_.chosen_ == expected
    classifier.learning_curve(inputs, y > 0, inputs, y > 0, groups=groups)
    assert classifier.estimator_.chosen_ == expected
