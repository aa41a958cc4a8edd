"""Selects a filter's parameters by trial runs on a sample of the training rows."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread, make_slices
from kexp.core.progress import report_progress
from kexp.core.statistics import (
    compute_column_mean,
    compute_column_rms,
    compute_neighbor_distance,
    subsample_rows,
)
from kexp.core.training_set import TrainingSet
from kexp.filters import Recursion
from kexp.kernels.base import NEIGHBOR_SAMPLE_ROWS
from kexp.model_selection.folds import FOLD_COUNT
from kexp.model_selection.space import SearchDimension

type Settings = dict[str, Any]
type SearchDimensions = dict[str, SearchDimension]  # the first initial index is the starting point
type TrialFold = tuple[TrainingSet, TrainingSet]  # the training rows, and the held-out rows

SEGMENT_COUNT, MAX_WARMUP_ROWS = 3, 500
MIN_RELATIVE_GAIN = 1e-3  # smaller gains are ignored, so that rounding does not affect the result


def build_bandwidth_dimension(X: Array, is_radial: bool, per_input: bool = True) -> SearchDimension:
    """Return bandwidths from several times the inputs' spread to about the neighbor distance.

    With `per_input`, if the inputs' spreads differ, bandwidths proportional to them are included.
    """
    spreads = compute_column_rms(X - compute_column_mean(X) * is_radial)
    nonzero = spreads[spreads > 0]
    if len(nonzero) == 0:
        return SearchDimension([1.0])
    references: list[Any] = [float(np.hypot.reduce(nonzero))]
    if per_input and nonzero.max() > 2 * nonzero.min():
        references.insert(0, np.where(spreads > 0, spreads * len(nonzero) ** 0.5, references[0]))
    sample = subsample_rows(X, NEIGHBOR_SAMPLE_ROWS) - X[0]
    values, initial_indices = list[Any](), list[int]()
    for reference in references:
        distance = compute_neighbor_distance(sample / reference) if is_radial else 1.0
        min_octave = -int(np.clip(-np.log2(distance), 2, 22))
        dimension = SearchDimension.from_reference(reference, [-1, *range(2, min_octave - 1, -1)])
        initial_indices += [len(values) + index for index in dimension.initial_indices]
        values += dimension.values
    return SearchDimension(values, initial_indices, stride=2)


def split_trial_folds(
    data: TrainingSet, max_rows: int, is_shuffled: bool, seed: int
) -> list[TrialFold]:
    """Return one fold, or with groups several, because few groups give a noisy score.

    The training rows keep their order unless `is_shuffled`.
    """
    rng = np.random.default_rng([seed, 2])
    indices = rng.choice(len(data), min(max_rows, len(data)), replace=False)
    if data.groups is None:
        masks = [np.arange(len(indices)) < len(indices) // FOLD_COUNT]
    else:
        codes = np.unique_inverse(data.groups[indices])[1]
        parts = rng.permutation(codes.max() + 1)[codes] % FOLD_COUNT
        masks = [parts == part for part in range(FOLD_COUNT)]
    return [
        (data[indices[~mask] if is_shuffled else np.sort(indices[~mask])], data[indices[mask]])
        for mask in masks
        if mask.any() and not mask.all()
    ]


def compute_trial_error(
    recursion: Recursion, fold: TrialFold, epochs: int, power: int = 2
) -> float:
    """Train `recursion`, and return the root mean square of two equally weighted kinds of error.

    The errors before the updates, in the second half of the first epoch, measure tracking. The
    final model's errors on held-out rows measure forgetting, as when rows are sorted. With groups
    only the latter count, because the former reward memorizing a group's rows. At `power=1`,
    absolute errors replace the squares.
    """
    train, test = fold
    blocks = [train[rows] for rows in make_slices(len(train), recursion.block_rows)]
    with np.errstate(all="ignore"):
        block_errors = [recursion.update(block.X, block.targets) for block in blocks * epochs]
        online_errors = np.vstack(block_errors)[len(train) // 2 : len(train)]
        test_errors = recursion.predict(test.X) - test.targets
        scales = compute_column_rms(np.vstack([train.targets, test.targets]))
        scales[scales == 0] = 1.0
        test_losses = np.abs(test_errors / scales) ** power
        if train.groups is None:
            error = np.sqrt(np.mean(np.abs(online_errors / scales) ** power) + np.mean(test_losses))
        else:  # a sum, so that each fold is weighted by its row count
            error = np.sqrt(np.sum(test_losses))
    return float(error) if np.isfinite(error) else np.inf


def select_filter_candidate(
    dimensions: SearchDimensions,
    create_recursion: Callable[[Settings], Recursion],
    folds: list[TrialFold],
    epochs: int,
    power: int = 2,
) -> Settings:
    """Return the candidate with the lowest `compute_trial_error`."""

    def compute_error(candidate: Settings) -> float:
        # Without folds every candidate scores 0, so the starting point is selected.
        errors = (compute_trial_error(create_recursion(candidate), f, epochs, power) for f in folds)
        return math.hypot(*errors)

    return minimize_error(dimensions, compute_error)


def compute_tracking_error(recursion: Recursion, rows: TrainingSet) -> float:
    """Train `recursion`, and return the norm of the errors before the updates, after a warm-up."""
    blocks = (rows[span] for span in make_slices(len(rows), recursion.block_rows))
    with np.errstate(all="ignore"):
        errors = np.vstack([recursion.update(block.X, block.targets) for block in blocks])
        errors = errors[min(len(rows) // 4, MAX_WARMUP_ROWS) :]
        error = math.hypot(*compute_column_rms(errors)) if np.isfinite(errors).all() else np.inf
    return error if np.isfinite(error) else np.inf


def select_tracking_candidate(
    dimensions: SearchDimensions,
    create_recursion: Callable[[Settings], Recursion],
    data: TrainingSet,
    segment_rows: int,
) -> Settings:
    """Return the candidate with the lowest error before each update, on rows in time order.

    Long data is represented by evenly spaced segments. Those may miss a change of the system, so
    `forgetting` is then selected again on all rows.
    """

    def compute_error(candidate: Settings, segments: list[TrainingSet]) -> float:
        errors = (compute_tracking_error(create_recursion(candidate), rows) for rows in segments)
        return math.hypot(*errors)

    if len(data) <= SEGMENT_COUNT * segment_rows:
        return minimize_error(dimensions, lambda candidate: compute_error(candidate, [data]))
    starts = np.linspace(0, len(data) - segment_rows, SEGMENT_COUNT).astype(int)
    segments = [data[start : start + segment_rows] for start in starts]
    best = minimize_error(dimensions, lambda candidate: compute_error(candidate, segments))
    if "forgetting" not in dimensions:
        return best
    remaining = {"forgetting": dimensions["forgetting"]}
    return best | minimize_error(remaining, lambda change: compute_error(best | change, [data]))


def minimize_error(
    dimensions: SearchDimensions, compute_candidate_error: Callable[[Settings], float]
) -> Settings:
    """Try each dimension's initial values, then run coordinate descent."""
    best = [dimension.initial_indices[0] for dimension in dimensions.values()]

    def get_candidate(*indices: int) -> Settings:
        return {
            name: dimensions[name].values[i] for name, i in zip(dimensions, indices, strict=True)
        }

    @cache
    def compute_error(*indices: int) -> float:
        report_progress("choosing settings")
        return compute_candidate_error(get_candidate(*indices))

    def restrict_to_axis(axis: int) -> Callable[[int], float]:
        return lambda index: compute_error(*best[:axis], index, *best[axis + 1 :])

    with limit_to_one_thread():
        for axis, dimension in enumerate(dimensions.values()):
            for index in dimension.initial_indices[1:]:
                if restrict_to_axis(axis)(index) < (1 - MIN_RELATIVE_GAIN) * compute_error(*best):
                    best[axis] = index
        previous = None
        while best != previous:  # terminates, since each round lowers the error on a finite grid
            previous = best.copy()
            for axis, dimension in enumerate(dimensions.values()):
                best[axis] = dimension.find_local_minimum(
                    restrict_to_axis(axis), best[axis], MIN_RELATIVE_GAIN
                )
    return get_candidate(*best)
