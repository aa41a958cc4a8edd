"""A random sample of parsed rows that arrive in batches."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from kexp.core.hashing import hash_indices
from kexp.datasets.dataset import Samples


class RowSampler:
    """Keeps the `size` rows with the lowest hashes, in their order, whatever the batch size."""

    def __init__(self, size: int, key: int) -> None:
        self.size, self.key, self.row_count = size, key, 0
        self._threshold = 1.0
        self._parts: list[Samples] = []
        self._hashes, self._indices = np.empty(0), np.empty(0, int)  # per row of `_parts`
        # Per criterion: the highest score so far, and the index of the first row that has it.
        self._pinned: dict[Hashable, tuple[float, int]] = {}

    def pin_extremes(self, batch: Samples) -> None:
        """Before `add_rows`: also keep the rows that determine the range of the inputs."""
        for column, values in enumerate(batch.X.T):
            for sign in (-1, 1):
                self._pin_maximum(("input", column, sign), np.fmax(sign * values, -np.inf))

    def pin_unseen_categories(self, batch: Samples, seen: list[list[int]]) -> None:
        """Before `add_rows`: also keep a row for each column that has a code outside `seen`."""
        for column, (values, codes) in enumerate(zip(batch.X.T, seen, strict=True)):
            if codes:
                self._pin_maximum(("unseen", column), ~(np.isin(values, codes) | np.isnan(values)))

    def pin_targets(self, batch: Samples, task: str) -> None:
        """Before `add_rows`: also keep each class, or each target with and without a value."""
        if task == "classification":
            for label, index in zip(*np.unique(batch.y, return_index=True), strict=True):
                self._pinned.setdefault(("class", label), (0, self.row_count + index))
            return
        for column, is_missing in enumerate(np.isnan(batch.y).reshape(len(batch.y), -1).T):
            self._pin_maximum(("missing target", column), is_missing)
            self._pin_maximum(("known target", column), ~is_missing)

    def _pin_maximum(self, criterion: Hashable, scores: np.ndarray) -> None:
        index = int(scores.argmax())
        if criterion not in self._pinned or scores[index] > self._pinned[criterion][0]:
            self._pinned[criterion] = scores[index], self.row_count + index

    def add_rows(self, batch: Samples) -> None:
        start, self.row_count = self.row_count, self.row_count + len(batch.y)
        hashes = hash_indices(start, self.row_count, self.key)
        kept = self._select_rows(hashes, np.arange(start, self.row_count))
        self._parts.append(batch.take(kept))
        self._hashes = np.concatenate([self._hashes, hashes[kept]])
        self._indices = np.concatenate([self._indices, start + kept])
        if len(self._hashes) > 2 * self.size + len(self._pinned):
            self.collect_rows()

    def _select_rows(self, hashes: np.ndarray, indices: np.ndarray) -> np.ndarray:
        is_pinned = np.isin(indices, [index for _, index in self._pinned.values()])
        return np.flatnonzero((hashes <= self._threshold) | is_pinned)

    def collect_rows(self) -> Samples:
        if len(self._hashes) > self.size:
            self._threshold = np.partition(self._hashes, self.size - 1)[self.size - 1]
        parts, kept = self._parts, self._select_rows(self._hashes, self._indices)
        frames = [part.source_cells for part in parts if part.source_cells is not None]
        rows = Samples(
            np.concatenate([part.X for part in parts]),
            np.concatenate([part.y for part in parts]),
            source_cells=pd.concat(frames, ignore_index=True) if frames else None,
        ).take(kept)
        self._parts, self._hashes, self._indices = [rows], self._hashes[kept], self._indices[kept]
        return rows
