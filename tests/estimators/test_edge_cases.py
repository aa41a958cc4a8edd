"""Invariances, and degenerate data on which other libraries have been reported to fail."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from kexp import (
    Classifier,
    InputError,
    KernelCMAC,
    KernelRidge,
    LeastSquares,
    Nystrom,
    RandomFourierRidge,
    RBFNetwork,
)
from tests import reference
from tests.estimators.catalog import FIXED_MODELS, TUNED_MODELS, parametrize_models

for_every_model = parametrize_models(FIXED_MODELS | TUNED_MODELS)
SEEDS = st.integers(0, 2**32 - 1)


def make_problem(seed, row_count=60):
    """Inputs are multiples of 2⁻¹⁰, so that adding an offset or casting to float32 is exact."""
    X, y, X_test = reference.make_smooth_problem(seed, row_count, 2)
    return np.round(X * 1024) / 1024, y, np.round(X_test[:25] * 1024) / 1024


def fit_and_predict(model, X, y, X_test, weights=None):
    return clone(model).fit(X, y, weights).predict(X_test)


@for_every_model
@settings(max_examples=2)
@given(seed=SEEDS)
@example(seed=1)
def test_predictions_are_invariant_to_input_offset_and_float32(model, seed):
    X, y, X_test = make_problem(seed)
    expected = fit_and_predict(model, X, y, X_test)
    assert_allclose(fit_and_predict(model, X + 1e9, y, X_test + 1e9), expected, atol=1e-6)
    assert_allclose(
        fit_and_predict(model, X.astype("float32"), y, X_test.astype("float32")), expected
    )


@for_every_model
def test_integer_inputs_equal_float_inputs(model):
    X, y, X_test = (np.round(values * 3) for values in make_problem(2))
    as_integers = fit_and_predict(model, X.astype("int8"), y.astype("int8"), X_test.astype("int8"))
    assert_allclose(as_integers, fit_and_predict(model, X, y, X_test))


@for_every_model
@settings(max_examples=2)
@given(seed=SEEDS)
@example(seed=1)
def test_predictions_are_equivariant_to_target_offset_and_scale(model, seed):
    X, y, X_test = make_problem(seed)
    expected = fit_and_predict(model, X, y, X_test)
    assert_allclose(fit_and_predict(model, X, y + 1e9, X_test) - 1e9, expected, atol=1e-4)
    for scale in (1e9, 1e-9):
        assert_allclose(fit_and_predict(model, X, y * scale, X_test) / scale, expected, atol=1e-6)


@for_every_model
def test_a_constant_target_is_predicted_exactly(model):
    X, _, X_test = make_problem(3)
    assert_allclose(fit_and_predict(model, X, np.full(60, 0.1), X_test), 0.1, rtol=1e-12)


@for_every_model
def test_a_constant_input_does_not_change_the_score(model):
    X, y, _ = make_problem(4, row_count=200)
    padded = np.column_stack([X, np.full(200, 1234.1)])
    original_score, padded_score = (
        clone(model).fit(Z[:120], y[:120]).score(Z[120:], y[120:]) for Z in (X, padded)
    )
    # Random features and overlays are drawn for three inputs instead of two.
    is_redrawn = isinstance(model, RandomFourierRidge | KernelCMAC)
    assert padded_score == pytest.approx(original_score, abs=0.03 if is_redrawn else 1e-6)


@parametrize_models(TUNED_MODELS | {"mse": FIXED_MODELS["mse"]})
def test_a_tiny_input_is_not_a_constant(model):
    X = np.random.default_rng(5).uniform(-1, 1, (300, 2))
    y, X = X.sum(axis=1), X * [1, 1e-12]
    assert clone(model).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.97


@for_every_model
def test_collinear_wide_and_tiny_tables(model):
    X, y, _ = make_problem(6)
    collinear = np.column_stack([X, 3 * X[:, 0] - X[:, 1]])
    assert clone(model).fit(collinear, y).score(collinear, y) > 0.8 * clone(model).fit(X, y).score(
        X, y
    )
    wide = np.random.default_rng(6).normal(size=(8, 12))
    for inputs in (wide, X[:2], X[:1]):
        targets = y[: len(inputs)]
        errors = fit_and_predict(model, inputs, targets, inputs) - targets
        assert np.linalg.norm(errors) <= np.linalg.norm(targets - targets.mean()) * 1.01 + 1e-12


def test_collinear_inputs_with_a_large_offset():
    X, y, X_test = reference.make_smooth_problem(7, 60, 2)
    X3, test3 = (np.column_stack([Z, Z.sum(axis=1)]) + 1e9 for Z in (X, X_test))
    model = LeastSquares().fit(X3, y)
    assert model.solver_ == "qr, rank 2 of 3"
    assert_allclose(model.predict(test3), fit_and_predict(LeastSquares(), X, y, X_test), atol=1e-5)


@pytest.mark.parametrize("row_count", [500, 5000])
def test_every_solver_detects_collinearity_despite_an_offset(row_count):
    y = np.random.default_rng(7).random(row_count)
    X = np.column_stack([1.7e9 + y, 1.8 * (1.7e9 + y) + 32])
    assert_allclose(LeastSquares().fit(X, y).coef_, np.array([1, 1.8]) / (1 + 1.8**2), rtol=1e-5)
    X[:, 1] = 5
    assert "rank 1 of 2" in LeastSquares().fit(X, y).solver_


@pytest.mark.parametrize("ridge", [0, 1e-14])
@parametrize_models(
    {
        "krr": KernelRidge(sigma=0.4),
        "consecutive": KernelRidge(sigma=0.4, cost="consecutive", penalty=1e-9),
        "rff": RandomFourierRidge(sigma=0.4),
        "nystrom": Nystrom(sigma=0.4),
        "rbf_network": RBFNetwork(sigma=0.4),
        "mse": LeastSquares(degree=9),
        "kcmac": KernelCMAC(width=20, smoothing=0),
        "diagonal": KernelCMAC(width=20, smoothing=1, overlay="diagonal"),
    }
)
def test_duplicate_rows_give_their_mean(model, ridge):
    X = np.linspace(-2, 2, 8)[:, None]
    y = np.random.default_rng(8).normal(size=(3, 8))
    model = clone(model).set_params(ridge=ridge).fit(np.tile(X, (3, 1)), y.ravel())
    assert_allclose(model.predict(X), y.mean(axis=0), atol=1e-7)


def test_the_solver_label_reports_merged_rows_and_a_raised_ridge():
    X = np.tile(np.linspace(0, 1, 50), 2)[:, None]
    model = KernelRidge(sigma=1, ridge=0).fit(X, np.sin(X[:, 0]))
    assert model.solver_.startswith("cholesky, 50 duplicate rows merged, ridge raised to")
    assert_allclose(model.predict(X), np.sin(X[:, 0]), atol=1e-6)


@for_every_model
def test_predictions_far_from_the_data_are_finite(model):
    X, y, _ = make_problem(9)
    model = clone(model).fit(X, y)
    predictions = model.predict([[1e6, -1e6], [1e12, -1e12], [1e30, -1e30]])
    assert np.isfinite(predictions).all()
    if getattr(model, "kernel", "gaussian") != "linear" and not isinstance(
        model, LeastSquares | RandomFourierRidge
    ):
        assert_allclose(predictions, predictions[0])


@parametrize_models(
    {
        name: model
        for name, model in (FIXED_MODELS | TUNED_MODELS).items()
        if "consecutive" not in name
    }
)
def test_scaling_the_weights_divides_the_ridge(model):
    X, y, X_test = make_problem(10)
    weights = np.random.default_rng(10).uniform(0.5, 2, 60)
    scaled_model = clone(model).set_params(
        ridge=model.ridge if model.ridge == "auto" else model.ridge * 1e12
    )
    assert_allclose(
        fit_and_predict(scaled_model, X, y, X_test, weights * 1e12),
        fit_and_predict(model, X, y, X_test, weights),
        atol=1e-6,
    )


@parametrize_models(TUNED_MODELS)
def test_one_class_and_unseen_classes(model):
    X, y, X_test = make_problem(11)
    assert set(Classifier(model).fit(X, ["only"] * 60).predict(X_test)) == {"only"}
    classifier = Classifier(model).fit(X, np.where(y > 0.5, "high", "low"))
    assert classifier.score(X_test, ["other"] * len(X_test)) == 0


@pytest.mark.parametrize(
    ("model", "hint"),
    [
        (LeastSquares(degree=50), "model=krr"),
        (RandomFourierRidge(n_frequencies=1e12), "Lower model.n_frequencies"),
        (KernelCMAC(overlay="random", n_overlays=1e12), "modest model.n_overlays"),
    ],
)
def test_fits_above_the_memory_budget_are_rejected(model, hint):
    X, y, _ = reference.make_smooth_problem(12, 50, 100)
    with pytest.raises(InputError, match=rf"needs .* GB of memory.*{hint}"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [LeastSquares(degree=40), KernelRidge(kernel="polynomial", degree=40, sigma=1, ridge=1)],
)
def test_overflow_in_a_fit_is_an_error(model):
    X, y, _ = reference.make_smooth_problem(13, 50, 1)
    with pytest.raises(InputError, match="overflow"):
        model.fit(X * 1e12, y)


@for_every_model
def test_the_callers_arrays_may_change_after_the_fit(model):
    X, y, X_test = make_problem(14)
    expected, model = fit_and_predict(model, X, y, X_test), clone(model).fit(X, y)
    X *= 3
    assert_allclose(model.predict(X_test), expected)
    if not model.search_:
        with pytest.raises(InputError, match="have changed since the fit"):
            model.predict_interval(X_test)


def test_none_in_an_object_target_is_an_error():
    with pytest.raises(ValueError, match="y contains NaN"):
        KernelRidge().fit(np.eye(3), np.array([1, None, 2], object))


def test_a_prediction_that_overflows_is_an_error():
    X, y, _ = make_problem(15)
    with pytest.raises(InputError, match="overflows"):
        LeastSquares(degree=3).fit(X, y).predict([[1e300, -1e300]])


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_many_duplicates_are_merged_at_zero_ridge(solver):
    rng = np.random.default_rng(16)
    X, groups = rng.normal(size=(6, 2)), rng.integers(6, size=60_000)
    y = rng.normal(size=60_000)
    model = KernelRidge(sigma=0.3, ridge=0, solver=solver).fit(X[groups], y)
    assert "59994 duplicate rows merged" in model.solver_
    assert_allclose(model.predict(X), np.bincount(groups, y) / np.bincount(groups), atol=1e-6)
