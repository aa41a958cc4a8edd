import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from kexp.core.errors import InputError
from kexp.datasets import load_dataset
from kexp.datasets.generators.series import solve_mackey_glass


def generate_dataset(source, seed=0, **settings):
    return load_dataset({"source": source, **settings}, seed)


def predict_kernel_ridge(data, gamma):
    K, K_test = (
        np.exp(-gamma * cdist(X, data.X_train, "sqeuclidean")) for X in (data.X_train, data.X_test)
    )
    return K_test @ np.linalg.solve(K + np.eye(len(K)), data.y_train)


def test_mackey_glass_solves_its_equation():
    steps_per_unit = 1000
    x = [0.9] * (30 * steps_per_unit + 1)
    for _ in range(180 * steps_per_unit):
        delayed = x[-30 * steps_per_unit - 1]
        x.append(x[-1] + (0.2 * delayed / (1 + delayed**10) - 0.1 * x[-1]) / steps_per_unit)
    assert solve_mackey_glass(0.9, 30) == pytest.approx(
        x[36 * steps_per_unit :: 6 * steps_per_unit], abs=3e-3
    )


def test_mackey_glass_rows_are_lags_of_one_noisy_centered_series():
    data = generate_dataset("mackey_glass", lags=3, horizon=2, n_test=2000)
    assert data.feature_names == ["x[t-2]", "x[t-3]", "x[t-4]"]
    assert np.array_equal(
        data.X_train[4:], np.column_stack([data.y_train[k : k - 4] for k in (2, 1, 0)])
    )
    assert np.std(data.y_test - data.y_test_noise_free) == pytest.approx(0.04, rel=0.05)
    assert data.y_train.mean() == pytest.approx(0, abs=0.005)


def test_kernel_ridge_gets_the_published_errors():
    series = [generate_dataset("mackey_glass", seed) for seed in range(20)]
    assert (series[0].X_train.shape, series[0].X_test.shape) == ((500, 10), (100, 10))
    errors = [np.mean((predict_kernel_ridge(data, 1) - data.y_test) ** 2) for data in series]
    assert np.mean(errors) == pytest.approx(0.004, abs=0.0005)
    channels = [generate_dataset("channel", seed) for seed in range(5)]
    errors = [np.mean(np.sign(predict_kernel_ridge(data, 0.1)) != data.y_test) for data in channels]
    assert np.mean(errors) == pytest.approx(0.045, abs=0.005)


def test_the_channels_center_tap_follows_from_the_last_two_symbols():
    data = generate_dataset("channel", noise=0)
    z = data.y_train[1:] + 0.5 * data.y_train[:-1]
    assert data.X_train[1:, 2] == pytest.approx(z - 0.9 * z**2)
    assert np.array_equal(data.X_train[1:, :4], data.X_train[:-1, 1:])


def test_fir_filters_its_input_before_the_noise_is_added():
    clean, noisy = (generate_dataset("fir", n_train=200_000, input_noise=std) for std in (0, 0.56))
    X = clean.X_train
    assert X.var() == pytest.approx(1, abs=0.03)
    assert np.std(clean.y_train - X @ [1, -0.5, 0.3, 0.2]) == pytest.approx(0.1, rel=0.01)
    poles = np.roots([1, *-np.linalg.lstsq(X[:-1], X[1:, 0])[0]])
    upper = np.sort_complex(poles[poles.imag > 0])
    assert upper == pytest.approx([0.85 * np.exp(1.8j), 0.9 * np.exp(0.5j)], abs=0.01)
    assert np.array_equal(noisy.y_train, clean.y_train)
    wiener = np.linalg.lstsq(noisy.X_train, noisy.y_train)[0]
    assert np.linalg.norm(wiener - noisy.true_weights) == pytest.approx(0.70, abs=0.02)


def test_a_generator_does_not_import_the_file_reader():
    call = "kexp.datasets.load_dataset({'source': 'xsinx'}, 0)"
    code = f"import sys, kexp.datasets; {call}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kexp.datasets.generators" in modules
    assert not {"kexp.datasets.readers", "pyarrow.csv", "bs4", "python_calamine", "sklearn"} & {
        *modules
    }


def join_lines(*cells):
    return "".join(f"{cell}\n" for cell in cells)


def make_dated_csv(days, frequency="D"):
    """Each value equals its time index, so a misaligned lag is detectable."""
    dates = pd.date_range("2024-01-01", periods=max(days) + 1, freq=frequency).strftime("%Y-%m-%d")
    return join_lines("day,v", *(f"{dates[day]},{day}" for day in days))


