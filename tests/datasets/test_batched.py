"""A file that is read in batches gives the dataset that it gives in memory."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.core.hashing import hash_indices
from kexp.datasets import LargeFile, get_file_paths, load_dataset, load_file
from kexp.datasets.batched import loading
from kexp.datasets.hold_out import MAX_DRAWN_ROWS, draw_test_selector

ROW_COUNT = 8000
SMALL_BUDGET_GB = "0.001"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.normal(size=ROW_COUNT)).round(6), rng.normal(1e9, 1, ROW_COUNT).round(3)
    return pd.DataFrame({"x": x, "z": z, "y": (x + rng.normal(size=ROW_COUNT)).round(6)})


@pytest.fixture
def load_both(tmp_path, monkeypatch):
    """Return the dataset of a file's content in memory, and in batches."""

    def load_both(content, max_drawn_rows=MAX_DRAWN_ROWS, in_memory=True, **settings):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings |= {"source": "file", "path": str(path)}
        expected = load_dataset(settings, 3, None, None, max_drawn_rows) if in_memory else None
        with monkeypatch.context() as patch:
            patch.setenv(memory.LIMIT_VARIABLE, SMALL_BUDGET_GB)
            files = {name: load_file(name) for name in get_file_paths(settings)}
        assert isinstance(files[str(path)], LargeFile)
        return expected, load_dataset(settings, 3, None, files, max_drawn_rows)

    monkeypatch.setattr("kexp.datasets.readers.batches.MAX_BATCH_BYTES", 2**15)
    return load_both


def assert_same_dataset(expected, actual):
    assert (actual.task, actual.split) == (expected.task, expected.split)
    assert actual.feature_names == expected.feature_names
    assert actual.row_counts == expected.row_counts
    assert [note for note in actual.notes if "in batches" not in note] == expected.notes
    for column, other in zip(
        actual.preprocessor.columns, expected.preprocessor.columns, strict=True
    ):
        assert vars(column) == vars(other)
    for part in ("train", "test"):
        batches = list(getattr(actual.batches, f"iterate_{part}")())
        X = np.vstack([actual.preprocessor.transform(batch.X) for batch in batches])
        assert_allclose(X, getattr(expected, f"X_{part}"), atol=1e-6)  # z has 7 digits of spread
        y = np.concatenate([batch.y for batch in batches])
        assert_array_equal(y, getattr(expected, f"y_{part}"))


def add_irregular_columns(frame):
    rng = np.random.default_rng(1)
    frame = frame.assign(
        id=np.arange(ROW_COUNT) * 2,
        kind=rng.choice(["a", "b, c", 'two\n"lines"', "NA"], ROW_COUNT),
        flag=rng.choice([0, 1, np.nan], ROW_COUNT),
        constant=0.1,
        late=np.where(np.arange(ROW_COUNT) > 6000, frame.x * 1e200, np.nan),
    )
    frame.loc[[3000, 7001, 7002, 7003], "kind"] = "rare"
    frame.loc[[5, 3000], "y"] = np.nan
    return frame


@pytest.mark.parametrize("max_drawn_rows", [MAX_DRAWN_ROWS, 100])
@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_irregular_columns(frame, load_both, method, max_drawn_rows):
    content = getattr(add_irregular_columns(frame), method)(index=False)
    assert_same_dataset(*load_both(content, max_drawn_rows, target="y"))


@pytest.mark.parametrize(
    "format_frame",
    [
        lambda frame: frame.to_csv(index=False, header=False),
        lambda frame: frame.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig"),
        lambda frame: frame.to_csv(index=False, lineterminator="\r"),
        lambda frame: frame.to_csv(index=False, lineterminator="\r\r\n"),
        lambda frame: f"Title\n\n# note\n{frame.to_csv(index=False, sep=' ')}\nSource: none\n",
        lambda frame: f"{frame.to_csv(index=False)}Total,1,2\n",
        lambda frame: f"{frame.abs().to_csv(index=False)},,{frame.y.abs().sum()}\n",
    ],
)
def test_layouts(frame, load_both, format_frame):
    assert_same_dataset(*load_both(format_frame(frame)))


@pytest.mark.parametrize(
    "settings", [{"split": "ordered"}, {"scale": False}, {"target": ["y", "x"], "test_size": 0.5}]
)
def test_settings(frame, load_both, settings):
    frame.loc[7000, "y"] = np.nan
    assert_same_dataset(*load_both(frame.to_csv(index=False), **settings))


