"""Free runs, against a literal loop over `predict`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.svm import SVR

import kexp
from kexp.core.errors import DivergedError
from kexp.estimators.differencing import Differencer, DifferenceRegressor
from kexp.estimators.per_target import PerTargetRegressor
from kexp.estimators.simulation.average import AverageRegressor
from kexp.estimators.simulation.free_run import Feedback, Simulator

# Two lags of each of two targets, and then one input.
LINKS = np.array([(0, 0, 1), (1, 0, 2), (2, 1, 1), (3, 1, 2)])
CENTER, SPREAD = np.array([0.1, 0.2, -0.3, 0.4, 0]), np.array([1.5, 2, 0.5, 3, 1])
FEEDBACK = Feedback(LINKS, np.column_stack([CENTER, SPREAD])[:4], np.array([[-1.0, -1], [1, 1]]))
KERNEL = {"sigma": 2.0, "ridge": 0.1}
COMPILED_MODELS = {
    "gaussian": kexp.KernelRidge(sigma=[1, 2, 3, 4, 5], ridge=0.1),
    "separate_targets": kexp.KernelRidge(sigma=2.0),
    "sum": kexp.KernelRidge(kernel="gaussian+linear", **KERNEL),
    "polynomial": kexp.KernelRidge(kernel="polynomial", **KERNEL),
    "rff": kexp.RandomFourierRidge(n_frequencies=20, **KERNEL),
    "nystrom": kexp.Nystrom(n_centers=20, **KERNEL),
    "average": AverageRegressor([kexp.LeastSquares(), kexp.LeastSquares(degree=3, ridge=1.0)]),
    "differences": DifferenceRegressor(
        kexp.KernelRidge(**KERNEL), Differencer([[0, 1]], [0, None], CENTER, SPREAD)
    ),
}
OTHER_MODELS = {
    "laplace": kexp.KernelRidge(kernel="laplace", **KERNEL),
    "external": PerTargetRegressor(SVR()),
}


@pytest.mark.parametrize("name", COMPILED_MODELS | OTHER_MODELS)
def test_a_free_run_equals_a_loop_over_predict(name):
    rng = np.random.default_rng(0)
    a, b, u = rng.normal(size=(3, 81))
    X = (np.column_stack([a[1:], a[:-1], b[1:], b[:-1], u[1:]]) - CENTER) / SPREAD
    model = (COMPILED_MODELS | OTHER_MODELS)[name].fit(X, 0.3 * np.tanh(X[:, [0, 2]] + X[:, 4:]))
    ticks, expected = np.r_[0:12, 13:14, 20:27], []
    for index, tick in enumerate(ticks):
        if tick - 1 not in ticks:
            lags = (X[index] * SPREAD + CENTER)[:4]
        expected.append(y := model.predict([(np.r_[lags, X[index, 4]] - CENTER) / SPREAD])[0])
        lags = np.array([y[0], lags[0], y[1], lags[2]])
    order = rng.permutation(len(ticks))
    for min_compiled_steps in 0, 100:
        simulator = Simulator(model, FEEDBACK, min_compiled_steps)
        assert simulator.is_compiled == (name in COMPILED_MODELS)
        outputs = simulator.simulate(X[order], ticks[order])
        assert_allclose(outputs, np.array(expected)[order], atol=1e-10)


def build_autoregression(coefficient, min_compiled_steps=0):
    X = np.random.default_rng(0).normal(size=(2000, 1))
    y = coefficient * X[:, 0] + np.random.default_rng(1).normal(0, 0.1, len(X))
    feedback = Feedback(np.array([(0, 0, 1)]), np.array([(0.0, 1.0)]), np.array([[-1.0], [1.0]]))
    return Simulator(kexp.LeastSquares().fit(X, y), feedback, min_compiled_steps)


@pytest.mark.parametrize("min_compiled_steps", [0, 1000])
def test_an_unstable_model_diverges_long_before_it_overflows(min_compiled_steps):
    with pytest.raises(DivergedError, match="free run diverged"):
        build_autoregression(1.1, min_compiled_steps).simulate(np.ones((100, 1)), np.arange(100))


@pytest.mark.parametrize("coefficient", [0.0, 0.8, 1.0])
def test_the_radius_follows_the_variance_of_an_autoregression(coefficient):
    simulator, X, ticks = build_autoregression(coefficient), np.zeros((40, 1)), np.arange(40)
    radius = simulator.compute_radius(X, ticks, simulator.simulate(X, ticks), 0.9)[:, 0]
    variance = lfilter([1], [1, -(coefficient**2)], np.full(40, 0.01))
    assert_allclose(radius, 1.645 * np.sqrt(variance), rtol=0.12)
    assert (np.diff(radius) >= 0).all()
