import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import StandardScaler

from kexp.core.errors import InputError
from kexp.datasets import load_dataset
from kexp.datasets.disk import read_file_bytes

COUNTER_CSV = "a,b,y\n" + "".join(f"{i},{i * i},{i + 0.5}\n" for i in range(100))


def load_text(text, seed=0, fold=None, **settings):
    settings = {"source": "file", "path": "/table.csv", **settings}
    return load_dataset(settings, seed, fold, {"/table.csv": text.encode()})


def test_a_random_split_partitions_the_rows_and_keeps_their_order():
    data = load_text(COUNTER_CSV, test_size=0.07)
    assert len(data.y_test) == 7
    assert sorted([*data.y_train, *data.y_test]) == [i + 0.5 for i in range(100)]
    assert np.all(np.diff(data.y_train) > 0)
    assert np.array_equal(data.test_inputs["a"] + 0.5, data.y_test)
    assert not np.array_equal(data.y_test, load_text(COUNTER_CSV, seed=1, test_size=0.07).y_test)


def test_an_ordered_split_tests_on_the_last_rows():
    data = load_text(COUNTER_CSV, split="ordered")
    assert data.is_ordered
    assert data.y_test.tolist() == [i + 0.5 for i in range(80, 100)]


def test_scaling_uses_the_training_rows_alone():
    raw, scaled = load_text(COUNTER_CSV, scale=False), load_text(COUNTER_CSV)
    assert scaled.X_test == pytest.approx(StandardScaler().fit(raw.X_train).transform(raw.X_test))
    assert scaled.preprocessor.unscale_inputs(scaled.X_test) == pytest.approx(raw.X_test)


def test_columns_are_chosen_by_name_or_position():
    data = load_text(COUNTER_CSV, target=["y", 0], features=-2, scale=False, split="ordered")
    assert (data.target_names, data.feature_names) == (["y", "a"], ["b"])
    assert (data.y_train[3].tolist(), data.X_train[3].tolist()) == ([3.5, 3], [9])


@pytest.mark.parametrize(
    ("labels", "requested_task", "task"),
    [
        ("1 2 3 1", "auto", "regression"),
        ("1 2 2 1", "auto", "classification"),
        ("a b c a", "auto", "classification"),
        ("1 2 2 1", "regression", "regression"),
        ("1 2 3 1", "classification", "classification"),
    ],
)
def test_the_task_follows_from_the_target(labels, requested_task, task):
    text = "x,y\n" + "".join(f"{i / 3},{label}\n" for i, label in enumerate(labels.split()))
    assert load_text(text, task=requested_task).task == task


def test_the_bundled_sets_load():
    diabetes, cancer = (load_dataset({"source": name}, 0) for name in ("diabetes", "breast_cancer"))
    assert sorted([*diabetes.y_train, *diabetes.y_test]) == sorted(load_diabetes().target)
    assert (diabetes.task, diabetes.X_train.shape) == ("regression", (353, 10))
    assert (cancer.task, cancer.X_train.shape) == ("classification", (455, 30))


def test_a_missing_file_or_column_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        load_dataset({"source": "file", "path": str(tmp_path / "absent.csv")}, 0)
    with pytest.raises(InputError, match=r"no column 'yy'.* Did you mean y\?"):
        load_text(COUNTER_CSV, target="yy")


def test_folds_test_every_row_once():
    folds = [load_text(COUNTER_CSV, fold=fold, folds=3) for fold in range(3)]
    assert sorted(y for data in folds for y in data.y_test) == [i + 0.5 for i in range(100)]
    for data in folds:
        assert len({*data.y_train, *data.y_test}) == len(data.y_train) + len(data.y_test) == 100
        assert data.X_train.mean(axis=0) == pytest.approx(0)


def test_folds_keep_class_proportions_and_never_test_corrupted_rows():
    for fold in range(5):
        data = load_dataset({"source": "outliers", "folds": 5}, 0, fold)
        assert data.y_test.sum() == 20
        assert data.X_test.min() > -10


def test_ordered_folds_train_on_the_past():
    for fold in range(4):
        data = load_text(COUNTER_CSV, fold=fold, folds=4, split="ordered")
        assert len(data.y_train) == 20 * (fold + 1)
        assert data.y_train.max() + 1 == data.y_test.min()


def test_more_folds_than_rows_are_rejected():
    with pytest.raises(InputError, match="100 rows allow at most 100"):
        load_text(COUNTER_CSV, fold=0, folds=101)


def test_a_file_too_large_for_memory_is_rejected_unread(tmp_path, monkeypatch):
    monkeypatch.setenv("KEXP_MEMORY_GB", "0.001")
    (tmp_path / "big.csv").write_bytes(bytes(10**5))
    with pytest.raises(InputError, match=r"Reading big.csv needs 0.001 GB"):
        read_file_bytes(tmp_path / "big.csv")


@pytest.mark.parametrize("header", ["x,y", "x,z,y"])
def test_writing_to_loaded_rows_does_not_change_the_next_load(load_content, header):
    text = header + "".join("\n" + ",".join([str(i)] * len(header.split(","))) for i in range(8))
    first = load_content(text)
    first.X_train[:] = first.X_test[:] = first.y_train[:] = -1
    reloaded = load_content(text)
    assert [*reloaded.X_train[:, 0], *reloaded.X_test[:, 0]] == list(range(8))
    assert reloaded.y_train.tolist() == list(range(6))
