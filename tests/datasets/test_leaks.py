"""Dated rows, groups and sibling targets. Each table's target is its row's rank in time."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from kexp.core.errors import InputError
from kexp.datasets import get_defaults, load_new_rows

DAYS = pd.date_range("2020-01-01", periods=40)


def make_frame(**columns):
    row_count = len(next(iter(columns.values())))
    noise = np.random.default_rng(0).normal(size=row_count).round(3)
    return pd.DataFrame({**columns, "x": noise, "y": np.arange(row_count)})


@pytest.fixture
def load_frame(load_content):
    def load_frame(frame, **settings):
        return load_content(frame.to_csv(index=False), **{"split": "auto"} | settings)

    return load_frame


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "settings", [{}, {"features": "x"}, {"split": "ordered"}, {"categorical": "day"}]
)
@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%dT10:00:00Z", "%b %d, %Y"])
def test_sorted_dates_test_the_latest_rows(load_frame, step, settings, date_format):
    data = load_frame(make_frame(day=DAYS.strftime(date_format))[::step], **settings)
    assert data.is_ordered
    assert data.split == "ordered"
    assert data.y_train.tolist() == list(range(30))
    assert data.y_test.tolist() == list(range(30, 40))[::step]


def test_a_parquet_index_of_timestamps_orders_the_split(load_content):
    make_frame(day=DAYS).set_index("day").to_parquet(content := io.BytesIO())
    assert load_content(content.getvalue(), split="auto", features="x").y_test.min() == 30


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (pd.date_range("2020", periods=40, freq="MS").strftime("%d/%m/%Y"), {"features": "x"}),
        ([*DAYS[:20].strftime("%F"), "unknown", *DAYS[21:].strftime("%F")], {"features": "x"}),
        (DAYS.where(np.arange(40) % 7 > 0), {}),
        (DAYS.strftime("%Y%m%d"), {"date_format": "%Y%m%d", "features": "x"}),
    ],
)
def test_ambiguous_or_missing_dates_still_order_the_split(load_frame, cells, settings):
    assert load_frame(make_frame(day=cells), **settings).y_test.tolist() == list(range(30, 40))


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (DAYS, {"split": "random"}),
        (np.random.default_rng(0).permutation(DAYS), {}),
        ([DAYS[0]] * 40, {}),
        (DAYS.where(np.arange(40) % 20 == 0), {}),
        (np.arange(1980, 2020), {}),
        (DAYS.strftime("%Y%m%d"), {}),
        ([f"{hour}:00:00" for hour in range(40)], {}),
        ([f"10:{minute:02}" for minute in range(40)], {"features": "x"}),
        ([f"10h{minute:02}" for minute in range(40)], {"date_format": "%Hh%M"}),
    ],
)
def test_other_columns_leave_the_split_random(load_frame, cells, settings):
    data = load_frame(make_frame(time=cells), **settings)
    assert (data.split, data.is_ordered) == ("random", False)
    assert data.y_test.min() < 30


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("fold", [None, 0, 1, 2])
def test_equal_dates_stay_on_one_side(load_frame, step, fold):
    days = DAYS[np.arange(40) // 7]
    data = load_frame(make_frame(day=days)[::step], fold=fold, folds=None if fold is None else 3)
    assert days[data.y_train.astype(int)].max() < days[data.y_test.astype(int)].min()
    assert data.y_train.tolist() == list(range(int(data.y_test.min())))


def test_equal_dates_are_split_if_avoiding_it_would_leave_too_few_rows(load_frame):
    assert len(load_frame(make_frame(day=DAYS[np.sign(np.arange(40))])).y_test) == 10


@pytest.mark.parametrize("fold_count", [2, 3, 7, 39])
def test_ordered_folds_equal_time_series_split(load_frame, fold_count):
    for fold, (train, test) in enumerate(TimeSeriesSplit(fold_count).split(DAYS)):
        data = load_frame(make_frame(day=DAYS)[::-1], folds=fold_count, fold=fold)
        assert data.y_train.tolist() == train.tolist()
        assert sorted(data.y_test) == test.tolist()


def test_a_dated_training_file_is_put_in_time_order(load_frame):
    frame = make_frame(day=DAYS)[::-1]
    data = load_frame(frame, test=frame.to_csv(index=False))
    assert (data.split, data.is_ordered) == (None, True)
    assert data.y_train.tolist() == list(range(40))


def get_groups(groups, targets):
    return set(np.asarray(groups)[targets.astype(int)])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize("folds", [None, 3])
def test_groups_stay_on_one_side(load_frame, seed, is_dated, folds):
    groups = np.random.default_rng(seed).integers(9, size=40)
    frame = make_frame(patient=groups, **{"day": DAYS} if is_dated else {})
    tested_targets = []
    for fold in range(folds or 1):
        data = load_frame(frame, groups="patient", folds=folds, fold=fold)
        assert "patient" not in data.feature_names
        assert not get_groups(groups, data.y_train) & get_groups(groups, data.y_test)
        assert (np.diff(data.y_train) > 0).all()
        labels = groups[data.y_train.astype(int)]
        assert pd.factorize(data.train_groups)[0].tolist() == pd.factorize(labels)[0].tolist()
        tested_targets += data.y_test.tolist()
    assert len(set(tested_targets)) == len(tested_targets)
    assert len(data.y_train) + len(data.y_test) == 40
    if not folds:
        assert abs(len(tested_targets) - 10) <= np.bincount(groups).max() / 2
    elif not is_dated:
        assert len(tested_targets) == 40


def test_group_folds_keep_the_class_proportions(load_frame):
    groups = np.arange(48) // 4
    frame = make_frame(batch=groups).assign(x=groups, y=np.where(groups < 3, "rare", "common"))
    for fold in range(3):
        data = load_frame(frame, groups="batch", folds=3, fold=fold)
        assert not {*data.X_train.ravel()} & {*data.X_test.ravel()}
        assert np.count_nonzero(data.y_test == "rare") == 4


def test_consecutive_groups_test_the_latest(load_frame):
    data = load_frame(make_frame(day=DAYS, batch=np.arange(40) // 8)[::-1], groups="batch")
    assert sorted(data.y_test) == list(range(32, 40))


def test_spellings_and_missing_values_of_a_group(load_frame):
    frame = make_frame(site=["Oslo", " oslo", "", "NA", "Rome", "", "NA", "OSLO"])
    data = load_frame(frame, test=frame.to_csv(index=False), groups="site", features=["site"])
    assert data.train_groups.tolist() == [0, 0, 1, 2, 3, 1, 2, 0]
    assert "site=Rome" in data.feature_names
    assert any("test.csv shares groups" in note for note in data.notes)


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["a"] * 6, {}, "1 group, but a split needs at least 2"),
        (["a", "b"] * 3, {"folds": 3}, "2 groups, but data.folds=3 needs"),
        (["a", "", "", "b", "", ""], {}, "no value in 4 of 6 rows, the first at table.csv, line 3"),
        (["a", "b"] * 3, {"groups": "y"}, "'y' is the target"),
        (["a", "b"] * 3, {"groups": "sight"}, "data.groups: table.csv has no column"),
        (["a", "b"] * 3, {"lags": 3}, "No group of table.csv has the 4 rows"),
    ],
)
def test_unusable_groups_are_rejected(load_frame, cells, settings, message):
    with pytest.raises(InputError, match=message):
        load_frame(make_frame(site=cells), **{"groups": "site"} | settings)


@pytest.mark.parametrize("times", [None, np.arange(10), DAYS[:10]])
@pytest.mark.parametrize("interleaved", [False, True])
def test_each_group_is_a_separate_series(load_frame, tmp_path, times, interleaved):
    unit, step = np.divmod(np.arange(40), 10)
    time_column = {} if times is None else {"time": times[step]}
    frame = pd.DataFrame({"unit": unit, **time_column, "y": 100 * unit + step})
    frame = frame.iloc[np.argsort(step, stable=True)] if interleaved else frame
    data = load_frame(frame, groups="unit", lags=2)
    assert data.y_test.tolist() == list(range(302, 310))
    assert len(data.y_train) == 24
    np.testing.assert_array_equal(data.X_train, data.y_train[:, None] - [1, 2])
    np.testing.assert_array_equal(data.train_groups, data.y_train // 100)

    settings = get_defaults("file") | {"groups": "unit", "lags": 2}
    windows = load_new_rows(tmp_path / "table.csv", data.preprocessor, settings).X
    assert (windows[:, 0] - windows[:, 1]).tolist() == [1] * 36


def make_table(header):
    values = np.random.default_rng(0).normal(size=(8, header.count(",") + 1)).round(3)
    return header + "\n" + pd.DataFrame(values).to_csv(index=False, header=False)


@pytest.mark.parametrize(
    ("header", "target", "sibling"),
    [
        ("X1,X2,X3,Y1,Y2", "Y1", "Y2"),
        ("X1,X2,X3,Y1,Y2", -1, "Y1"),
        ("age,mass,size,out_1,Out_2,out_3", ["out_1", "out_3"], "Out_2"),
        ("a,b,Load 1 (kW),Load 2 (kW)", -1, "Load 1"),
    ],
)
def test_a_sibling_target_is_not_a_default_input(load_content, header, target, sibling):
    with pytest.raises(InputError, match=rf"'{sibling}.*data\.features"):
        load_content(make_table(header), target=target)
    assert load_content(make_table(header), target=target, features=[0, 1]).X_train.shape == (6, 2)


@pytest.mark.parametrize(
    ("header", "target", "input_count"),
    [
        ("x1,x2,x3,x4,x5,x6,x7,x8,x9,y", "x3", 9),
        ("X1,X2,X3,Y1,Y2", "X2", 4),
        ("X1,X2,X3,Y1,Y2", ["Y1", "Y2"], 3),
        ("a,b,c,Unnamed: 3,Unnamed: 4", -1, 4),
        ("a,b,c,column_3,column_4", -1, 4),
        ("a,b,c,v,v,v", -1, 5),
        ("a,b,c,petal_length,petal_width", -1, 4),
    ],
)
def test_other_names_are_not_siblings(load_content, header, target, input_count):
    assert len(load_content(make_table(header), target=target).feature_names) == input_count
