"""Least squares by QR: slower than the normal equations, and stable at any ridge."""

import numpy as np
from scipy import linalg

from kexp.core.arrays import EPS, Array
from kexp.core.errors import InputError
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.features.base import FeatureMap
from kexp.solvers.base import Solution, Solver
from kexp.solvers.primal.gram import bind_weighted_transform, estimate_gram_seconds
from kexp.solvers.selection import register_solver

# Above this ratio of column norms, minimum-norm weights in the original units lose precision.
MAX_NORM_RATIO = 1e6
MAX_FEATURE_VALUE = 1e150  # its square must not overflow
PANEL_COLUMNS = 64


@register_solver("qr", FeatureMap)
class QRSolver(Solver[FeatureMap]):
    def estimate_cost(self, problem: RidgeProblem[FeatureMap]) -> float:
        # QR takes twice the operations of the Gram matrix, at about half the rate.
        return 4 * estimate_gram_seconds(problem.function_space.feature_count, len(problem.data))

    def solve(self, problem: RidgeProblem[FeatureMap]) -> Solution:
        feature_map = problem.function_space
        factor = problem.cache.get_or_compute(
            "qr", feature_map.feature_count, lambda: compute_qr_factor(feature_map, problem.data)
        )
        return solve_qr_factor(feature_map, factor, problem.parameters)


def compute_qr_factor(
    feature_map: FeatureMap, data: TrainingSet, previous_factor: Array | None = None
) -> Array:
    """Return the triangular factor of R·[1, φ(X), targets], stacked under `previous_factor`."""
    transform = bind_weighted_transform(feature_map, data)
    size = feature_map.feature_count
    split, width = 1 + size, 1 + size + data.targets.shape[1]
    factor = np.empty((0, width)) if previous_factor is None else previous_factor
    for block in data.split_blocks(max(4096, 4 * size)):
        report_progress(f"factoring features, row {block[0].start:,} of {len(data):,}")
        rhs = data.build_rhs(block)
        stack = np.empty((len(factor) + len(rhs), width), order="F")
        stack[: len(factor)], Z = factor, stack[len(factor) :]
        with np.errstate(over="ignore", invalid="ignore"):
            Z[:, :1], Z[:, 1:split], Z[:, split:] = rhs[:, :1], transform(block), rhs[:, 1:]
        if not -MAX_FEATURE_VALUE < Z.min() <= Z.max() < MAX_FEATURE_VALUE:
            raise InputError("The features overflow. Scale the inputs, or lower model.degree.")
        # Its recursive panels make this routine twice as fast as the one behind NumPy's `qr`.
        stack = linalg.lapack.dgeqrt(min(PANEL_COLUMNS, *stack.shape), stack, overwrite_a=True)[0]
        factor = np.triu(stack[:width])
    return factor


def solve_qr_factor(
    feature_map: FeatureMap, factor: Array, parameters: RidgeParameters
) -> Solution:
    size = feature_map.feature_count
    split = 1 + size
    norms = np.linalg.norm(factor[:, 1:split], axis=0)
    nonzero = np.flatnonzero(norms)
    # The first row is the mean error's term of the cost.
    scaled = factor * np.r_[parameters.mean_weight**0.5, np.ones(len(factor) - 1)][:, None]
    weights, rank = np.zeros((size, factor.shape[1] - split)), 0
    if len(nonzero):
        input_rounding = feature_map.estimate_input_rounding(norms, factor[0, 0] ** 2)
        cutoff = max(EPS * (10 + size), input_rounding)
        A, B = scaled[:, 1 + nonzero] / norms[nonzero], scaled[:, split:]
        weights[nonzero], rank = _solve_min_norm(A, B, norms[nonzero], parameters.ridge, cutoff)
    mean_error = (factor[0, split:] - factor[0, 1:split] @ weights) / factor[0, 0]
    function = feature_map.build_function(weights, parameters.compute_offset(mean_error), "qr")
    return Solution(function).note_rank(rank, size)


def _solve_min_norm(
    A: Array, B: Array, norms: Array, ridge: float, cutoff: float
) -> tuple[Array, int]:
    """Minimize ‖A·diag(norms)·w − B‖² + ridge·‖w‖², where A has columns of unit norm.

    Returns w and the number of singular values above the relative `cutoff`.
    """
    U, values, Vt = linalg.svd(A, full_matrices=False)
    rank = int((values > cutoff * max(values[0], 1.0)).sum())
    A, B = values[:rank, None] * Vt[:rank], U[:, :rank].T @ B
    if 0 < rank < len(norms) and norms.max() < MAX_NORM_RATIO * norms.min():
        U, values, Vt = linalg.svd(A * norms, full_matrices=False)
        return Vt.T @ ((values / (values**2 + ridge))[:, None] * (U.T @ B)), rank
    if ridge == 0 or rank == 0:
        return Vt[:rank].T @ (B / values[:rank, None]) / norms[:, None], rank
    Q, R = linalg.qr(np.vstack([A, np.diag(ridge**0.5 / norms)]), mode="economic")
    return linalg.solve_triangular(R, Q[:rank].T @ B) / norms[:, None], rank
