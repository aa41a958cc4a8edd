"""Learns an input warp and a ridge for a kernel, by stochastic gradients on blocks of rows.

A block's loss blends the Gaussian process's marginal likelihood with its leave-one-out error. Half
of the blocks are random samples. The others are neighborhoods, which have the density of all rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from kexp.backends.elementwise import as_float32, exp_inplace
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.parallel import limit_to_one_thread
from kexp.core.training_set import TrainingSet
from kexp.features.input_maps import InputWarp, sum_segments
from kexp.kernels import RadialKernel
from kexp.kernels.laplace_l1 import LaplaceL1Kernel
from kexp.model_selection.likelihood import compute_shrinkage_penalty
from kexp.model_selection.scorers import PRIOR_TAIL_START

type MetricKernel = RadialKernel | LaplaceL1Kernel

SEGMENT_COUNT = 8
MAX_MIXED_INPUTS = 110
INITIAL_LOG_RIDGE = -3.0
LOG_RIDGE_RANGE = (math.log(3e-5), 4.0)  # float32 cannot factor a block at a smaller ridge
# The sum of the learning rates over all steps, which bounds how far a log scale moves.
TOTAL_LEARNING_RATE = 8.5
MOMENTUM, VARIANCE_DECAY = 0.7, 0.9
NEIGHBORHOOD_JITTER = 0.3  # of the log squared distance, so that neighborhoods overlap
MIN_GROUP_COUNT = 20
MAX_LAPACK_INVERSE_ORDER = 64


@dataclass(frozen=True)
class MetricSettings:
    """The priors are scales in the logarithm. A prior of 0 fixes its parameters."""

    leave_one_out_fraction: float = 0.0  # of the loss; the rest is the likelihood
    input_prior: float = 0.7  # of each input's scale
    segment_prior: float = 0.0  # of each segment's slope
    mixing_prior: float = 0.0  # of the norm of each column of the mixing matrix less the identity
    rank_fraction: float = 0.0
    step_count: int = 60
    block_rows: int = 400


def compute_block_gradient(
    kernel: MetricKernel, Z: Array, targets: Array, ridge: float, leave_one_out_fraction: float
) -> tuple[Array, float] | None:
    """Return the loss's gradient in the points Z and in log(ridge), or None if it is singular.

    With m rows, dual weights α and leave-one-out residuals r, the likelihood's loss is
    m/2·log(dᵀα) + ½·log det(K + ridge·I), and the leave-one-out loss is m/2·log Σr². The prior
    on the signal variance dᵀα/m is added.
    """
    row_count = len(Z)
    if isinstance(kernel, RadialKernel):
        values, derivative = kernel.compute_float32_profile(kernel.embed_inputs(Z))
    else:
        points = Z.astype(np.float32)
        values = exp_inplace(kernel.compute_exponents(points, points), compiled=False)
    matrix = as_float32(values)
    np.fill_diagonal(matrix, 1 + ridge)
    factor, failed = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return None
    _invert_lower_triangle(factor)
    triangle = lapack.slauum(factor, lower=True, overwrite_c=True)[0]
    precision = triangle + triangle.T
    np.fill_diagonal(precision, triangle.diagonal())
    sums = precision.sum(axis=1)
    precision -= np.outer(sums, sums / sums.sum())  # eliminates the intercept
    dual = precision @ targets
    quadratic_form = max(float((dual * targets).sum()), 1e-9)

    # The gradient is ½·trace(W·dK).
    excess = math.log(max(quadratic_form / targets.size, 1.0))
    prior_slope = PRIOR_TAIL_START * excess / math.hypot(excess, PRIOR_TAIL_START)
    likelihood_fraction = 1 - leave_one_out_fraction
    dual_weight = (likelihood_fraction * row_count + 2 * prior_slope) / quadratic_form
    W = likelihood_fraction * precision
    W -= np.dot(dual, dual_weight * dual.T)  # with one column, `@` does not use BLAS
    if leave_one_out_fraction:
        diagonal = np.maximum(precision.diagonal()[:, None], 1e-9)
        residuals = dual / diagonal
        weight = leave_one_out_fraction * row_count / (float((residuals**2).sum()) + 1e-12)
        cross = weight * (precision @ (residuals / diagonal))
        scaled = precision * np.sqrt(2 * weight * (residuals**2 / diagonal).sum(axis=1))
        W += scaled @ scaled.T
        W -= np.hstack([cross, dual]) @ np.hstack([dual, cross]).T
    ridge_gradient = 0.5 * ridge * float(np.trace(W))
    np.fill_diagonal(W, 0)
    if not isinstance(kernel, RadialKernel):
        return kernel.compute_point_gradient(points, W * values), ridge_gradient
    W = (W * derivative).astype(float)  # the two terms below nearly cancel
    return W @ Z - W.sum(axis=1)[:, None] * Z, ridge_gradient


def _invert_lower_triangle(factor: Array) -> None:
    """In place and by halves, since matrix products are several times faster than `strtri`."""
    if len(factor) <= MAX_LAPACK_INVERSE_ORDER:
        factor[:] = lapack.strtri(factor, lower=True)[0]
        return
    half = len(factor) // 2
    first, second = factor[:half, :half], factor[half:, half:]
    _invert_lower_triangle(first)
    _invert_lower_triangle(second)
    factor[half:, :half] = -second @ (factor[half:, :half] @ first)


class _AdamParameter:
    """An array that Adam updates. With `shares_variance`, its update keeps its direction."""

    def __init__(self, value: Array, relative_rate: float, shares_variance: bool = False) -> None:
        self.value, self._relative_rate, self._shares_variance = (
            value,
            relative_rate,
            shares_variance,
        )
        self._mean, self._variance, self._count = np.zeros_like(value), np.zeros_like(value), 0

    def apply_gradient(self, gradient: Array | float, learning_rate: float) -> None:
        self._count += 1
        self._mean += (1 - MOMENTUM) * (gradient - self._mean)
        squares = np.square(gradient).mean() if self._shares_variance else np.square(gradient)
        self._variance += (1 - VARIANCE_DECAY) * (squares - self._variance)
        mean = self._mean / (1 - MOMENTUM**self._count)
        deviation = np.sqrt(self._variance / (1 - VARIANCE_DECAY**self._count))
        self.value = self.value - learning_rate * self._relative_rate * mean / (deviation + 1e-6)


class _MetricLearner:
    def __init__(
        self, kernel: MetricKernel, data: TrainingSet, settings: MetricSettings, seed: int
    ) -> None:
        self._kernel, self._settings, self._rng = kernel, settings, np.random.default_rng(seed)
        segment_count = SEGMENT_COUNT if settings.segment_prior or settings.rank_fraction else 1
        self._warp = InputWarp.from_inputs(data.X, segment_count, settings.rank_fraction)
        segments = self._warp.compute_segments(data.X)
        self._segments = (segments - segments.mean(axis=2, keepdims=True)).astype(np.float32)
        centered = data.targets - data.targets.mean(axis=0)
        self._targets = (centered / (centered.std() or 1.0)).astype(np.float32)
        has_groups = data.groups is not None and len(np.unique(data.groups)) >= MIN_GROUP_COUNT
        self._groups = data.groups if has_groups else None

        input_count = data.X.shape[1]
        spreads = sum_segments(segments, self._warp.increments).std(axis=0)
        diameter = np.linalg.norm(spreads, ord=2 if isinstance(kernel, RadialKernel) else 1)
        self._log_scale = _AdamParameter(np.array(-np.log(2 * diameter or 1.0)), 1.0)
        self._log_ridge = _AdamParameter(np.array(INITIAL_LOG_RIDGE), 1.5)
        self._log_input_scales = _AdamParameter(np.zeros(input_count), 1.0)
        self._log_slopes = _AdamParameter(np.zeros((input_count, segment_count)), 0.6)
        self._mixing: _AdamParameter | None = None
        if settings.mixing_prior and input_count <= MAX_MIXED_INPUTS:
            self._mixing = _AdamParameter(np.eye(input_count), 0.6 / input_count**0.5, True)

    def build_warp(self) -> InputWarp:
        logs = (
            self._log_scale.value + self._log_input_scales.value[:, None] + self._log_slopes.value
        )
        mixing = self._mixing.value if self._mixing else None
        return replace(self._warp, increments=self._warp.increments * np.exp(logs), mixing=mixing)

    def get_ridge(self) -> float:
        ridge = math.exp(self._log_ridge.value)
        if self._groups is None:
            return ridge
        # Blocks hold one row per group, and the rows of a group may be nearly equal.
        return ridge * len(self._groups) / len(np.unique(self._groups))

    def _draw_block(self, warp: InputWarp, allow_neighborhood: bool) -> Array:
        row_count, block_rows, rng = len(self._targets), self._settings.block_rows, self._rng
        if self._groups is not None:
            order = rng.permutation(row_count)
            first = np.unique(self._groups[order], return_index=True)[1]
            return order[rng.permutation(first)[:block_rows]]
        if row_count <= block_rows:
            return np.arange(row_count)
        if not (allow_neighborhood and rng.random() < 0.5):
            return rng.choice(row_count, block_rows, replace=False)
        Z = self._map_segments(self._segments, warp)[1]
        Z -= Z[rng.integers(row_count)].copy()
        distances = compute_row_dots(Z, Z) * rng.lognormal(0, NEIGHBORHOOD_JITTER, row_count)
        return np.argpartition(distances, block_rows)[:block_rows]

    @staticmethod
    def _map_segments(segments: Array, warp: InputWarp) -> tuple[Array, Array]:
        """Return the points before and after the mixing."""
        warped = sum_segments(segments, warp.increments.astype(np.float32)).astype(float)
        return warped, warped if warp.mixing is None else warped @ warp.mixing

    def take_step(self, progress: float) -> None:
        settings, warp = self._settings, self.build_warp()
        block = self._draw_block(warp, allow_neighborhood=progress > 0.2)
        segments = self._segments.take(block, axis=2)
        warped, Z = self._map_segments(segments, warp)
        ridge, fraction = math.exp(self._log_ridge.value), settings.leave_one_out_fraction
        gradients = compute_block_gradient(self._kernel, Z, self._targets[block], ridge, fraction)
        if gradients is None or not np.isfinite(gradients[0]).all():
            self._log_ridge.value = np.minimum(self._log_ridge.value + 1, LOG_RIDGE_RANGE[1])
            return
        # The priors weigh against the loss of all independent rows, not of one block.
        multiplier = 1.0 if self._groups is not None else len(self._targets) / len(block)
        gradient = multiplier * gradients[0]
        rate = TOTAL_LEARNING_RATE / settings.step_count * min(1, 2.2 * (1 - progress) + 0.05)
        if self._mixing:
            mixing, input_count = self._mixing.value, Z.shape[1]
            prior = (mixing - np.eye(input_count)) * input_count / settings.mixing_prior**2
            self._mixing.apply_gradient(warped.T @ gradient + prior, rate)
            gradient = gradient @ mixing.T
        by_slope = np.einsum("jki,ij->jk", segments, gradient.astype(np.float32)) * warp.increments
        self._log_scale.apply_gradient(by_slope.sum(), rate)
        if settings.input_prior:
            prior = compute_shrinkage_penalty(self._log_input_scales.value, settings.input_prior)[1]
            self._log_input_scales.apply_gradient(by_slope.sum(axis=1) + prior, rate)
        if settings.segment_prior:
            prior = self._log_slopes.value / settings.segment_prior**2
            self._log_slopes.apply_gradient(by_slope + prior, rate)
        self._log_ridge.apply_gradient(multiplier * gradients[1], rate)
        self._log_ridge.value = np.clip(self._log_ridge.value, *LOG_RIDGE_RANGE)


def learn_metric(
    kernel: MetricKernel, data: TrainingSet, settings: MetricSettings, seed: int
) -> tuple[InputWarp, float]:
    """Return a warp and a ridge for `kernel`, whose own width is 1."""
    kernel = kernel.adapt_to_inputs(np.zeros((1, data.X.shape[1])))  # the points are centered
    learner = _MetricLearner(kernel, data, settings, seed)
    with limit_to_one_thread():  # blocks are too small to gain from threads
        for step in range(settings.step_count if len(data) > 2 else 0):
            learner.take_step(step / settings.step_count)
    return learner.build_warp(), learner.get_ridge()
