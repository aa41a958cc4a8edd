"""The kernel filters take every value of `kernel`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF

import kexp
from kexp.kernels import GaussianKernel
from tests.estimators.online.cases import (
    BUDGET_FILTERS,
    compute_rmse,
    create_explicit_filter,
    create_filter,
    generate_rows,
)

X, Y = generate_rows(300)
X_TEST, Y_TEST = generate_rows(20, seed=1)
KERNEL_FILTERS = ["KLMS", "KRLMS", "QKLMS", "KRLS", *BUDGET_FILTERS]


def compute_gaussian(A, B):
    return np.exp(-cdist(A, B, "sqeuclidean") / (2 * 0.8**2))


@pytest.mark.parametrize("name", KERNEL_FILTERS)
@pytest.mark.parametrize("kernel", [GaussianKernel(0.8), RBF(0.8, "fixed"), compute_gaussian])
def test_an_object_gives_the_model_of_its_name(name, kernel):
    expected = create_explicit_filter(name).fit(X, Y).predict(X_TEST)
    model = create_explicit_filter(name, kernel=kernel, sigma="auto").fit(X, Y)
    assert_allclose(model.predict(X_TEST), expected, atol=1e-8)
    assert model.chosen_ == {}


@pytest.mark.parametrize("name", KERNEL_FILTERS)
def test_a_sum_is_tuned_and_continues_after_loading(name, tmp_path):
    model = create_filter(name, kernel="gaussian+linear", epochs=3).fit(X[:60], Y[:60])
    assert {"gaussian.sigma", "linear.weight"} <= model.chosen_.keys()
    kexp.save_model(tmp_path / "model.npz", model)
    loaded = kexp.load_model(tmp_path / "model.npz")[0].partial_fit(X, Y)
    assert_allclose(loaded.predict(X_TEST), model.partial_fit(X, Y).predict(X_TEST))
    assert compute_rmse(loaded.predict(X_TEST), Y_TEST) < 0.25 * Y_TEST.std()


def test_a_period_is_tuned():
    t = np.random.default_rng(0).uniform(0, 20, (150, 1))
    model = kexp.KRLST(kernel="periodic", max_centers=20).fit(t, np.sin(2 * np.pi * t[:, 0] / 3))
    assert model.chosen_["period"] == pytest.approx(3, rel=0.01)
    assert model.predict([[30.75]]) == pytest.approx(1, abs=0.05)


def test_random_features_take_a_kernel_object():
    models = (
        kexp.RLS(n_frequencies=9, ridge=0.1, **k)
        for k in ({"sigma": 0.8}, {"kernel": GaussianKernel(0.8)})
    )
    assert_allclose(*(model.fit(X, Y).predict(X_TEST) for model in models))
