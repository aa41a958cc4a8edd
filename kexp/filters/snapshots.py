"""Evaluates many snapshots of a filter's training in about the time of one."""

from collections.abc import Iterable, Iterator

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import Basis, FittedFunction
from kexp.features.kernel_basis import KernelBasis

MAX_BATCH_VALUES = 2**24  # the weights and outputs that are held at once


def evaluate_snapshots(functions: Iterable[FittedFunction], X: Array) -> Iterator[Array]:
    """Functions that share a basis, or only append centers to it, are columns of one product."""
    basis: Basis | None = None
    batch: list[tuple[Array, Array]] = []  # weights and offsets
    for function in functions:
        size = (len(function.weights) + len(X)) * len(function.offset) * (len(batch) + 1)
        if basis is not None and (size > MAX_BATCH_VALUES or not _is_prefix(basis, function.basis)):
            yield from _evaluate_batch(basis, batch, X)
            batch = []
        basis = function.basis
        batch.append((function.weights, function.offset))
    if basis is not None:
        yield from _evaluate_batch(basis, batch, X)


def _is_prefix(earlier: Basis, later: Basis) -> bool:
    if isinstance(later, KernelBasis) and isinstance(earlier, KernelBasis):
        prefix = later.centers[: earlier.feature_count]
        return later.kernel is earlier.kernel and np.array_equal(prefix, earlier.centers)
    return later is earlier


def _evaluate_batch(basis: Basis, batch: list[tuple[Array, Array]], X: Array) -> Iterator[Array]:
    weight_count = len(batch[-1][0])
    columns = np.hstack([np.pad(w, ((0, weight_count - len(w)), (0, 0))) for w, _ in batch])
    outputs = np.hsplit(basis.evaluate(X, columns), len(batch))
    return (output + offset for output, (_, offset) in zip(outputs, batch, strict=True))
