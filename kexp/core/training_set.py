"""Training rows with their weighting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kexp.core.arrays import Array
from kexp.core.grouping import group_equal_rows, sum_by_group
from kexp.core.parallel import make_slices

# A block of rows of R: the training rows that it reads, and R on those (None for the identity).
type RowBlock = tuple[slice, Any]


@dataclass(frozen=True)
class TrainingSet:
    """Inputs and targets, with the matrix R that weights their errors e in ‖R·e‖².

    At most one of `weights` and `coupling` is set.
    """

    X: Array
    targets: Array  # one column per target
    weights: Array | None = None
    coupling: Any = None  # R, as a sparse or dense matrix, where it is not diagonal
    groups: Array | None = None  # integer codes; validation holds out whole groups

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: Array | slice) -> TrainingSet:
        weights = None if self.weights is None else self.weights[index]
        groups = None if self.groups is None else self.groups[index]
        return TrainingSet(self.X[index], self.targets[index], weights, groups=groups)

    @property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def multiply_weights(self, factors: Array) -> TrainingSet:
        return replace(self, weights=factors if self.weights is None else factors * self.weights)

    @cached_property
    def weight_root(self) -> Any:
        """R, or None for the identity."""
        if self.weights is None:
            return self.coupling
        return sparse.diags_array(np.sqrt(self.weights), format="csr")

    def apply_root(self, values: Array) -> Array:
        """Return R·values."""
        return values if self.weight_root is None else self.weight_root @ values

    def apply_root_transpose(self, values: Array) -> Array:
        """Return Rᵀ·values."""
        return values if self.weight_root is None else self.weight_root.T @ values

    def apply_root_to_diagonal(self, diagonal: Array) -> Array:
        """Return the diagonal of R·diag(diagonal)·Rᵀ."""
        return diagonal if self.weight_root is None else self.weight_root**2 @ diagonal

    def apply_root_to_matrix(self, matrix: Array) -> Array:
        """Return R·matrix·Rᵀ for a symmetric matrix, in place if R is diagonal."""
        if self.weights is not None:
            root = np.sqrt(self.weights)
            matrix *= root
            matrix *= root[:, None]
        elif self.coupling is not None:
            matrix = np.ascontiguousarray(self.apply_root(self.apply_root(matrix).T))
        return matrix

    def split_blocks(self, block_rows: int) -> list[RowBlock]:
        root = self.weight_root
        if root is None:
            return [(span, None) for span in make_slices(len(self), block_rows)]
        parts = [root[rows] for rows in make_slices(root.shape[0], block_rows)]
        spans = [slice(part.indices.min(), part.indices.max() + 1) for part in parts]
        return [(span, part[:, span]) for span, part in zip(spans, parts, strict=True)]

    def build_rhs(self, block: RowBlock | None = None) -> Array:
        """Return R·[1, targets]: solvers treat the intercept as one more right-hand side."""
        span, root = block or (slice(None), self.weight_root)
        targets = self.targets[span]
        rhs = np.empty((len(targets), 1 + targets.shape[1]), order="F")
        rhs[:, 0], rhs[:, 1:] = 1.0, targets
        return rhs if root is None else root @ rhs

    def merge_duplicates(self) -> tuple[TrainingSet, Array]:
        """Return an equivalent set with one row per distinct input, and each row's index in it."""
        first_indices, inverse = group_equal_rows(self.X)
        if len(first_indices) == len(self):
            return self, inverse
        X = self.X[first_indices]
        if self.coupling is not None:
            membership = sparse.csr_array((np.ones(len(self)), (np.arange(len(self)), inverse)))
            design = self.coupling @ membership
            root = linalg.cholesky((design.T @ design).toarray())
            targets = linalg.cho_solve((root, False), design.T @ self.apply_root(self.targets))
            return TrainingSet(X, targets, coupling=root), inverse
        sums = sum_by_group(inverse, self.apply_root_transpose(self.build_rhs()), len(X))
        return TrainingSet(X, sums[:, 1:] / sums[:, :1], sums[:, 0]), inverse


def concatenate_rows(parts: list[TrainingSet]) -> TrainingSet:
    """Return a copy of the inputs, targets and weights of all `parts`."""
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
        )
    X, targets = np.vstack([part.X for part in parts]), np.vstack([part.targets for part in parts])
    return TrainingSet(X, targets, weights)
