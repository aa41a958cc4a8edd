"""A sum of regression trees, stored as arrays so that loading it runs no code."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kexp.core.arrays import Array
from kexp.core.parallel import make_slices, map_items
lazy from kexp.features import tree_loops

BLOCK_ROWS = 1024


@dataclass(frozen=True)
class TreeSum:
    """A basis with one feature. The nodes of all trees are numbered together."""

    roots: Array
    features: Array
    children: Array  # (nodes, 2); a leaf has none after itself
    values: Array  # a leaf's output, or the threshold above which a row goes to the second child

    @classmethod
    def from_booster(cls, booster: Any) -> Self:
        """Copy the trees of a `HistGradientBoostingRegressor`, without its constant term."""
        trees = [predictor.nodes for [predictor] in booster._predictors]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        children = (
            np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        )
        children[nodes["is_leaf"] == 1] = 0
        values = np.where(nodes["is_leaf"], nodes["value"], nodes["num_threshold"])
        indices = (roots, nodes["feature_idx"], children)
        roots, features, children = (np.array(array, np.int32, order="C") for array in indices)
        return cls(roots, features, children, values)

    def evaluate(self, X: Array, weights: Array) -> Array:
        sum_trees = tree_loops.sum_trees  # imported here, before any worker thread needs it

        def evaluate_block(rows: slice) -> Array:
            block = np.array(X[rows], float, order="C")
            return sum_trees(block, self.roots, self.features, self.children, self.values)

        return (
            np.concatenate(map_items(evaluate_block, make_slices(len(X), BLOCK_ROWS)))[:, None]
            @ weights
        )
