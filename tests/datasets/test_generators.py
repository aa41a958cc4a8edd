import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_friedman1

from kexp.core.errors import InputError
from kexp.datasets import load_dataset
from kexp.datasets.generators import GENERATORS


def generate_dataset(source, seed=0, **settings):
    return load_dataset({"source": source, **settings}, seed)


@pytest.mark.parametrize(
    ("source", "row_count", "box", "noise", "formula"),
    [
        ("xsinx", 200, (-10, 10), 0.2**0.5, lambda x: x * np.sin(x)),
        ("sinxcosy", 2500, (-np.pi, np.pi), 0, lambda x, y: np.sin(x * np.cos(y))),
        ("cubic", 15, (-3, 2), 1, lambda x: x**3 + 3 * x**2 - x - 4),
        ("sine", 100, (0, 1), 0.1, lambda x: np.sin(2 * np.pi * x)),
    ],
)
def test_a_function_follows_its_definition(source, row_count, box, noise, formula):
    data = generate_dataset(source)
    assert (len(data.y_train), len(data.y_test)) == (row_count, 1000)
    assert (data.X_test.min(), data.X_test.max()) == pytest.approx(box, abs=0.1)
    assert data.y_test_noise_free == pytest.approx(formula(*data.X_test.T))
    assert data.true_function(data.X_train) == pytest.approx(formula(*data.X_train.T))
    assert np.std(data.y_test - data.y_test_noise_free) == pytest.approx(noise, rel=0.1)


def test_friedman_is_scikit_learns_function():
    X, y = make_friedman1(50, 7, random_state=0)
    data = generate_dataset("friedman", n_features=7)
    assert data.X_train.shape == (1000, 7)
    assert data.true_function(X) == pytest.approx(y)
    with pytest.raises(InputError, match="at least 5"):
        generate_dataset("friedman", n_features=4)


def test_a_lattice_trains_on_spaced_points_and_tests_on_all():
    data = generate_dataset("lattice", n_train=9, spacing=2)
    assert data.X_train.tolist() == [[i, j] for i in (0, 2, 4) for j in (0, 2, 4)]
    assert data.y_test == pytest.approx(
        [np.sin(i / 3) * np.cos(j / 2) for i, j in np.ndindex(5, 5)]
    )
    line = generate_dataset("lattice", n_train=3, n_features=1, function="sum")
    assert line.y_train == pytest.approx(np.sin(np.arange(3) / 3) + 1)


def test_grid_sampling_is_regular():
    assert generate_dataset("sine", n_train=5, sampling="grid").X_train.T.tolist() == [
        [0, 0.25, 0.5, 0.75, 1]
    ]


@pytest.mark.parametrize(
    ("kind", "distribution"),
    [
        ("gaussian", stats.norm(scale=2)),
        ("laplace", stats.laplace(scale=2 / 2**0.5)),
        ("student", stats.t(3, scale=2 / 3**0.5)),
    ],
)
def test_each_kind_of_noise_has_the_given_standard_deviation(kind, distribution):
    data = generate_dataset("sine", noise=2, noise_kind=kind, n_test=20_000)
    assert distribution.std() == pytest.approx(2)
    assert stats.kstest(data.y_test - data.y_test_noise_free, distribution.cdf).pvalue > 0.01


def test_outliers_change_only_their_fraction_of_the_training_targets():
    clean, contaminated = generate_dataset("xsinx"), generate_dataset("xsinx", outlier_fraction=0.1)
    shifts = np.abs(contaminated.y_train - clean.y_train) / clean.y_train.std()
    assert np.count_nonzero(shifts) == np.count_nonzero((shifts >= 5) & (shifts <= 10)) == 20
    assert np.array_equal(contaminated.y_test, clean.y_test)


@pytest.mark.parametrize(
    ("source", "groups"),
    [
        ("elongated", [(120, 0, 0, (2, 0.6)), (80, 1, 6, 0.5)]),
        ("label_noise", [(100, 0, -2, 0.7), (10, 0, 2, 0.7), (100, 1, 2, 0.7)]),
        ("outliers", [(100, 0, -2, 0.7), (15, 0, -25, 1), (100, 1, 2, 0.7)]),
    ],
)
def test_gaussian_groups_have_the_expected_sizes_centers_and_order(source, groups):
    sizes = np.array([group[0] for group in groups])
    assert len(generate_dataset(source).y_train) == sizes.sum()
    data = generate_dataset(source, n_train=100 * int(sizes.sum()))
    group_indices = np.split(np.arange(len(data.y_train)), 100 * sizes.cumsum()[:-1])
    for rows, (_, label, x, std) in zip(group_indices, groups, strict=True):
        assert set(data.y_train[rows]) == {label}
        assert data.X_train[rows].mean(axis=0) == pytest.approx([x, 0], abs=0.1)
        assert data.X_train[rows].std(axis=0) == pytest.approx(std, rel=0.1)


