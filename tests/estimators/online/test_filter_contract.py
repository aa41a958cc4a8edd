"""The filters' contract: streams, several targets, learning curves, classes, saving and errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

import kexp
from kexp.core.memory import LIMIT_VARIABLE
from kexp.filters import snapshots
from tests.estimators.online.cases import (
    BUDGET_FILTERS,
    FILTERS,
    LINEAR_FILTERS,
    compute_rmse,
    create_explicit_filter,
    create_filter,
    generate_dataset,
    generate_rows,
)

X_TEST, Y_TEST = generate_rows(50, seed=1)


@pytest.mark.parametrize(
    "model",
    [
        *map(create_explicit_filter, FILTERS),
        *(create_explicit_filter(name, n_frequencies=8, sigma=1) for name in LINEAR_FILTERS),
        kexp.NLMS(step=0.5),
        kexp.ConsecutiveRLS(ridge=1, penalty=-0.3, lag=5),
    ],
    ids=repr,
)
def test_any_chunks_give_the_model_of_one_pass(model):
    X, y = generate_rows(900)
    streamed = clone(model)
    for chunk in np.split(np.arange(len(X)), [1, 2, 4, 45, 46, 500]):
        inputs, targets = X[chunk], y[chunk]
        streamed.partial_fit(inputs, targets)
        inputs[:] = targets[:] = np.nan  # callers reuse their buffers
        streamed.predict(X_TEST)
    assert_allclose(streamed.predict(X_TEST), model.fit(X, y).predict(X_TEST), atol=1e-9)


@pytest.mark.parametrize("name", FILTERS)
def test_a_sufficient_first_chunk_fixes_the_auto_parameters(name):
    X, y = generate_rows(700)
    X[:4] = [[-2, -2], [-2, 2], [2, -2], [2, 2]]
    first = create_filter(name, shuffle=False).fit(X[:500], y[:500])
    streamed = create_filter(name).partial_fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
    assert streamed.chosen_ == first.chosen_
    assert_allclose(streamed.predict(X), first.partial_fit(X[500:], y[500:]).predict(X), atol=1e-9)


@pytest.mark.parametrize("name", FILTERS)
def test_the_reported_settings_give_the_same_model(name):
    X, y = generate_rows(150)
    X *= [1, 50]
    model = create_filter(name).fit(X, y)
    refitted = create_filter(name, **model.chosen_).fit(X, y)
    assert refitted.chosen_ == {}
    assert_allclose(refitted.predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("name", ["LMS", "NLMS", "RLMS"])
def test_an_automatic_step_survives_rows_far_larger_than_the_first_chunk(name):
    X = 100 * generate_rows(2000)[0]
    model = create_filter(name).partial_fit([[0, 0]], [0]).partial_fit(X, X @ [1, -2])
    assert_allclose(model.coef_, [1, -2], atol=0.01)


def test_a_stream_may_drift_far_from_its_first_chunk():
    X, y = generate_rows(200)
    drifting = create_explicit_filter("KLMS", fit_intercept=False).partial_fit(X[:5] - 1e7, y[:5])
    expected = create_explicit_filter("KLMS", fit_intercept=False).fit(X, y).predict(X_TEST)
    assert_allclose(drifting.partial_fit(X, y).predict(X_TEST), expected, atol=1e-7)


def test_cmac_rejects_a_chunk_outside_its_range_and_keeps_its_state():
    X, y = generate_rows(500)
    model, control = (kexp.CMAC(shuffle=True).partial_fit(X, y) for _ in range(2))
    with pytest.raises(kexp.InputError, match=r"Input 1 runs from .* not added.* as `bounds`"):
        model.partial_fit(X * [1, 2], y)
    assert_array_equal(*(m.partial_fit(X / 2, y).predict(X_TEST) for m in (model, control)))


def test_cmac_clips_rows_to_given_bounds():
    X, y = generate_rows(50)
    fits = [
        create_explicit_filter("CMAC").partial_fit(X, y).partial_fit(x, y)
        for x in (2 * X, (2 * X).clip(-2, 2))
    ]
    assert_array_equal(*(fit.predict(X_TEST) for fit in fits))


@pytest.mark.parametrize("name", FILTERS)
def test_several_targets_are_learned_independently(name):
    X, y = generate_rows(400)
    targets = np.column_stack([y, X[:, 0] ** 2])
    expected = [create_explicit_filter(name).fit(X, target).predict(X_TEST) for target in targets.T]
    assert_allclose(
        create_explicit_filter(name).fit(X, targets).predict(X_TEST).T, expected, atol=1e-10
    )


@pytest.mark.parametrize("name", FILTERS)
def test_the_learning_curve_scores_the_model_at_each_checkpoint(name):
    X, y = generate_rows(100)
    curve = create_explicit_filter(name).learning_curve(X, y, X_TEST, Y_TEST, points=3)
    fits = [create_explicit_filter(name).fit(X[:n], y[:n]) for n in (33, 66, 100)]
    assert curve.steps.tolist() == [33, 66, 100]
    assert_allclose(curve.test_errors, [compute_rmse(f.predict(X_TEST), Y_TEST) ** 2 for f in fits])


@pytest.mark.parametrize("name", FILTERS)
def test_the_curve_does_not_depend_on_snapshot_batching(name, monkeypatch):
    X, y = generate_rows(400)

    def compute_curve():  # over several passes, centers are merged as well as added
        return (
            create_explicit_filter(name)
            .set_params(epochs=4)
            .learning_curve(X, y, X_TEST, Y_TEST, points=20)
        )

    batched = compute_curve()
    monkeypatch.setattr(snapshots, "MAX_BATCH_VALUES", 0)
    assert_allclose(batched.test_errors, compute_curve().test_errors, rtol=1e-7)


def test_the_curve_lists_no_test_cells_that_would_not_fit_in_memory(monkeypatch):
    (X, y), test_rows = generate_rows(100), generate_rows(20_000, seed=1)
    expected = create_explicit_filter("CMAC").learning_curve(X, y, *test_rows, points=3).test_errors
    monkeypatch.setenv(LIMIT_VARIABLE, "0.005")
    monkeypatch.delattr("kexp.filters.cmac.sort_unique")
    assert_allclose(
        create_explicit_filter("CMAC").learning_curve(X, y, *test_rows, points=3).test_errors,
        expected,
    )


@pytest.mark.parametrize("name", FILTERS)
def test_classes_are_shuffled_and_their_curve_is_the_error_rate(name):
    dataset = generate_dataset("elongated")
    labels, test_labels = (np.array(["a", "b"])[y] for y in (dataset.y_train, dataset.y_test))
    model = kexp.Classifier(create_filter(name, epochs=2))
    curve = model.learning_curve(dataset.X_train, labels, dataset.X_test, test_labels)
    fitted = clone(model).fit(dataset.X_train, labels)
    assert (curve.errors.shape, curve.steps[-1]) == ((400, 1), 400)
    assert_array_equal(model.predict(dataset.X_test), fitted.predict(dataset.X_test))
    assert curve.test_errors[-1] == pytest.approx(1 - fitted.score(dataset.X_test, test_labels))
    assert curve.test_errors[-1] < 0.08


def test_shuffling_is_seeded_and_can_be_turned_off():
    rings = generate_dataset("rings")

    def compute_scores(**params):
        model = kexp.Classifier(kexp.KLMS(step=0.4, sigma=0.5, **params))
        return model.fit(rings.X_train, rings.y_train).decision_function(rings.X_test)

    assert_array_equal(compute_scores(), compute_scores(shuffle=True))
    assert not np.allclose(compute_scores(), compute_scores(random_state=1))
    assert np.mean((compute_scores() > 0) != rings.y_test) < 0.02
    assert np.mean((compute_scores(shuffle=False) > 0) != rings.y_test) > 0.4


def test_classes_are_shuffled_inside_a_pipeline_too():
    rings = generate_dataset("rings")
    model = kexp.Classifier(make_pipeline(StandardScaler(), kexp.KLMS(step=0.4, sigma=0.5)))
    assert model.fit(rings.X_train, rings.y_train).score(rings.X_test, rings.y_test) > 0.98


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_class_for_every_row_is_rejected():
    labels = np.arange(10**6)
    with pytest.raises(kexp.InputError, match=r"1,000,000 classes .* use regression"):
        kexp.Classifier(kexp.LMS()).fit(labels[:, None], labels)


def test_a_regressor_of_one_target_is_fitted_once_for_each_class():
    labels = np.digitize(Y_TEST, [0, 1])
    scores = [SVR().fit(X_TEST, np.where(labels == c, 1, -1)).predict(X_TEST) for c in range(3)]
    assert_allclose(kexp.Classifier(SVR()).fit(X_TEST, labels).decision_function(X_TEST).T, scores)


def test_three_classes_arrive_in_chunks():
    X = np.random.default_rng(0).normal(0, 0.3, (300, 2)) + np.tile(3 * np.eye(3, 2), (100, 1))
    y, model = np.tile([7, 8, 9], 100), kexp.Classifier(create_explicit_filter("KLMS"))
    model.partial_fit(X[:1], y[:1], classes=[7, 8, 9]).partial_fit(X[1:], y[1:])
    assert model.score(X, y) == 1


@pytest.mark.parametrize("name", ["LMS", "NLMS", "RLMS", "KLMS", "KRLMS", "QKLMS", "CMAC"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.filterwarnings("error")
def test_a_large_step_diverges_with_a_hint(name, method):
    model = create_explicit_filter(name, step=20)
    with pytest.raises(kexp.DivergedError, match=r"Lower model\.step, which is 20"):
        getattr(model, method)(*generate_rows(2000))
    with pytest.raises(NotFittedError):
        model.predict(X_TEST)


def test_a_filter_that_is_finite_but_exploding_has_diverged():
    X, y = np.ones((40, 1)), np.ones(40)
    # Each update multiplies the error by 1 − step, so at 2.1 it has grown only 45-fold.
    with pytest.raises(kexp.DivergedError):
        kexp.LMS(step=2.1, fit_intercept=False).fit(X, y)
    stable = kexp.LMS(step=1.9, fit_intercept=False).fit(X, y)
    assert stable.coef_ == pytest.approx(1 - 0.9**40)


def test_divergence_at_the_last_update_is_detected():
    X, y = generate_rows(100)
    X[-1] *= 1e3
    with pytest.raises(kexp.DivergedError):
        create_explicit_filter("LMS").fit(X, y)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_a_missing_value_is_not_reported_as_divergence(invalid_value):
    X, y = generate_rows(30)
    X[-1, 0] = invalid_value
    with pytest.raises(ValueError, match="Input X contains"):
        create_explicit_filter("LMS").fit(X, y)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("constant_input", [0.0, 0.7])
def test_rls_with_forgetting_survives_a_long_constant_input(intercept, constant_input):
    X, noise = generate_rows(300)[0], np.random.default_rng(0).normal(0, 0.01, 100_000)
    model = kexp.RLS(ridge=0.01, forgetting=0.9, fit_intercept=intercept)
    model.partial_fit(X, X @ [1, -1])
    model.partial_fit(np.full((len(noise), 2), constant_input), noise)  # 0.9⁻¹⁰⁰⁰⁰⁰ overflows
    assert_allclose(model.coef_, [1, -1], atol=0.02)
    assert_allclose(model.partial_fit(X, X @ [3, 2]).coef_, [3, 2], atol=1e-6)


@pytest.mark.parametrize("name", ["KLMS", "QKLMS", "KRLS"])
def test_a_dictionary_has_no_size_limit(name):
    X = np.arange(1200.0)[:, None]
    model = create_explicit_filter(name, sigma=0.2, fit_intercept=False).fit(X, np.ones(len(X)))
    assert_array_equal(model.centers_, X)
    assert model.predict(X[-1:]) == pytest.approx(model.predict(X[:1]), rel=1e-4)


@pytest.mark.parametrize("threshold", [1e-4, 1e-8, 0])
def test_krls_continues_learning_from_sorted_rows(threshold):
    X = np.linspace(0, 1, 1000)[:, None]
    y = np.sin(6 * X[:, 0])
    model = kexp.KRLS(sigma=0.03, threshold=threshold).fit(X, y)
    assert model.centers_.max() > 0.97
    assert compute_rmse(model.predict(X), y) < 0.05
    assert ("threshold raised" in model.solver_) == (threshold < 1e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kexp.KLMS(step=0.1, sigma=1), r"dictionary of .* centers needs .* model=qklms"),
        (kexp.KRLS(sigma=0.01, threshold=0.1), r"centers needs .* Raise model\.threshold"),
        (kexp.RLS(n_frequencies=10**6), r"2,000,001 weights needs .* model=nlms"),
        (kexp.LMS(n_frequencies=10**12), "weights needs .* frequencies"),
        (kexp.CMAC(overlay="full", width=10**6), r"needs .* model\.overlay=random"),
        (create_explicit_filter("CMAC", levels=10**6, width=50), "cells needs .* fewer overlays"),
    ],
    ids=repr,
)
def test_a_model_that_exceeds_memory_is_rejected(model, message, monkeypatch):
    monkeypatch.setenv("KEXP_MEMORY_GB", "0.0005")
    with pytest.raises(kexp.InputError, match=message):
        model.fit(*generate_rows(4000))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kexp.LMS(step=0), r"model\.step must be auto, or a number above 0"),
        (kexp.RLS(forgetting=1.5), "above 0 and at most 1"),
        (kexp.RLMS(cost="robust"), "output_variance or error_variance"),
        (kexp.NLMS(n_frequencies=5, kernel="linear"), "no spectrum"),
        (kexp.ConsecutiveRLS(penalty=-0.5, n_frequencies=5), "has no minimum"),
        (kexp.QKLMS(radius=[1, 2, 3]), "3 values, but the data has 2 inputs"),
    ],
    ids=repr,
)
def test_invalid_parameters_are_named(model, message):
    with pytest.raises(kexp.InputError, match=message):
        model.fit(*generate_rows(20))


def test_a_classifier_rejects_sample_weights_for_a_filter():
    with pytest.raises(kexp.InputError, match="takes no sample weights"):
        kexp.Classifier(kexp.LMS()).fit(X_TEST, Y_TEST > 0, sample_weight=np.ones(len(X_TEST)))


@pytest.mark.parametrize(
    ("model", "overrides"),
    [
        (kexp.LMS(), {"kernel": "laplace", "sigma": 3}),
        (kexp.RLS(n_frequencies=5, fit_intercept=False), {"standardize": False}),
        (kexp.KLMS(kernel="linear"), {"sigma": 3, "degree": 2}),
        (kexp.KRLS(kernel="polynomial"), {}),
        (kexp.CMAC(overlay="diagonal"), {"n_overlays": 3}),
    ],
    ids=repr,
)
def test_ignored_parameters_have_no_effect(model, overrides):
    assert model.get_ignored_params().keys() == overrides.keys()
    fits = [m.fit(X_TEST, Y_TEST) for m in (model, clone(model).set_params(**overrides))]
    assert_array_equal(*(fit.predict(X_TEST) for fit in fits))


@pytest.mark.parametrize("name", FILTERS)
def test_the_estimator_contract(name):
    # The width search is slow and shared, so not every filter repeats it.
    widths = {"KRLMS": {"sigma": 3}, "QKLMS": {"sigma": 3}, "CMAC": {"width": 256}}
    widths |= {name: {"sigma": 3} for name in BUDGET_FILTERS}
    check_estimator(create_filter(name, **widths.get(name, {})), on_skip=None)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_the_estimator_contract_for_classes():
    results = check_estimator(kexp.Classifier(kexp.LMS()), on_skip=None, on_fail=None)
    # A filter takes no sample weights, so the checks that pass them must fail.
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert all("sample_weight" in name for name in failed)


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_has_three_kexp_classes_in_its_mro(name):
    mro = type(create_filter(name)).__mro__
    names = [cls.__name__ for cls in mro if cls.__module__.startswith("kexp.")]
    assert names == [name, "Filter", "Regressor"]
