"""Loading of one job's dataset: generate or read the rows, split them, and preprocess them."""

from collections.abc import Mapping

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.dataset import BatchedRows, Dataset, RawDataset, Samples, Settings, TickSplit
from kexp.datasets.disk import LargeFile
from kexp.datasets.generators import GENERATORS
from kexp.datasets.hold_out import MAX_DRAWN_ROWS
from kexp.datasets.settings import get_file_paths, resolve_settings
from kexp.datasets.splits import Split, split_by_ticks, split_samples
from kexp.estimators.preprocessing import Preprocessor, decode_inputs
lazy from kexp.datasets.batched.loading import split_large_file
lazy from kexp.datasets.tables import read_raw_dataset


def load_dataset(
    settings: Settings,
    seed: int | np.random.SeedSequence,
    fold: int | None = None,
    files: Mapping[str, bytes | LargeFile] | None = None,
    max_drawn_rows: int = MAX_DRAWN_ROWS,
    *,
    tick_split: TickSplit | None = None,
) -> Dataset:
    """`fold` counts from 0. `files` maps each of `get_file_paths` to its `load_file`.

    A `tick_split` replaces the split that the settings describe.
    """
    settings = resolve_settings(settings)
    # Independent random streams make the test rows independent of the training settings.
    bit_generator = np.random.PCG64(seed)
    train_rng, test_rng, split_rng = (
        np.random.Generator(bit_generator.jumped(jumps)) for jumps in range(3)
    )
    files, batches = files or {}, None
    contents = {path: content for path, content in files.items() if isinstance(content, bytes)}
    if set(get_file_paths(settings) if files else []) & (files.keys() - contents.keys()):
        raw_dataset, split, preprocessor, batches = split_large_file(
            settings, files, split_rng, max_drawn_rows
        )
    else:
        if settings["source"] in GENERATORS:
            raw_dataset = GENERATORS[settings["source"]].draw(settings, train_rng, test_rng)
        else:
            raw_dataset = read_raw_dataset(settings, contents)
        _check_free_run(raw_dataset, settings)
        if tick_split:
            split = split_by_ticks(raw_dataset.rows, tick_split)
        else:
            split = split_samples(raw_dataset, settings, fold, split_rng, max_drawn_rows)
        preprocessor = Preprocessor.fit(
            raw_dataset.columns, split.train.X, settings["scale"], raw_dataset.file_columns
        )
    train, test = split.train, split.test
    _check_training_targets(raw_dataset, train)
    return Dataset(
        X_train=preprocessor.transform(train.X),
        y_train=train.y,
        X_test=preprocessor.transform(test.X),
        y_test=test.y,
        task=raw_dataset.task,
        feature_names=preprocessor.feature_names,
        target_names=raw_dataset.target_names,
        test_inputs=decode_inputs(raw_dataset.columns, test.X, test.source_cells),
        y_test_noise_free=test.y_noise_free,
        true_function=raw_dataset.true_function,
        is_ordered=raw_dataset.is_ordered,
        notes=[*raw_dataset.notes, *_describe_split(raw_dataset, split, preprocessor, batches)],
        true_weights=raw_dataset.true_weights,
        preprocessor=preprocessor,
        target_lag_indices=_get_target_lag_indices(raw_dataset, preprocessor),
        train_groups=train.groups,
        split=_get_split_name(raw_dataset, settings),
        fold_count=split.fold_count,
        test_indices=split.test_indices,
        train_ticks=train.ticks,
        test_ticks=test.ticks,
        last_values=raw_dataset.last_values,
        is_free_run=settings.get("forecast") == "free_run",
        batches=batches,
    )


def _check_free_run(raw_dataset: RawDataset, settings: Settings) -> None:
    if settings.get("forecast") == "free_run" and raw_dataset.task != "regression":
        raise InputError(
            "data.forecast=free_run needs a regression target. Set data.task=regression, or "
            "remove data.forecast."
        )


def _check_training_targets(raw_dataset: RawDataset, train: Samples) -> None:
    if train.y.ndim > 1 and (is_empty := np.isnan(train.y).all(axis=0)).any():
        raise InputError(
            "No training row has a value for the target "
            f"{raw_dataset.target_names[is_empty.argmax()]!r}. Leave it out of data.target, or "
            "change the split."
        )


def _get_target_lag_indices(
    raw_dataset: RawDataset, preprocessor: Preprocessor
) -> list[list[int] | None] | None:
    if raw_dataset.target_lag_columns is None:
        return None
    return [
        None if columns is None else preprocessor.get_feature_indices(columns)
        for columns in raw_dataset.target_lag_columns
    ]


def _get_split_name(raw_dataset: RawDataset, settings: Settings) -> str | None:
    if "split" not in settings or raw_dataset.test_rows is not None:
        return None
    return "ordered" if raw_dataset.is_ordered else "random"


def _describe_split(
    raw_dataset: RawDataset, split: Split, preprocessor: Preprocessor, batches: BatchedRows | None
) -> list[str]:
    train, test = split.train, split.test
    train_count = batches.train_count if batches else len(train.y)
    test_count = batches.test_count if batches else len(test.y)
    sizes = f"{train_count:,} training and {test_count:,} test rows"
    if split.fold_count:
        sizes = (
            f"training on all {len(train.y):,} rows, with metrics from {split.fold_count}-fold "
            "cross-validation"
        )
    notes = [f"{raw_dataset.task.capitalize()}: {sizes}."]
    if raw_dataset.task == "classification" and (
        unseen_classes := np.setdiff1d(test.y, train.y).tolist()
    ):
        notes.append(
            f"No training row has the class {unseen_classes[0]!r}, so no model can predict it."
        )
    if raw_dataset.is_ordered and train.groups is not None and raw_dataset.test_rows is None:
        notes.append(
            "The test rows are the latest groups, whole, even if others overlap them in time."
        )
    if unseen := preprocessor.with_unseen_categories(test.X):
        notes.append(f"Test rows have categories that no training row has, in {unseen[0]!r}.")
    return notes
