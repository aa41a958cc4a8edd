"""Grouping of equal rows, by hashing."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kexp.core.arrays import Array
from kexp.core.parallel import make_slices

MIN_SPARSE_SUM_LENGTH = 2**15  # for fewer values, building a sparse matrix costs more than it saves


def hash_uint64(bits: Array) -> Array:
    """Apply SplitMix64's finalizer: a bijection of uint64 with full avalanche."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def group_equal_rows(X: Array) -> tuple[Array, Array]:
    """Return the index of each group's first row, in ascending order, and each row's group."""
    salts = hash_uint64(np.arange(1, X.shape[1] + 1, dtype=np.uint64))
    hashes = np.empty(len(X), np.uint64)
    for rows in make_slices(len(X), 2**15 // X.shape[1] + 1):
        # Adding 0.0 converts −0.0 to 0.0.
        bits = np.add(X[rows], 0.0, dtype=float, order="C").view(np.uint64)
        hashes[rows] = np.einsum("ij->i", hash_uint64(bits ^ salts))
    sorted_hashes = np.sort(hashes)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return np.arange(len(X)), np.arange(len(X))
    _, first_indices, groups = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first_indices)
    return first_indices[order], np.argsort(order)[groups]


def has_distinct_rows(X: Array, min_count: int) -> bool:
    return any(len(group_equal_rows(rows)[0]) >= min_count for rows in (X[:256], X))


def sort_unique(values: Array) -> Array:
    """Return `np.unique(values)`, which is many times slower on integers because it hashes."""
    sorted_values = np.sort(values, axis=None)
    return sorted_values[np.r_[True, sorted_values[1:] != sorted_values[:-1]]]


def sum_by_group(groups: Array, values: Array, group_count: int) -> Array:
    return np.ascontiguousarray(sum_columns_by_group(groups, list(values.T), group_count).T)


def sum_columns_by_group(groups: Array, columns: Sequence[Array], group_count: int) -> Array:
    """Return one row of sums for each of `columns`."""
    if len(groups) < MIN_SPARSE_SUM_LENGTH:
        return np.array([np.bincount(groups, column, group_count) for column in columns])
    # Densifying a sparse row adds its duplicate entries. Unlike `bincount`, that does not scan
    # `groups` under the GIL for every column.
    row_bounds = np.array([0, len(groups)], groups.dtype)
    row = sparse.csr_array((columns[0], groups, row_bounds), (1, group_count))
    row.check_format()  # `toarray` does not check the indices
    sums = np.empty((len(columns), group_count))
    for index, column in enumerate(columns):
        row.data = column
        sums[index] = row.toarray()
    return sums
