from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LinearRegression

from kexp.core.errors import InputError
from kexp.evaluation import metrics

DEFAULT_SETTINGS = metrics.get_defaults()
ALL_METRICS_SETTINGS = DEFAULT_SETTINGS | {"extra": list(metrics.EXTRA_METRICS)}


@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_regression_metrics_equal_scikit_learns(load_dataset, shape):
    y, truth, y_pred = np.random.default_rng(0).normal(size=(3, *shape))
    dataset = replace(
        load_dataset("sine"), y_test=y, y_test_noise_free=truth, target_names=["a", "b", "c"]
    )
    scores = metrics.compute_metrics(ALL_METRICS_SETTINGS, dataset, y_pred)
    expected = {
        "rmse": reference.root_mean_squared_error(y, y_pred),
        "mae": reference.mean_absolute_error(y, y_pred),
        "r2": reference.r2_score(y, y_pred),
        "mse": reference.mean_squared_error(y, y_pred),
        "max_error": reference.max_error(y.ravel(), y_pred.ravel()),
        "rmse_truth": reference.root_mean_squared_error(truth, y_pred),
    }
    if len(shape) == 2:
        per_target = reference.root_mean_squared_error(y, y_pred, multioutput="raw_values")
        expected |= dict(zip(["rmse.a", "rmse.b", "rmse.c"], per_target, strict=True))
    assert scores == pytest.approx(expected, rel=1e-12)
    assert list(scores)[:4] + list(scores)[-2:] == [
        "rmse",
        "mae",
        "r2",
        "rmse_truth",
        "mse",
        "max_error",
    ]


def test_class_metrics_equal_scikit_learns(load_dataset):
    y, y_pred = np.random.default_rng(0).choice(["a", "b", "c"], (2, 90), p=[0.7, 0.2, 0.1])
    scores = metrics.compute_metrics(
        ALL_METRICS_SETTINGS, replace(load_dataset("moons"), y_test=y), y_pred
    )
    assert scores == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, y_pred),
            "balanced_accuracy": reference.balanced_accuracy_score(y, y_pred),
            "error_rate": reference.zero_one_loss(y, y_pred),
        }
    )


def test_coverage_is_the_fraction_of_targets_inside_their_intervals(load_dataset):
    dataset = replace(load_dataset("sine"), y_test=np.arange(4.0), y_test_noise_free=None)
    scores = metrics.compute_metrics(
        DEFAULT_SETTINGS, dataset, np.ones(4), (np.zeros(4), np.full(4, 2.5))
    )
    assert (scores["coverage"], scores["interval_width"]) == (0.75, 2.5)


def test_undefined_and_unrequested_metrics_are_omitted(load_dataset):
    dataset = replace(load_dataset("sine"), y_test=np.full(3, 0.1), y_test_noise_free=None)
    unbounded = np.full(3, -np.inf), np.full(3, np.inf)
    assert set(metrics.compute_metrics(DEFAULT_SETTINGS, dataset, np.zeros(3), unbounded)) == {
        "rmse",
        "mae",
    }


def test_weight_error_is_in_the_units_of_the_unscaled_inputs(load_dataset):
    dataset = load_dataset("sinxcosy", n_train=30, scale=True)
    inputs = dataset.preprocessor.unscale_inputs(dataset.X_train)
    model = LinearRegression().fit(dataset.X_train, inputs @ [4, 6] + 9)
    dataset = replace(dataset, true_weights=np.array([1.0, 2.0]))
    assert metrics.compute_metrics(ALL_METRICS_SETTINGS, dataset, dataset.y_test, model=model)[
        "weight_error"
    ] == pytest.approx(5)


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [({"coverage": 90}, "between 0 and 1"), ({"extra": ["auc"]}, "max_error")],
)
def test_an_invalid_setting_error_lists_the_valid_values(overrides, expected_text):
    with pytest.raises(InputError, match=expected_text):
        metrics.validate_metric_settings(DEFAULT_SETTINGS | overrides)


@pytest.mark.parametrize("seed", range(3))
def test_each_target_is_scored_on_its_known_rows(load_dataset, seed):
    rng = np.random.default_rng(seed)
    y, y_pred = rng.normal(size=(2, 60, 3))
    y[rng.random((60, 3)) < [0.6, 1, 0.1]] = np.nan
    dataset = replace(load_dataset("sine"), y_test_noise_free=None)

    def score_targets(rows, columns, names):
        subset = replace(dataset, y_test=y[rows, columns], target_names=names)
        predicted = y_pred[rows, columns]
        return metrics.compute_metrics(
            ALL_METRICS_SETTINGS, subset, predicted, (predicted - 1, predicted + 1)
        )

    a, c = (score_targets(~np.isnan(y[:, column]), column, ["y"]) for column in (0, 2))
    expected = {name: (a[name] + c[name]) / 2 for name in a}
    expected |= {"rmse.a": a["rmse"], "rmse.c": c["rmse"]}
    expected["max_error"] = max(a["max_error"], c["max_error"])
    assert score_targets(slice(None), slice(None), ["a", "b", "c"]) == pytest.approx(expected)
