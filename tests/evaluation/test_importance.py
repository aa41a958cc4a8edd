from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression

from kexp.evaluation.importance import compute_importance, compute_partial_dependence


@pytest.fixture
def load_frame(load_dataset, tmp_path):
    def load_frame(frame, **settings):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return load_dataset("file", path=str(tmp_path / "t.csv"), **settings)

    return load_frame


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "unused": rng.normal(size=2000),
            "kind": rng.choice(["u", "v", "w"], 2000),
            "a": rng.normal(500, 10, 2000),
        }
    )
    return frame.assign(y=3 * frame.a + 20 * (frame.kind == "v"))


def test_importance_is_the_rmse_increase_of_each_original_column(load_frame, frame):
    dataset = load_frame(frame)
    model = LinearRegression().fit(dataset.X_train, dataset.y_train)
    table = compute_importance(model, dataset, False).build_table(dataset.preprocessor)
    assert table.feature.tolist() == ["a", "kind", "unused"]
    # The difference of two independent draws has twice the variance.
    terms = [3 * dataset.test_inputs.a, 20 * (dataset.test_inputs.kind == "v")]
    expected = [np.sqrt(2) * term.std() for term in terms]
    assert table.importance.tolist() == pytest.approx([*expected, 0], rel=0.05, abs=1e-8)
    assert 0 < table.standard_error.iloc[0] < 0.05 * expected[0]


@pytest.mark.parametrize(
    ("use_probabilities", "scoring"), [(True, "neg_brier_score"), (False, "accuracy")]
)
def test_class_importance_agrees_with_scikit_learn(load_frame, frame, use_probabilities, scoring):
    dataset = load_frame(frame.assign(y=(frame.y > 1507).astype(int)), features=["unused", "a"])
    model = LogisticRegression().fit(dataset.X_train, dataset.y_train)
    table = compute_importance(model, dataset, use_probabilities).build_table(dataset.preprocessor)
    expected = permutation_importance(
        model, dataset.X_test, dataset.y_test, scoring=scoring, n_repeats=10, random_state=0
    ).importances_mean
    assert table.sort_index().importance.tolist() == pytest.approx(expected, abs=0.03)


def test_partial_dependence_is_in_the_units_of_the_file(load_frame, frame):
    dataset = load_frame(frame)
    model = LinearRegression().fit(dataset.X_train, dataset.y_train)
    grid, means = compute_partial_dependence(model, dataset, 2, False)
    assert 470 < grid.min() < 485 < 515 < grid.max() < 530
    np.testing.assert_allclose(np.diff(means[:, 0]) / np.diff(grid), 3)
    grid, means = compute_partial_dependence(model, dataset, 1, False)
    assert dict(zip(grid, means[:, 0] - means.min(), strict=True)) == pytest.approx(
        {"u": 0, "v": 20, "w": 0}, abs=1e-8
    )


def test_many_columns_take_few_predictions(load_dataset):
    dataset = load_dataset("friedman", n_features=300, n_train=2000, n_test=500)
    row_counts = []

    class Model:
        def predict(self, X):
            row_counts.append(len(X))
            return 3 * X[:, 250] + X[:, 7]

    dataset = replace(dataset, y_test=Model().predict(dataset.X_test))
    table = compute_importance(Model(), dataset, False).build_table(dataset.preprocessor)
    assert sum(row_counts) < 15_000
    assert table.index[:2].tolist() == [250, 7]
    assert table.importance.iloc[0] == pytest.approx(3 * np.sqrt(2 / 12), rel=0.2)
    assert (table.importance.iloc[2:] == 0).all()


@pytest.mark.parametrize("test_count", [1, 3, 400])
def test_missing_targets_and_few_rows_give_finite_values(load_frame, frame, test_count):
    frame = frame.assign(z=frame.y.where(np.arange(len(frame)) % 7 == 0))
    dataset = load_frame(frame, target=["y", "z"], test_size=test_count / len(frame))
    model = LinearRegression().fit(dataset.X_train, dataset.y_train[:, [0, 0]])
    table = compute_importance(model, dataset, False).build_table(dataset.preprocessor)
    assert np.isfinite(table.importance).all()


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_of_several_targets_do_not_affect_importance(load_frame, frame, unit):
    frame = frame.assign(y=frame.a, z=unit * (frame.kind == "v"), constant=0.1)
    dataset = load_frame(frame, target=["y", "z", "constant"])
    model = LinearRegression().fit(dataset.X_train, dataset.y_train)
    table = compute_importance(model, dataset, False).build_table(dataset.preprocessor)
    assert set(table.metric) == {"relative_rmse"}
    # Permuting an input gives one of three targets an error of √2 standard deviations.
    expected = [0, np.sqrt(2) / 3, np.sqrt(2) / 3]
    assert table.importance.sort_index().tolist() == pytest.approx(expected, rel=0.1, abs=1e-6)
