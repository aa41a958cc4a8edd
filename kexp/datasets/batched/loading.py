"""Loading of a dataset in batches: its split, its preprocessing, and a sample of its rows."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.batched.row_sampler import RowSampler
from kexp.datasets.batched.schema import FileSchema, infer_schema
from kexp.datasets.batched.statistics import ColumnStatistics, build_preprocessor
from kexp.datasets.batched.time_split import check_date_order, find_test_start
from kexp.datasets.dataset import BatchedRows, RawDataset, Samples, Settings
from kexp.datasets.disk import LargeFile
from kexp.datasets.hold_out import TestSelector, count_test_rows, draw_test_selector
from kexp.datasets.readers.batches import iterate_tables, make_unsupported_error
from kexp.datasets.readers.formats import DataFile, read_table
from kexp.datasets.settings import get_file_paths
from kexp.datasets.splits import Split, check_split_sizes
from kexp.datasets.tabular.table import Table
from kexp.estimators.preprocessing import Column, Preprocessor

# The sizes of the training sample and of the test sample. They do not follow the memory budget, so
# that `auto` settings do not depend on it.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 1000, 20_000, 1_000_000

type FileContent = bytes | LargeFile


def split_large_file(
    settings: Settings,
    files: Mapping[str, FileContent],
    rng: np.random.Generator,
    max_drawn_rows: int,
) -> tuple[RawDataset, Split, Preprocessor, BatchedRows]:
    """The `Split` holds samples of the rows, whereas the `Preprocessor` is that of all of them."""
    contents = [files[path] for path in get_file_paths(settings)]
    large_file = next(content for content in contents if isinstance(content, LargeFile))
    _check_settings(settings, large_file)
    file = contents[0]
    if not isinstance(file, LargeFile):
        hint = "Use a smaller test file, and give this one to `kexp predict`."
        raise make_unsupported_error(large_file, "data.test_path with a small data.path", hint)
    schema = infer_schema(file, json.dumps(settings))
    raw_dataset, test_path = schema.sample, settings["test_path"]
    check_date_order(file, raw_dataset)

    def iterate_rows() -> Iterator[Samples]:
        return schema.iterate_samples(schema.iterate_tables(file), is_test_file=False)

    def iterate_test_file() -> Iterator[Samples]:
        return schema.iterate_samples(_iterate_test_tables(schema, test_path, contents[1]), True)

    iterate_train: Callable[[], Iterator[Samples]] = iterate_rows
    iterate_test: Callable[[], Iterator[Samples]] = iterate_test_file
    if not test_path:
        row_count, test_fraction = schema.row_count, settings["test_size"]
        selector: TestSelector
        if raw_dataset.is_ordered:
            counts = row_count, count_test_rows(row_count, test_fraction)
            test_start = find_test_start(file, raw_dataset, iterate_rows(), *counts)
            selector = partial(_select_rows_from, test_start)
        else:
            selector = draw_test_selector(row_count, test_fraction, rng, max_drawn_rows)
        iterate_train = partial(_iterate_part, iterate_rows, selector, is_test=False)
        iterate_test = partial(_iterate_part, iterate_rows, selector, is_test=True)

    size = _choose_sample_size(raw_dataset.columns)
    key = int(rng.integers(2**63))
    train, test = RowSampler(size, key), RowSampler(size, key)
    statistics = [ColumnStatistics(column) for column in raw_dataset.columns]
    for batch in iterate_train():
        train.pin_extremes(batch)
        train.pin_targets(batch, raw_dataset.task)
        train.add_rows(replace(batch, source_cells=None))
        for column, values in zip(statistics, batch.X.T, strict=True):
            column.add_values(values)
    if not test_path:
        check_split_sizes(schema.row_count, train.row_count, schema.row_count - train.row_count)
    preprocessor = build_preprocessor(statistics, settings["scale"], raw_dataset.file_columns)
    for batch in iterate_test():
        test.pin_unseen_categories(batch, preprocessor.seen)
        test.pin_targets(batch, raw_dataset.task)
        test.add_rows(batch)
    if not test.row_count:
        raise InputError(f"No row of {test_path} has a value for the target. Check data.test_path.")
    split = Split(train.collect_rows(), test.collect_rows())
    note = (
        f"{file.path.name} exceeds the memory budget, so it is read in batches. Tuning and figures "
        f"use random samples of up to {size:,} rows, and there are no prediction intervals or "
        "class probabilities."
    )
    raw_dataset = replace(
        raw_dataset, test_rows=split.test if test_path else None, notes=[*raw_dataset.notes, note]
    )
    batches = BatchedRows(file, iterate_train, iterate_test, train.row_count, test.row_count)
    return raw_dataset, split, preprocessor, batches


def _choose_sample_size(columns: list[Column]) -> int:
    feature_count = sum(len(column.categories) or 1 for column in columns)
    return min(max(MAX_SAMPLE_VALUES // feature_count, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)


def _check_settings(settings: Settings, file: LargeFile) -> None:
    features = [f"data.{key}" for key in ("lags", "groups", "folds") if settings[key] is not None]
    if settings["test_size"] == 0 and not settings["test_path"]:
        features.append("data.test_size=0")
    if features:
        raise make_unsupported_error(file, features[0], "Remove that setting, or use fewer rows.")


def _iterate_test_tables(schema: FileSchema, path: str, content: FileContent) -> Iterator[Table]:
    options = schema.options._replace(as_text=True)
    if isinstance(content, LargeFile):
        return iterate_tables(content, options)
    return iter([read_table(DataFile.from_path(path, content), options)])


def _select_rows_from(test_start: int, start: int, stop: int) -> np.ndarray:
    return np.arange(start, stop) >= test_start


def _iterate_part(
    iterate_rows: Callable[[], Iterator[Samples]], select_test: TestSelector, is_test: bool
) -> Iterator[Samples]:
    start = 0
    for batch in iterate_rows():
        indices = np.flatnonzero(select_test(start, start + len(batch.y)) == is_test)
        start += len(batch.y)
        if len(indices):
            yield batch.take(indices)
