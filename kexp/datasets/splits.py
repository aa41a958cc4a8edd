"""Train/test splits. Rows retain their order, but dated training rows are sorted by time."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples, Settings, TickSplit
from kexp.datasets.hold_out import MAX_DRAWN_ROWS, count_test_rows, draw_test_selector
from kexp.datasets.ordered_splits import OrderedSplitter

MAX_FINAL_MODEL_FOLDS = 5


class Split(NamedTuple):
    train: Samples
    test: Samples
    test_indices: np.ndarray | None = None
    fold_count: int = 0  # as `Dataset.fold_count`


def split_samples(
    raw_dataset: RawDataset,
    settings: Settings,
    fold: int | None,
    rng: np.random.Generator,
    max_drawn_rows: int = MAX_DRAWN_ROWS,
) -> Split:
    """With `test_size=0`, `fold` selects a fold of the evaluation, and None the final model."""
    samples = raw_dataset.rows
    if settings["folds"]:
        train, test = _split_fold(raw_dataset, settings["folds"], fold or 0, rng)
    elif raw_dataset.test_rows is not None:
        order = raw_dataset.time_order
        return Split(samples if order is None else samples.take(order), raw_dataset.test_rows)
    elif settings["test_size"] == 0:
        fold_count = _count_final_model_folds(raw_dataset)
        if fold is None:
            return _select_all_rows(raw_dataset, fold_count)
        train, test = _split_fold(raw_dataset, fold_count, fold, rng)
    else:
        train, test = _split_hold_out(raw_dataset, settings["test_size"], rng, max_drawn_rows)
    # The last horizon - 1 training targets are not yet observed at the first test forecast.
    if (
        settings.get("lags")
        and samples.groups is None
        and (overlap_count := settings["horizon"] - 1)
    ):
        train = train[:-overlap_count]
    if samples.is_corrupted is not None:
        test = test[~samples.is_corrupted[test]]
    return _build_split(samples, train, test)


def split_by_ticks(samples: Samples, tick_split: TickSplit) -> Split:
    """Repeat the split of the same series with fewer lags, on the time steps that have a row."""
    ticks = samples.ticks
    assert ticks is not None
    train, test = (ticks.searchsorted(part[np.isin(part, ticks)]) for part in tick_split)
    return _build_split(samples, train, test)


def _build_split(samples: Samples, train: np.ndarray, test: np.ndarray) -> Split:
    check_split_sizes(len(samples.y), len(train), len(test))
    return Split(replace(samples, source_cells=None).take(train), samples.take(test), test)


def check_split_sizes(row_count: int, train_count: int, test_count: int) -> None:
    if train_count == 0 or test_count == 0:
        raise InputError(
            f"Splitting {row_count:,} rows leaves {train_count:,} to train on and "
            f"{test_count:,} to test. Use more rows, or change data.test_size or data.folds."
        )


def _count_final_model_folds(raw_dataset: RawDataset) -> int:
    row_count, groups = len(raw_dataset.rows.y), raw_dataset.rows.groups
    min_count = 2 + raw_dataset.is_ordered
    _check_group_count(groups, min_count, "data.test_size=0")
    if row_count < min_count:
        raise InputError(
            f"data.test_size=0 needs at least {min_count} rows to cross-validate; got {row_count}."
        )
    unit_count = row_count if groups is None else int(np.count_nonzero(np.bincount(groups)))
    return min(MAX_FINAL_MODEL_FOLDS, unit_count - raw_dataset.is_ordered)


def _select_all_rows(raw_dataset: RawDataset, fold_count: int) -> Split:
    samples = raw_dataset.rows
    train = test = np.arange(len(samples.y))
    if raw_dataset.is_ordered:  # no fold tests on the earliest rows
        splitter = OrderedSplitter(raw_dataset)
        train, test = splitter.time_order, np.setdiff1d(test, splitter.split_fold(fold_count, 0)[0])
    return Split(
        replace(samples, source_cells=None).take(train), samples.take(test), test, fold_count
    )


def _split_hold_out(
    raw_dataset: RawDataset, test_fraction: float, rng: np.random.Generator, max_drawn_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    row_count, groups = len(raw_dataset.rows.y), raw_dataset.rows.groups
    test_count = count_test_rows(row_count, test_fraction)
    _check_group_count(groups, 2, "a split")
    if raw_dataset.is_ordered:
        return OrderedSplitter(raw_dataset).split_hold_out(test_count)
    if groups is None:
        is_test = draw_test_selector(row_count, test_fraction, rng, max_drawn_rows)(0, row_count)
    else:
        is_test = _draw_test_groups(groups, test_count, rng)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _draw_test_groups(groups: np.ndarray, test_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a row mask of random groups, each of which brings its size closer to `test_count`."""
    codes, sizes = np.unique_counts(groups)
    order = rng.permutation(len(codes))
    selected: list[int] = []
    remaining = test_count
    for index, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if size < 2 * remaining and len(selected) < len(codes) - 1:
            selected.append(index)
            remaining -= size
    return np.isin(groups, codes[selected or order[sizes[order].argmin()]])


def _check_group_count(groups: np.ndarray | None, min_count: int, purpose: str) -> None:
    if groups is not None and (count := int(np.count_nonzero(np.bincount(groups)))) < min_count:
        raise InputError(
            f"data.groups gives {count:,} group{'s' * (count != 1)}, but {purpose} needs at least "
            f"{min_count:,}. Name a column with more distinct values."
        )


def _split_fold(
    raw_dataset: RawDataset, fold_count: int, fold: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    y, groups = raw_dataset.rows.y, raw_dataset.rows.groups
    if (max_folds := len(y) - raw_dataset.is_ordered) < fold_count:
        raise InputError(
            f"data.folds is {fold_count}, but {len(y):,} rows allow at most {max_folds:,}."
        )
    _check_group_count(groups, fold_count + raw_dataset.is_ordered, f"data.folds={fold_count}")
    if raw_dataset.is_ordered:
        return OrderedSplitter(raw_dataset).split_fold(fold_count, fold)
    shuffle_arguments = {"shuffle": True, "random_state": int(rng.integers(2**32))}
    stratify = (
        raw_dataset.task == "classification" and np.unique_counts(y).counts.min() >= fold_count
    )
    if groups is None:
        splitter = (StratifiedKFold if stratify else KFold)(fold_count, **shuffle_arguments)
        return next(islice(splitter.split(y, y), fold, None))
    if stratify:
        splits = list(StratifiedGroupKFold(fold_count, **shuffle_arguments).split(y, y, groups))
        if all(len(test) for _, test in splits):  # balancing the classes can leave a fold empty
            return splits[fold]
    return next(islice(GroupKFold(fold_count, **shuffle_arguments).split(y, y, groups), fold, None))
