"""The defaults, on every generator and on degenerate data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kexp
from tests.estimators.online.cases import (
    FILTERS,
    LINEAR_FILTERS,
    compute_rmse,
    create_explicit_filter,
    create_filter,
    generate_dataset,
    generate_rows,
)

REGRESSION = ["xsinx", "sinxcosy", "cubic", "sine", "friedman", "mackey_glass", "fir", "lattice"]
CLASSES = ["elongated", "label_noise", "outliers", "rings", "moons", "spirals", "channel"]
KERNEL_FILTERS = FILTERS[5:9]
X, Y = generate_rows(120)
X_TEST, Y_TEST = generate_rows(60, seed=1)

pytestmark = pytest.mark.filterwarnings("error")
every_filter = pytest.mark.parametrize("name", FILTERS)


@every_filter
@pytest.mark.parametrize("source", REGRESSION + CLASSES)
def test_defaults_learn_on_every_generator(name, source):
    dataset = generate_dataset(source, n_train=15 if source == "cubic" else 256)
    if source in CLASSES:
        model = kexp.Classifier(create_filter(name)).fit(dataset.X_train, dataset.y_train)
        min_linear_accuracy = 0.4 if source in ("rings", "spirals") else 0.75
        assert model.score(dataset.X_test, dataset.y_test) > (
            min_linear_accuracy if name in LINEAR_FILTERS else 0.9
        )
    else:
        model = create_filter(name).fit(dataset.X_train, dataset.y_train)
        # Not every generator is linear. The lattice is sorted, and one pass forgets its start.
        learnable = name not in LINEAR_FILTERS and source != "lattice"
        assert model.score(dataset.X_test, dataset.y_test) > (0.45 if learnable else -0.4)


@pytest.mark.parametrize("name", LINEAR_FILTERS)
def test_random_features_make_a_linear_filter_nonlinear(name):
    sine = generate_dataset("sine", n_train=500)
    model = create_filter(name, n_frequencies=30).fit(sine.X_train, sine.y_train)
    assert compute_rmse(model.predict(sine.X_test), sine.y_test_noise_free) < 0.08
    assert model.chosen_["sigma"] > 0


def fit_predict(name, X=X, y=Y, X_test=X_TEST, **params):
    return create_filter(name, **params).fit(X, y).predict(X_test)


@every_filter
def test_predictions_are_equivariant_to_shifts_and_scales(name):
    inputs, test_inputs = (np.round(x * 64) for x in (X, X_TEST))  # exact in every type below
    expected = fit_predict(name, inputs, Y, test_inputs)
    assert compute_rmse(expected, Y_TEST) < 0.3 * Y_TEST.std()
    for transform in (lambda x: x + 1e9, np.float32, np.int64, lambda x: x * 2.0**-45):
        assert_allclose(
            fit_predict(name, transform(inputs), Y, transform(test_inputs)), expected, atol=1e-6
        )
    assert_allclose(fit_predict(name, inputs, Y + 1e9, test_inputs) - 1e9, expected, atol=1e-4)
    assert_allclose(fit_predict(name, inputs, Y * 1e9, test_inputs) / 1e9, expected, atol=1e-8)


@pytest.mark.parametrize("name", KERNEL_FILTERS)
def test_a_radial_kernel_is_invariant_to_a_shift_at_given_settings_too(name):
    inputs, test_inputs = (np.round(x * 1024) / 1024 for x in (X, X_TEST))
    shifted = create_explicit_filter(name).fit(inputs + 1e9, Y).predict(test_inputs + 1e9)
    assert_allclose(
        shifted, create_explicit_filter(name).fit(inputs, Y).predict(test_inputs), atol=1e-6
    )


@every_filter
def test_standardization_can_be_requested_at_given_settings(name):
    params = {} if name == "CMAC" else {"standardize": True}
    fits = [create_explicit_filter(name, **params).fit(X, y).predict(X_TEST) for y in (Y, Y + 1e9)]
    assert_allclose(fits[1] - 1e9, fits[0], atol=1e-5)


@every_filter
def test_a_constant_target_is_predicted(name):
    assert_array_equal(fit_predict(name, y=np.full(len(X), 1e9 + 0.1)), 1e9 + 0.1)


@every_filter
def test_a_constant_input_has_no_effect_and_a_tiny_one_is_used(name):
    for transform in (lambda x: np.insert(x, 1, 1e9 + 0.1, axis=1), lambda x: x * [1e-12, 1]):
        assert (
            compute_rmse(fit_predict(name, transform(X), Y, transform(X_TEST)), Y_TEST)
            < 0.3 * Y_TEST.std()
        )
    assert_allclose(fit_predict(name, np.ones_like(X)), Y.mean(), atol=0.2)


@pytest.mark.parametrize("name", KERNEL_FILTERS)
@pytest.mark.parametrize("outlier_count", [1, 200])
def test_distant_rows_do_not_disturb_the_bandwidth_search(name, outlier_count):
    inputs = generate_rows(400)[0]
    y = np.sin(2 * inputs[:, 0]) * inputs[:, 1]
    inputs[:outlier_count, 0] += 1e5
    assert create_filter(name).fit(inputs, y).score(inputs, y) > 0.8


@every_filter
def test_scales_whose_squares_overflow_or_underflow(name):
    for unit in (2.0**-600, 2.0**600):
        assert_allclose(fit_predict(name, X * unit, Y, X_TEST * unit), fit_predict(name), atol=1e-6)


@every_filter
def test_collinear_inputs(name):
    mixing = [[1, 2, 0, 1], [0, 0, 1, 1]]
    assert (
        compute_rmse(fit_predict(name, X @ mixing, Y, X_TEST @ mixing), Y_TEST)
        < 0.35 * Y_TEST.std()
    )


@every_filter
@pytest.mark.parametrize(("n", "input_count"), [(2, 1), (2, 3), (12, 40)])
def test_few_rows_are_fitted_better_than_by_their_mean(name, n, input_count):
    inputs, y = generate_rows(n, input_count=input_count)
    assert compute_rmse(fit_predict(name, inputs, y, inputs), y) < y.std()


@every_filter
def test_one_row_and_one_class(name):
    assert_array_equal(fit_predict(name, X[:1], Y[:1]), Y[0])
    assert set(kexp.Classifier(create_filter(name)).fit(X, ["a"] * len(X)).predict(X_TEST)) == {"a"}


@every_filter
def test_predictions_far_from_the_training_rows(name):
    model, far = create_filter(name).fit(X, Y), np.array([[1e6, -1e6], [1e150, -1e150]])
    if name in LINEAR_FILTERS:
        assert_allclose(model.predict(far), far @ model.coef_ + model.intercept_)
    elif name == "CMAC":
        assert_array_equal(model.predict(far), model.predict([[2, -2]] * 2))
    else:
        assert_allclose(model.predict(far), model.function_.offset[0])


@pytest.mark.parametrize("regularization", [0, 1e-14])
@pytest.mark.parametrize(
    ("name", "key", "params"),
    [
        ("RLS", "ridge", {}),
        ("RLS", "ridge", {"n_frequencies": 20, "sigma": 1}),
        ("KRLS", "threshold", {"sigma": 1}),
    ],
)
def test_duplicates_give_their_mean_without_regularization(name, key, params, regularization):
    distinct = generate_rows(4, input_count=6)[0]
    y = np.random.default_rng(0).normal(size=(5, 4))
    model = create_filter(name, **params, **{key: regularization}).fit(
        np.tile(distinct, (5, 1)), y.ravel()
    )
    assert_allclose(model.predict(distinct), y.mean(axis=0), atol=1e-6)
    if key == "ridge" and regularization == 0:
        assert "ridge raised" in model.solver_


def test_rls_stays_exact_on_inputs_far_from_zero():
    online = kexp.RLS(ridge=0).fit(X + 1e5, Y).predict(X_TEST + 1e5)
    assert_allclose(online, kexp.LeastSquares().fit(X, Y).predict(X_TEST), atol=1e-4)