@pytest.mark.parametrize("source", ["label_noise", "outliers"])
def test_the_test_rows_are_not_corrupted(source):
    data = generate_dataset(source, noise=0)
    assert np.array_equal(data.X_test[:, 0], np.repeat([-2, 2], 500))
    assert np.array_equal(data.y_test, np.repeat([0, 1], 500))


@pytest.mark.parametrize(
    ("source", "balanced", "percent"),
    [
        ("elongated", False, 3.6),
        ("elongated", True, 3.5),
        ("label_noise", False, 0.3),
        ("outliers", False, 6.0),
        ("outliers", True, 18),
    ],
)
def test_least_squares_error_matches_an_independent_implementation(source, balanced, percent):
    errors = []
    for seed in range(20):
        data = generate_dataset(source, seed, balanced=balanced)
        weights = np.linalg.lstsq(np.insert(data.X_train, 0, 1, axis=1), 2 * data.y_train - 1)[0]
        errors.append(100 * np.mean((weights[0] + data.X_test @ weights[1:] > 0) != data.y_test))
    # Four standard errors of one mean are about three of the difference between two.
    assert np.mean(errors) == pytest.approx(percent, abs=4 * stats.sem(errors))


@pytest.mark.parametrize("source", ["elongated", "label_noise", "outliers"])
def test_balanced_labels_are_equally_frequent(source):
    data = generate_dataset(source, balanced=True)
    assert data.y_train.mean() == data.y_test.mean() == 0.5


def test_shuffling_reorders_the_same_rows():
    ordered, shuffled = generate_dataset("outliers"), generate_dataset("outliers", order="shuffled")
    rows = [np.column_stack([data.X_train, data.y_train]).tolist() for data in (ordered, shuffled)]
    assert rows[0] != rows[1]
    assert sorted(rows[0]) == sorted(rows[1])


def test_scattering_mixes_the_corrupted_rows_into_their_class():
    data = generate_dataset("outliers", order="scattered")
    outlier_indices = np.flatnonzero(data.X_train[:, 0] < -10)
    assert np.array_equal(data.y_train, np.repeat([0, 1], [115, 100]))
    assert len(outlier_indices) == 15
    assert outlier_indices.min() < 50 < outlier_indices.max() < 115


def test_curved_classes_lie_on_their_curves():
    rings, moons, spirals = (
        generate_dataset(name, noise=0) for name in ("rings", "moons", "spirals")
    )
    assert np.hypot(*rings.X_train.T) == pytest.approx(np.repeat([1, 0.5], 100))
    centers = np.repeat([[0, 0], [1, 0.5]], 100, axis=0)
    assert np.hypot(*(moons.X_train - centers).T) == pytest.approx(1)
    points = spirals.X_test @ [1, 1j] * (1 - 2 * spirals.y_test)
    angles = np.unwrap(np.angle(points[np.argsort(np.abs(points))]))
    assert angles[-1] - angles[0] == pytest.approx(4 * np.pi, rel=0.02)


@pytest.mark.parametrize("source", list(GENERATORS))
def test_rows_depend_only_on_the_seed(source):
    seed = np.random.SeedSequence(3)
    first, repeated, other = (
        generate_dataset(source, run_seed, noise=0.1) for run_seed in (seed, seed, 4)
    )
    rows = [np.column_stack([data.X_train, data.y_train]) for data in (first, repeated, other)]
    assert np.array_equal(rows[0], rows[1])
    assert not np.array_equal(rows[0], rows[2])
    assert first.X_train.dtype == float
    assert first.X_train.flags.carray


def test_the_test_rows_are_independent_of_n_train():
    assert np.array_equal(
        generate_dataset("xsinx").y_test, generate_dataset("xsinx", n_train=7).y_test
    )


@pytest.mark.parametrize("source", list(GENERATORS))
def test_too_many_rows_are_rejected(source):
    with pytest.raises(InputError, match=r"needs .* GB .* Lower data.n_train"):
        generate_dataset(source, n_train=1e12)
