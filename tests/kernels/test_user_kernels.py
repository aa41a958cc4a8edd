"""Every form of `kernel` and `cost`, through the estimators and the model file."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp

import kexp
from kexp.core.errors import InputError
from kexp.costs import ConsecutiveCost
from kexp.kernels import KERNELS, GaussianKernel, PeriodicKernel

_rng = np.random.default_rng(0)
X, X_TEST = _rng.uniform(-3, 3, (120, 2)), _rng.uniform(-3, 3, (30, 2))
Y = np.sin(X[:, 0]) + 0.1 * _rng.normal(size=len(X))


def compute_cauchy(X, Y, scale=1.0):
    return 1 / (1 + cdist(X, Y, "sqeuclidean") / scale**2)


@dataclass(frozen=True)
class CauchyKernel(kexp.Kernel):
    scale: float = 0.02
    amplitude: float = 2.0
    search_ranges = {"scale": (0.01, 100)}  # noqa: RUF012

    def __call__(self, X, Y):
        return self.amplitude * compute_cauchy(X, Y, self.scale)


def solve_precomputed(kernel, X, y, ridge):
    matrix = kernel(X, X) + ridge * np.eye(len(X))
    return kernel(X_TEST, X) @ linalg.solve(matrix, y, assume_a="pos")


def test_rational_quadratic_equals_a_precomputed_solve_on_3000_rows():
    inputs = np.random.default_rng(1).uniform(-3, 3, (3000, 2))
    y, kernel = np.sin(inputs.prod(axis=1)), gp.RationalQuadratic(0.8, 1.5, "fixed", "fixed")
    model = kexp.KernelRidge(kernel=kernel, ridge=0.01, fit_intercept=False).fit(inputs, y)
    assert_allclose(model.predict(X_TEST), solve_precomputed(kernel, inputs, y, 0.01), 0, 1e-5)
    assert model.chosen_ == {}


@pytest.mark.parametrize("solver", ["auto", "cholesky", "mixed", "lowrank", "cg", "nystrom"])
@pytest.mark.parametrize("kernel", [compute_cauchy, gp.Matern(2.0, "fixed"), PeriodicKernel(2, 9)])
def test_every_solver_that_needs_only_values_ignores_sigma(kernel, solver):
    model = kexp.Nystrom() if solver == "nystrom" else kexp.KernelRidge(solver=solver)
    model.set_params(kernel=kernel, sigma=0.01, ridge=0.1, fit_intercept=False).fit(X, Y)
    assert_allclose(model.predict(X_TEST), solve_precomputed(kernel, X, Y, 0.1), atol=1e-5)
    assert "kernel object" in model.get_ignored_params()["sigma"]


def test_a_streamed_gaussian_object_keeps_its_width():
    kernel = GaussianKernel(2.5)
    model = kexp.KernelRidge(kernel=kernel, ridge=0.1, fit_intercept=False, bounds=[-3, 3])
    model.partial_fit(X[:50], Y[:50]).partial_fit(X[50:], Y[50:])
    assert_allclose(model.predict(X_TEST), solve_precomputed(kernel, X, Y, 0.1), atol=1e-5)


def test_white_noise_adds_to_the_ridge_as_in_a_gaussian_process():
    kernel = gp.ConstantKernel(3, "fixed") * (gp.RBF(1.5, "fixed") + gp.WhiteKernel(0.1, "fixed"))
    model = kexp.KernelRidge(kernel=kernel, ridge=0.01, fit_intercept=False).fit(X, Y)
    expected = GaussianProcessRegressor(kernel, alpha=0.01).fit(X, Y).predict(X_TEST)
    assert_allclose(model.predict(X_TEST), expected, atol=1e-8)


def test_free_hyperparameters_reach_the_likelihood_of_scikit_learn():
    kernel = gp.RBF([1.0, 1.0], (0.1, 20)) * gp.RBF(50.0, "fixed")
    chosen = kexp.KernelRidge(kernel=kernel, fit_intercept=False).fit(X, Y).chosen_
    assert chosen.keys() == {"kernel.k1__length_scale", "ridge"}
    assert kernel.k1.length_scale == [1.0, 1.0]
    reference = GaussianProcessRegressor(gp.ConstantKernel() * kernel + gp.WhiteKernel())
    with pytest.warns(UserWarning, match="upper bound"):
        expected = reference.fit(X, Y).kernel_.k1.k2.k1.length_scale
    assert_allclose(chosen["kernel.k1__length_scale"], expected, rtol=0.03)


def test_search_ranges_are_tuned_and_the_model_is_saved_once_registered(tmp_path, request):
    model = kexp.KernelRidge(kernel=CauchyKernel()).fit(X, Y)
    assert model.score(X_TEST, np.sin(X_TEST[:, 0])) > 0.97
    expected = CauchyKernel(model.chosen_["kernel.scale"], amplitude=2.0)
    assert model.function_.basis.kernel == expected
    with pytest.raises(InputError, match="not registered"):
        kexp.save_model(tmp_path / "model.npz", model)
    kexp.register_kernel("tuned_cauchy")(CauchyKernel)
    request.addfinalizer(lambda: KERNELS.unregister("tuned_cauchy"))
    kexp.save_model(tmp_path / "model.npz", model)
    assert_array_equal(kexp.load_model(tmp_path / "model.npz")[0].predict(X), model.predict(X))
    named = kexp.KernelRidge(kernel="tuned_cauchy").fit(X, Y)
    assert named.chosen_["scale"] == pytest.approx(expected.scale, rel=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_periodic_plus_linear_extrapolates(seed):
    rng = np.random.default_rng(seed)
    period, noise = 10 ** rng.uniform(-2, 2), 10 ** rng.uniform(-2, -0.5)
    span, phases = period * rng.uniform(*[(2.1, 3.5), (4, 15)][seed % 2]), rng.uniform(0, 7, 2)

    def compute_signal(x):
        angle = 2 * np.pi * x / period
        return np.sin(angle + phases[0]) + seed % 3 * np.sin(2 * angle + phases[1]) + 5 * x / span

    x, later = rng.uniform(0, span, 150), np.linspace(span, 1.5 * span, 100)
    model = kexp.KernelRidge(kernel="periodic+linear")
    model.fit(x[:, None], compute_signal(x) + noise * rng.normal(size=len(x)))
    assert np.mean((model.predict(later[:, None]) - compute_signal(later)) ** 2) ** 0.5 < noise
    assert model.chosen_.keys() == {"periodic.sigma", "periodic.period", "linear.weight", "ridge"}
    assert model.chosen_["periodic.period"] == pytest.approx(period, rel=0.01)


def test_the_periodic_kernel_matches_scikit_learn_in_one_input():
    x = X[:, :1]
    assert_allclose(PeriodicKernel(0.7, 2.3)(x, x[:9]), gp.ExpSineSquared(0.7, 2.3)(x, x[:9]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kexp.KernelRidge(kernel=cdist), "cdist is not positive semidefinite"),
        (kexp.KernelRidge(kernel=lambda X, Y: X @ (Y + 1).T), "not symmetric"),
        (kexp.KernelRidge(kernel=gp.RBF([1, 1, 1])), "cannot be evaluated"),
        (kexp.KernelRidge(kernel=gp.WhiteKernel() * gp.DotProduct()), "differs between rows"),
        (kexp.KernelRidge(kernel=GaussianKernel), "Pass an instance"),
        (kexp.KernelRidge(kernel="periodic+"), "must be one of"),
        (kexp.KernelRidge(kernel=compute_cauchy, solver="fourier"), "needs the Gaussian kernel"),
        (kexp.RandomFourierRidge(kernel=compute_cauchy), "has no spectrum"),
        (kexp.KernelRidge(cost=abs), "or a cost object"),
    ],
)
def test_invalid_values_name_the_cause(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y)


class AutoregressiveCost(kexp.Cost):
    def build_coupling(self, row_count):
        return sparse.eye_array(row_count) - 0.5 * sparse.eye_array(row_count, k=-1)


@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "gaussian*periodic+linear"},
        {"kernel": 2 * gp.Matern(nu=2.5) ** 2 + gp.WhiteKernel(0.01, "fixed")},
        {"cost": ConsecutiveCost(0.5, 2)},
        {"cost": AutoregressiveCost()},
    ],
)
def test_a_saved_model_predicts_the_same(params, tmp_path):
    model = kexp.KernelRidge(**params).fit(X[:50], Y[:50])
    kexp.save_model(tmp_path / "model.npz", model)
    loaded = kexp.load_model(tmp_path / "model.npz")[0]
    assert_array_equal(loaded.predict_interval(X_TEST), model.predict_interval(X_TEST))
    assert loaded.kernel == model.kernel
    assert loaded.cost in (model.cost, f"{__name__}.AutoregressiveCost")


def test_a_callable_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="Cannot save the callable compute_cauchy"):
        kexp.save_model(tmp_path / "model.npz", kexp.KernelRidge(kernel=compute_cauchy).fit(X, Y))
    assert not list(tmp_path.iterdir())


def test_a_cost_object_is_tuned_like_its_name():
    named = kexp.KernelRidge(cost="consecutive", penalty=0.5, lag=2).fit(X[:50], Y[:50])
    model = kexp.KernelRidge(cost=ConsecutiveCost(0.5, 2)).fit(X[:50], Y[:50])
    assert model.chosen_ == named.chosen_
    assert_array_equal(model.predict(X_TEST), named.predict(X_TEST))
