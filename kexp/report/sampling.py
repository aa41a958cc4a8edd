"""Subsampling and evaluation grids for figures. Workers use it without importing Matplotlib."""

from typing import Any

import numpy as np

# Shape (2, n_inputs): the minimum of each input, then the maximum.
type Box = np.ndarray

MAX_POINTS = 4000
MAX_TARGETS = 6


def sample_row_indices(n_rows: int, max_rows: int = MAX_POINTS) -> np.ndarray:
    """Return up to `max_rows` row indices, sampled randomly because a stride aliases on a grid."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, max_rows, replace=False))


def describe_subsample(n_rows: int, noun: str) -> str:
    return f"{n_rows:,} {noun}" if n_rows <= MAX_POINTS else f"{MAX_POINTS:,} of {n_rows:,} {noun}"


def compute_bounding_box(X: np.ndarray, margin: float = 0.0) -> Box:
    low, high = np.array([(column.min(), column.max()) for column in X.T]).T
    padding = np.where(high > low, margin * (high - low), np.maximum(0.5, 1e-6 * np.abs(low)))
    return np.array([low - padding, high + padding])


def compute_class_box(X: np.ndarray, y: np.ndarray) -> Box:
    """Return the bounding box of every class's inliers, so that outliers do not set the scale."""
    inliers = []
    for name in set(y.tolist()):
        points = X[y == name]
        points = points[sample_row_indices(len(points))]
        low, high = np.quantile(points, [0.2, 0.8], axis=0)
        max_distance = np.where(high > low, 4 * (high - low), np.inf)
        is_inlier = ((low - max_distance <= points) & (points <= high + max_distance)).all(axis=1)
        inliers.append(points[is_inlier])
    return compute_bounding_box(np.vstack(inliers), margin=0.1)


def create_grid(box: Box, size: int) -> np.ndarray:
    """Return a grid with `size` points per input, as rows. The first input varies fastest."""
    mesh = np.meshgrid(*(np.linspace(low, high, size) for low, high in box.T))
    return np.column_stack([coordinate.ravel() for coordinate in mesh])


def compute_class_margins(model: Any, X: np.ndarray) -> np.ndarray:
    """Return an array (classes, rows) that is positive where the model predicts the class."""
    if len(model.classes_) == 2 and hasattr(model, "decision_function"):
        scores = np.ravel(model.decision_function(X))
        return np.array([-scores, scores])
    return (model.predict(X) == np.asarray(model.classes_)[:, None]) - 0.5


def compute_block_means(values: np.ndarray, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Split `values` into up to `n_blocks` blocks, and return their 1-based centers and means."""
    edges = np.unique(np.linspace(0, len(values), n_blocks + 1).astype(int))
    return (edges[:-1] + edges[1:] + 1) / 2, np.add.reduceat(values, edges[:-1]) / np.diff(edges)