def test_a_test_file(frame, load_both, tmp_path):
    frame[["y", "z", "x"]][:50].to_csv(test_path := tmp_path / "test.csv", index=False)
    expected, actual = load_both(frame.to_csv(index=False), test_path=str(test_path))
    assert actual.row_counts == (ROW_COUNT, 50)
    assert_allclose(actual.X_test, expected.X_test, atol=1e-6)


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), (0, 0.5)])
def test_classes_sorted_by_label(frame, load_both, labels):
    frame["y"] = np.where(np.arange(ROW_COUNT) < 7990, *labels)
    expected, actual = load_both(frame.to_csv(index=False))
    assert actual.task == "classification"
    assert_same_dataset(expected, actual)


def test_one_late_third_value_makes_a_regression(frame, load_both):
    frame["y"] = np.where(np.arange(ROW_COUNT) == 7321, 2, frame.x > 0)
    assert load_both(frame.to_csv(index=False))[1].task == "regression"


@pytest.mark.parametrize("rows_per_day", [1, 70, 7900])
def test_dated_rows(frame, load_both, rows_per_day):
    days = np.datetime64("2000-01-01") + np.arange(ROW_COUNT) // rows_per_day
    frame.insert(0, "day", days)
    expected, actual = load_both(frame.to_csv(index=False))
    assert actual.split == "ordered"
    assert_same_dataset(expected, actual)
    with pytest.raises(InputError, match="latest first"):
        load_both(frame[::-1].to_csv(index=False), in_memory=False)


def test_the_sample_spans_a_sorted_file(frame, load_both, monkeypatch):
    monkeypatch.setattr(loading, "MAX_SAMPLE_ROWS", 1000)
    expected, actual = load_both(frame.to_csv(index=False))
    assert 1000 <= len(actual.X_train) <= 1006
    quantiles = [
        np.quantile(data.X_train[:, 0], [0, 0.1, 0.5, 0.9, 1]) for data in (actual, expected)
    ]
    assert_allclose(*quantiles, atol=0.15)


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("1,2", "2 fields"),
        ("oops", "1 fields"),
        ("a,1e9,1", "'a'"),
        ("-999,1e9,1", "missing value"),
    ],
)
def test_errors_name_the_line(frame, load_both, line, phrase):
    lines = frame.to_csv(index=False, lineterminator="\r\n").splitlines(keepends=True)
    lines[6788] = f"{line}\r\n"
    with pytest.raises(InputError, match=f"line 6789.*{phrase}"):
        load_both("".join(lines), in_memory=False)


@pytest.mark.parametrize(
    "settings", [{"lags": 2}, {"folds": 3}, {"groups": "z"}, {"test_size": 0}], ids=str
)
def test_unsupported_settings_are_named(frame, load_both, settings):
    with pytest.raises(InputError, match=f"does not support data.{next(iter(settings))}"):
        load_both(frame.to_csv(index=False), in_memory=False, **settings)


def test_unsupported_files_are_named(frame, load_both):
    text = frame.to_csv(index=False)
    repeated_ids = frame.assign(id=np.r_[np.arange(ROW_COUNT - 1), 4321])[["id", "x", "y"]]
    for content, phrase in [
        (gzip.compress(text.encode(), 0), "uncompressed CSV"),
        (text.encode("utf-16"), "UTF-16"),
        (repeated_ids.to_csv(index=False), "unsorted values of 'id'"),
    ]:
        with pytest.raises(InputError, match=phrase):
            load_both(content, in_memory=False)


def test_a_file_that_changes_between_passes_is_rejected(frame, load_both):
    batches = load_both(frame.to_csv(index=False), in_memory=False)[1].batches
    frame[1:].to_csv(batches.file.path, index=False)
    with pytest.raises(InputError, match="changed while it was read"):
        next(batches.iterate_train())


def test_the_hash_is_splitmix64():
    reference_outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert_allclose(hash_indices(0, 3, 1234567), np.array(reference_outputs, float) / 2**64)


def test_the_hashed_split_follows_the_seed_and_not_the_batches():
    row_count = MAX_DRAWN_ROWS + 1
    first, second = (
        draw_test_selector(row_count, 0.2, np.random.default_rng(seed), MAX_DRAWN_ROWS)
        for seed in (0, 1)
    )
    is_test = first(0, row_count)
    assert_array_equal(first(77, 99_999), is_test[77:99_999])
    assert is_test.mean() == pytest.approx(0.2, abs=0.002)
    assert (is_test & second(0, row_count)).mean() == pytest.approx(0.04, abs=0.002)
