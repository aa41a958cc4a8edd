"""Training rows, merged by quantized point."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from kexp.core.arrays import Array
from kexp.core.grouping import group_equal_rows, sum_by_group, sum_columns_by_group
from kexp.core.parallel import make_balanced_slices, map_partitions
from kexp.core.training_set import TrainingSet
from kexp.features.quantizer import Quantizer


@dataclass(frozen=True)
class PointSums:
    """The distinct quantized points q, each with its sums of [1, targets]."""

    q: Array
    unweighted: Array
    weighted: Array  # the same object as `unweighted` if the rows are known to have no weights

    @classmethod
    def from_data(cls, quantizer: Quantizer, data: TrainingSet) -> PointSums:
        shape = (quantizer.levels,) * data.X.shape[1]
        size = quantizer.levels ** len(shape)
        if not quantizer.floored or size > 8 * len(data):
            q = quantizer(data.X)
            first_indices, groups = group_equal_rows(q)
            sums = _sum_groups(groups, data, len(first_indices))
            return cls._from_sums(q[first_indices], sums)

        def sum_block(rows: slice) -> Array:
            return _sum_groups(quantizer.compute_flat_indices(data.X[rows]), data[rows], size)

        def sum_partition(blocks: Iterator[slice]) -> Array:
            return reduce(iadd, map(sum_block, blocks))

        blocks = make_balanced_slices(len(data), 2 ** max(17, size.bit_length() + 1))
        sums = reduce(iadd, map_partitions(sum_partition, blocks))
        occupied = np.flatnonzero(sums[0, 0])
        q = np.column_stack(np.unravel_index(occupied, shape)).astype(float)
        return cls._from_sums(q, sums.take(occupied, axis=2))

    @classmethod
    def _from_sums(cls, q: Array, sums: Array) -> PointSums:
        unweighted = sums[0].T
        return cls(q, unweighted, unweighted if len(sums) == 1 else sums[1].T)

    def __len__(self) -> int:
        return len(self.q)

    def __add__(self, other: PointSums) -> PointSums:
        q = np.vstack([self.q, other.q])
        first_indices, groups = group_equal_rows(q)
        count = len(first_indices)
        unweighted = sum_by_group(groups, np.vstack([self.unweighted, other.unweighted]), count)
        weighted = sum_by_group(groups, np.vstack([self.weighted, other.weighted]), count)
        return PointSums(q[first_indices], unweighted, weighted)

    @property
    def weights(self) -> Array:
        return self.weighted[:, 0]

    def to_training_set(self) -> TrainingSet:
        """Return one row per point, with its mean target and total weight."""
        return TrainingSet(self.q, self.weighted[:, 1:] / self.weights[:, None], self.weights)


def _sum_groups(groups: Array, data: TrainingSet, group_count: int) -> Array:
    """Return each group's sums of [1, targets]: unweighted, then weighted if there are weights."""
    columns = [np.ones(len(data), np.int32), *data.targets.T]
    if data.weights is not None:
        columns += [data.weights, *(data.weights * data.targets.T)]
    sums = sum_columns_by_group(groups, columns, group_count)
    return sums.reshape(-1, 1 + data.targets.shape[1], group_count)
