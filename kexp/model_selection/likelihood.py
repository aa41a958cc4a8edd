"""Learns one kernel width per input from the Gaussian process's marginal likelihood."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.linalg import blas, lapack
from scipy.spatial import KDTree
lazy from scipy.optimize import minimize

from kexp.backends.linalg import factor_cholesky, solve_cholesky
from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread, map_items
from kexp.core.problem import TargetScaling
from kexp.core.progress import report_progress
from kexp.core.statistics import compute_column_mean, compute_neighbor_distance, subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.kernels import RadialKernel

MAX_EVALUATIONS = 40
NEIGHBORHOOD_ROWS, MAX_NEIGHBORHOODS = 400, 16
MAX_LOG_WIDTH_CHANGE = np.log(300.0)
# The scale of the prior on each log width's distance from the mean log width. The likelihood
# overfits class codes more than it does quantities.
LOG_WIDTH_SCALE, CLASS_LOG_WIDTH_SCALE = 0.5, 0.25
MIN_RIDGE_PER_ROW, MAX_RIDGE = 1e-10, 1e3


def compute_negative_log_likelihood(
    log_parameters: Array, kernel: RadialKernel, data: TrainingSet, fit_intercept: bool
) -> tuple[float, Array]:
    """Return the value per row and target at log [widths, ridge], and its gradient.

    Each target's signal variance is profiled out.
    """
    kernel = replace(kernel, sigma=np.exp(log_parameters[:-1])).adapt_to_inputs(data.X)
    ridge, points = float(np.exp(log_parameters[-1])), kernel.embed_inputs(data.X)
    values = kernel.compute_tile(points, points)
    derivative = data.apply_root_to_matrix(kernel.compute_profile_derivative(points, values).copy())
    factor = factor_cholesky(data.apply_root_to_matrix(values), ridge)[0]
    rhs = data.build_rhs()
    solved = solve_cholesky(factor, rhs)
    dual = solved[:, 1:]
    if fit_intercept:
        dual = dual - solved[:, :1] * (rhs[:, 0] @ dual) / (rhs[:, 0] @ solved[:, 0])
    row_count, target_count = dual.shape
    quadratic_forms = np.maximum(np.einsum("ij,ij->j", rhs[:, 1:], dual), 1e-300)
    value = 0.5 * np.log(quadratic_forms).mean() + np.log(factor.diagonal()).sum() / row_count

    # The gradient is ½·trace(P·dK), with P symmetric, so one triangle of it is enough.
    precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    scaled = dual * np.sqrt(row_count / target_count / quadratic_forms)
    precision = blas.dsyrk(-1.0, scaled, 1.0, precision, lower=True, overwrite_c=True)
    ridge_gradient = 0.5 * ridge * np.trace(precision)
    precision *= derivative.T  # which is symmetric, and so has the same memory order
    np.fill_diagonal(precision, 0)
    Z = points[:, :-2]
    sums = blas.dsymm(1.0, precision, np.column_stack([Z, np.ones(row_count)]), lower=True)
    width_gradient = np.einsum("ij,ij->j", Z, Z * sums[:, -1:] - sums[:, :-1])
    return float(value), np.append(width_gradient, ridge_gradient) / row_count


def compute_shrinkage_penalty(log_widths: Array, scale: float) -> tuple[float, Array]:
    """Return a pseudo-Huber penalty on the deviations from the mean log width, and its gradient.

    Its tails are linear, so a few relevant inputs can move far from many irrelevant ones.
    """
    deviations = (log_widths - log_widths.mean()) / scale
    roots = np.hypot(1, deviations)
    gradient = deviations / roots / scale
    return float((roots - 1).sum()), gradient - gradient.mean()


def learn_widths(
    kernel: RadialKernel,
    blocks: list[TrainingSet],
    initial_widths: Array,
    initial_ridge: float,
    fit_intercept: bool,
) -> tuple[Array, float]:
    """Return the widths and the ridge of highest posterior density on independent `blocks`."""
    report_progress("learning a width for each input")
    # Merged duplicates have mean codes, so not every target need be ±1.
    has_class_codes = np.mean(np.abs(blocks[0].targets) == 1) > 0.5
    prior_scale = CLASS_LOG_WIDTH_SCALE if has_class_codes else LOG_WIDTH_SCALE
    blocks = [_normalize_block(block, initial_widths, fit_intercept) for block in blocks]
    row_count = sum(map(len, blocks))

    def compute_loss(log_parameters: Array) -> tuple[float, Array]:
        def evaluate_block(block: TrainingSet) -> tuple[float, Array]:
            return compute_negative_log_likelihood(log_parameters, kernel, block, fit_intercept)

        values, gradients = zip(*map_items(evaluate_block, blocks), strict=True)
        penalty, penalty_gradient = compute_shrinkage_penalty(log_parameters[:-1], prior_scale)
        gradient = np.mean(gradients, axis=0) + np.append(penalty_gradient, 0) / row_count
        return float(np.mean(values)) + penalty / row_count, gradient

    ridge_bounds = np.log([MIN_RIDGE_PER_ROW * len(blocks[0]), MAX_RIDGE])
    log_ridge = np.clip(np.log(initial_ridge + 1e-300), ridge_bounds[0] + 5, 0)
    width_bounds = [(-MAX_LOG_WIDTH_CHANGE, MAX_LOG_WIDTH_CHANGE)] * len(initial_widths)
    # NumPy's and SciPy's BLAS threads would busy-wait against each other.
    with limit_to_one_thread(len(blocks) == 1):
        result = minimize(
            compute_loss,
            np.append(np.zeros(len(initial_widths)), log_ridge),
            jac=True,
            method="L-BFGS-B",
            bounds=[*width_bounds, tuple(ridge_bounds)],
            options={"maxfun": MAX_EVALUATIONS, "ftol": 1e-4, "gtol": 3e-4},
        )
    # Eighths of an octave, so that rounding errors in the data seldom change the result.
    widths = initial_widths * 2 ** (np.round(8 * result.x[:-1] / np.log(2)) / 8)
    return widths, float(np.exp(result.x[-1]))


def _normalize_block(block: TrainingSet, widths: Array, fit_intercept: bool) -> TrainingSet:
    """Remove the units of inputs, targets and weights, so that none reaches the optimizer."""
    weights = None if block.weights is None else block.weights / block.weights.mean()
    targets = TargetScaling.from_data(block, fit_intercept).scale_targets(block.targets)
    return TrainingSet((block.X - compute_column_mean(block.X)) / widths, targets, weights)


def _compute_spreads(X: Array) -> Array:
    spreads = (X - X[0]).std(axis=0)
    return np.where(spreads > 0, spreads, 1.0)


def compute_spacing_ratio(blocks: list[TrainingSet], data: TrainingSet) -> float:
    """Return the distance between neighbors in `blocks`, over that in a sample of equal size."""
    spreads = _compute_spreads(data.X)
    distances = [compute_neighbor_distance(block.X / spreads) for block in blocks]
    sample = subsample_rows(data.X, NEIGHBORHOOD_ROWS)
    return float(np.median(distances)) / compute_neighbor_distance(sample / spreads)


def split_neighborhoods(data: TrainingSet, seed: int) -> list[TrainingSet]:
    """Return blocks of nearby rows, which resolve detail that a sparse sample cannot."""
    order = KDTree((data.X - data.X[0]) / _compute_spreads(data.X)).indices
    # The tree splits at medians, so 2^depth equal parts of its order are its subtrees.
    depth = max(int(np.ceil(np.log2(len(data) / NEIGHBORHOOD_ROWS))), 0)
    subtrees = np.array_split(order, 2**depth)
    shuffled = np.random.default_rng(seed).permutation(len(subtrees))
    blocks = (data[subtrees[index]].merge_duplicates()[0] for index in shuffled)
    varying = (block for block in blocks if np.ptp(block.targets, axis=0).all())
    return list(islice(varying, MAX_NEIGHBORHOODS))