def check_lags_and_get_targets(data, lags, horizon=1):
    y = np.concatenate([data.y_train, data.y_test])
    expected = y[:, None] - horizon - np.arange(lags)
    assert np.array_equal(np.vstack([data.X_train, data.X_test]), expected)
    return y.tolist()


def test_a_series_becomes_rows_of_past_values_split_in_order(load_content):
    data = load_content(join_lines(*range(11)), lags=3, split="auto")
    assert check_lags_and_get_targets(data, 3) == [*range(3, 11)]
    assert data.is_ordered
    assert data.y_test.tolist() == [9, 10]


@pytest.mark.parametrize("fold", [None, 0, 2])
def test_no_training_target_is_later_than_the_first_forecast(load_content, fold):
    data = load_content(
        join_lines(*range(40)), lags=2, horizon=4, fold=fold, folds=None if fold is None else 3
    )
    assert check_lags_and_get_targets(data, 2, horizon=4)[0] == 5
    assert data.y_train.max() == data.X_test[0, 0]


def test_the_test_values_do_not_leak_into_the_training_rows(load_content):
    first, second = (
        load_content(join_lines(*range(19), last, 5), lags=2, scale=True) for last in (19, 1e6)
    )
    assert np.array_equal(first.X_train, second.X_train)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (join_lines("v", *range(5), "NA", *range(6, 12)), {}),
        (join_lines("v", *range(5), "", *range(6, 12)), {"gaps": "break"}),
        (make_dated_csv([*range(5), *range(6, 12)]), {}),
        (make_dated_csv([*range(5), *range(6, 12)], "MS"), {}),
        (make_dated_csv([*range(5), *range(6, 12)][::-1]), {}),
        (make_dated_csv(range(12)).replace(",5\n", ",\n").replace(",8\n", ",8\n\n"), {}),
        (join_lines("sample,v", *(f"{i / 10},{i}" for i in range(12) if i != 5)), {}),
    ],
)
def test_no_window_crosses_a_gap(load_content, text, settings):
    data = load_content(text, lags=2, **settings)
    assert check_lags_and_get_targets(data, 2) == [2, 3, 4, 8, 9, 10, 11]
    assert any("left out for a gap" in note for note in data.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (join_lines("v", 1, 2, "", 4, 5, 6, 7), "line 4 is blank.*data.gaps"),
        (make_dated_csv([0, 1, 2, 2, 3, 4, 5]), "line 5: the time.*repeated or out of order"),
        (
            make_dated_csv([day for day in range(28) if day % 7 < 5]),
            "Most windows.*line 7.*data.gaps=ignore",
        ),
        (join_lines(1, 2, 3), "has 3 rows.* at least 4"),
    ],
)
def test_an_ambiguous_series_is_rejected(load_content, text, message):
    with pytest.raises(InputError, match=message):
        load_content(text, lags=3)


def test_gaps_can_be_ignored(load_content):
    assert load_content(
        make_dated_csv([0, 1, 5, 6, 9]), lags=2, gaps="ignore"
    ).X_train.tolist() == [[1, 0], [5, 1]]


def test_features_selects_the_lagged_columns(load_content):
    text = join_lines("u,v", *(f"{10 * i % 7},{i}" for i in range(9)))
    assert load_content(text, lags=1).feature_names == ["v[t-1]"]
    data = load_content(text, lags=2, features=["u", "v"])
    assert data.feature_names == ["u[t-1]", "u[t-2]", "v[t-1]", "v[t-2]"]
    assert (data.X_train[0].tolist(), data.y_train[0]) == ([3, 0, 1, 0], 2)


def test_a_test_file_is_a_separate_series(load_content):
    data = load_content(join_lines(*range(6)), test=join_lines(*range(50, 54)), lags=2)
    assert check_lags_and_get_targets(data, 2) == [2, 3, 4, 5, 52, 53]


def test_target_lag_indices_select_each_targets_own_lags(load_content):
    text = "kind,a,b,c\n" + "".join(
        f"{['low', 'mid', 'high'][i % 3]},{i * i},{100 - i * i},{i % 7}\n" for i in range(20)
    )
    data = load_content(text, target=["b", "c"], features=["kind", "a", "b"], lags=2)
    b_indices, c_indices = data.target_lag_indices
    assert [data.feature_names[i] for i in b_indices] == ["b[t-1]", "b[t-2]"]
    assert c_indices is None
    assert data.split == "ordered"
    assert load_content(text).target_lag_indices is None
