import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from kexp import (
    Classifier,
    KernelRidge,
    LeastSquares,
    Nystrom,
    RandomFourierRidge,
    RBFNetwork,
    datasets,
)
from tests.estimators.catalog import parametrize_models

SEEDS = st.integers(0, 2**32 - 1)


def generate_dataset(source, seed, **overrides):
    return datasets.load_dataset(datasets.resolve_settings({"source": source, **overrides}), seed)


def compute_noise_free_rmse(model, dataset, y=None):
    fitted = clone(model).fit(dataset.X_train, dataset.y_train if y is None else y)
    return np.sqrt(np.mean((fitted.predict(dataset.X_test) - dataset.y_test_noise_free) ** 2))


@pytest.mark.parametrize("balanced", [False, True])
def test_far_inputs_do_not_move_the_boundary(balanced):
    classifier = Classifier(LeastSquares(cost="robust"))
    samples = [generate_dataset("outliers", seed, balanced=balanced) for seed in range(10)]
    assert (
        min(
            classifier.fit(dataset.X_train, dataset.y_train).score(dataset.X_test, dataset.y_test)
            for dataset in samples
        )
        > 0.99
    )


@parametrize_models(
    {
        "krr": KernelRidge(),
        "rff": RandomFourierRidge(n_frequencies=40),
        "nystrom": Nystrom(n_centers=30),
        "rbf_network": RBFNetwork(n_centers=30),
    }
)
@pytest.mark.parametrize("magnitude", [20, 1e9])
def test_target_outliers_at_most_double_the_error(model, magnitude):
    clean_errors, contaminated_errors = [], []
    for seed in range(2):
        dataset, rng = generate_dataset("xsinx", seed), np.random.default_rng(seed)
        y = dataset.y_train.copy()
        y[rng.choice(200, 20, replace=False)] += magnitude * rng.choice([-1, 1], 20)
        clean_errors.append(compute_noise_free_rmse(model, dataset))
        contaminated_errors.append(
            compute_noise_free_rmse(clone(model).set_params(cost="robust"), dataset, y)
        )
    assert np.mean(contaminated_errors) < 2 * np.mean(clean_errors)


@parametrize_models({"mse": LeastSquares(cost="robust"), "krr": KernelRidge(cost="robust")})
@settings(max_examples=4)
@given(seed=SEEDS)
def test_a_minority_class_is_not_rejected(model, seed):
    rng = np.random.default_rng(seed)
    labels = np.tile(np.repeat([0, 1], [150, 50]), 2)
    X = 0.5 * rng.normal(size=(400, 2)) + np.outer(labels, [5, 0])
    assert Classifier(model).fit(X[:200], labels[:200]).score(X[200:], labels[200:]) == 1


def test_noise_free_data_is_fitted_as_accurately_as_with_mse():
    dataset = generate_dataset("sinxcosy", 0, n_train=500)
    assert compute_noise_free_rmse(
        KernelRidge(cost="robust"), dataset
    ) < 1.2 * compute_noise_free_rmse(KernelRidge(), dataset)


def test_a_line_is_recovered_despite_target_outliers():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), np.arange(300) < 15])
    y = X @ [2, 5] + 0.1 * rng.normal(size=300)
    y[-30:] += 40
    assert LeastSquares(cost="robust").fit(X, y).coef_ == pytest.approx([2, 5], abs=0.1)


@pytest.mark.parametrize("outlier_value", [30, 1e3, 1e9])
def test_a_line_ignores_outliers_of_any_magnitude(outlier_value):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + 0.1 * rng.normal(size=300)
    y[:30] = outlier_value
    assert LeastSquares(cost="robust").fit(X, y).coef_ == pytest.approx([1, 0], abs=0.02)


def test_a_polynomial_does_not_reject_its_outer_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    noise_free = np.sin(2 * X[:, 0])
    model = LeastSquares(cost="robust", degree=9).fit(X, noise_free + 0.05 * rng.normal(size=300))
    assert np.std(model.predict(X) - noise_free) < 0.02


def test_a_discontinuity_is_not_rejected_as_outliers():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = 5 * (X[:, 0] > 1) + 0.1 * X[:, 1]
    assert KernelRidge(cost="robust").fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(("input_count", "degree"), [(1, 1), (5, 1), (1, 3), (2, 2)])
@pytest.mark.parametrize("fraction", [0.2, 0.4])
@pytest.mark.parametrize("distance", [10, 1e4])
@settings(max_examples=4)
@given(seed=SEEDS)
def test_leverage_points_with_vertical_outliers_are_rejected(
    input_count, degree, fraction, distance, seed
):
    rng, outlier_count = np.random.default_rng(seed), int(100 * fraction)
    X = rng.normal(size=(200, input_count))
    noise_free = (1 + X.sum(axis=1)) ** degree
    y = noise_free + 0.1 * rng.normal(size=200)
    X[:outlier_count] += distance
    y[outlier_count : 2 * outlier_count] += 30
    predictions = LeastSquares(cost="robust", degree=degree).fit(X, y).predict(X[outlier_count:])
    assert np.sqrt(np.mean((predictions - noise_free[outlier_count:]) ** 2)) < 0.1


def test_the_initial_fit_is_deterministic_on_a_subsampled_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 2))
    y = X @ [1, -2] + 0.1 * rng.normal(size=len(X))
    X[:5000] += 50
    y[5000:10_000] -= 20
    first, second = (LeastSquares(cost="robust").fit(X, y).coef_ for _ in range(2))
    assert first == pytest.approx([1, -2], abs=0.01)
    assert (first == second).all()


@given(seed=SEEDS)
def test_a_censored_target_is_not_fitted_by_a_constant(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = np.maximum(X.sum(axis=1) + 0.5 * rng.normal(size=200), 0)
    assert LeastSquares(cost="robust").fit(X, y).score(X, y) > 0.5


def test_inputs_that_are_collinear_in_most_rows_do_not_reject_the_others():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-1, 1, (2, 300))
    gap = np.where(np.arange(300) < 180, 0.01 * z, 0.2 * rng.uniform(-1, 1, 300))
    X, y = np.column_stack([x, x + gap]), 2 * x + 0.3 * z + 0.01 * rng.normal(size=300)
    assert LeastSquares(cost="robust").fit(X, y).score(X, y) > 0.9
