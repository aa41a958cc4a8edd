"""With automatic settings or missing values, each target is fitted independently."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kexp
from tests.estimators.catalog import parametrize_models

BATCH_MODELS = {
    "krr": kexp.KernelRidge(),
    "rff": kexp.RandomFourierRidge(n_frequencies=50),
    "nystrom": kexp.Nystrom(n_centers=40),
    "kcmac": kexp.KernelCMAC(levels=32),
    "mse": kexp.LeastSquares(degree=3, ridge="auto"),
}
FILTERS = {"klms": kexp.KLMS(), "rls": kexp.RLS(), "cmac": kexp.CMAC(levels=32)}


def make_targets(has_missing):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (150, 2))
    Y = np.column_stack([np.sin(2 * X[:, 0]) * X[:, 1], X[:, 0] + rng.normal(size=150)])
    if has_missing:
        Y[::5, 0] = Y[1::3, 1] = np.nan
    return X, Y


def fit_single_target(model, X, y):
    return clone(model).fit(X[~np.isnan(y)], y[~np.isnan(y)])


@pytest.mark.parametrize("has_missing", [False, True])
@parametrize_models(BATCH_MODELS | FILTERS)
def test_each_target_equals_its_own_fit(model, has_missing, tmp_path):
    X, Y = make_targets(has_missing)
    joint = clone(model).fit(X, Y)
    kexp.save_model(tmp_path / "model.npz", joint)
    loaded, _ = kexp.load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(X), joint.predict(X))
    for index, y in enumerate(Y.T):
        single_target = fit_single_target(model, X, y)
        assert_allclose(joint.predict(X)[:, index], single_target.predict(X), atol=1e-9)
        assert {
            key: values[index] for key, values in joint.chosen_.items()
        } == single_target.chosen_
        if hasattr(model, "predict_interval"):
            actual = np.array(loaded.predict_interval(X))[..., index]
            assert_allclose(actual, single_target.predict_interval(X))
        if hasattr(single_target, "coef_"):
            assert_allclose(loaded.coef_[index], single_target.coef_)


def test_given_settings_use_every_row_that_has_the_target():
    X, Y = make_targets(has_missing=True)
    model = kexp.KernelRidge(sigma=1, ridge=0.1)
    mean, std = clone(model).fit(X, Y).predict(X, return_std=True)
    expected = fit_single_target(model, X, Y[:, 1]).predict(X, return_std=True)
    assert_allclose([mean[:, 1], std[:, 1]], expected)


@parametrize_models({"krr": kexp.KernelRidge(), "klms": kexp.KLMS()})
def test_streams_are_tuned_per_target(model):
    X, Y = make_targets(has_missing=False)
    joint, single_target = clone(model), clone(model)
    for chunk in np.array_split(np.arange(len(X)), 3):
        joint.partial_fit(X[chunk], Y[chunk])
        single_target.partial_fit(X[chunk], Y[chunk, 0])
    assert_allclose(joint.predict(X)[:, 0], single_target.predict(X), atol=1e-9)


def test_learning_curve_ends_at_the_mean_test_error():
    X, Y = make_targets(has_missing=True)
    model = kexp.KLMS()
    curve = model.learning_curve(X[:100], Y[:100], X[100:], Y[100:])
    expected = np.nanmean((model.predict(X[100:]) - Y[100:]) ** 2, axis=0).mean()
    assert curve.test_errors[-1] == pytest.approx(expected)


def test_classes_share_their_settings():
    X, _ = make_targets(has_missing=False)
    model = kexp.Classifier(kexp.KernelRidge()).fit(X, np.digitize(X[:, 0], [-1, 1]))
    assert np.ndim(model.estimator_.chosen_["ridge"]) == 0


def test_a_target_without_values_is_rejected():
    X, Y = make_targets(has_missing=False)
    Y[:, 1] = np.nan
    with pytest.raises(kexp.InputError, match="Target 1 is missing in every"):
        kexp.KernelRidge().fit(X, Y)
    with pytest.raises(ValueError, match="y contains NaN"):
        kexp.KernelRidge().fit(X, Y[:, 1])
