"""The normal equations of explicit features, and their solution with iterative refinement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from kexp.backends.base import CPU_RATES, Backend, DeviceArray, HardwareRates
from kexp.backends.linalg import solve_cholesky, try_cholesky
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.arrays import EPS, FLOAT32_EPS, Array
from kexp.core.errors import ConvergenceError
from kexp.core.memory import check_memory
from kexp.core.parallel import get_thread_count, limit_to_one_thread, map_partitions
from kexp.core.problem import RidgeParameters
from kexp.core.progress import report_progress
from kexp.core.training_set import RowBlock, TrainingSet
from kexp.features.base import FeatureMap
from kexp.solvers.base import Solution
from kexp.solvers.iteration import refine_solution

# Refinement is not attempted where a solve may leave more than this fraction of an error.
MAX_CONTRACTION = 0.3


@dataclass(frozen=True)
class NormalEquations:
    """Sums over the rows of Z = R·φ(X) and C = R·[1, targets]."""

    gram: Array  # ZᵀZ
    rhs: Array  # ZᵀC
    totals: Array  # the first row of CᵀC
    # The error of `gram` is about rounding·scales·scalesᵀ, in norm.
    rounding: float
    scales: Array

    def __add__(self, other: NormalEquations) -> NormalEquations:
        return NormalEquations(
            self.gram + other.gram,
            self.rhs + other.rhs,
            self.totals + other.totals,
            max(self.rounding, other.rounding),
            np.hypot(self.scales, other.scales),
        )


def check_feature_memory(
    feature_count: int, row_count: float, operation: str, hint: str, on_gpu: bool = False
) -> None:
    """Raise `InputError` if a fit with this many features exceeds the host's memory budget."""
    copies = 8 if row_count < feature_count else 3 + 2 * (1 if on_gpu else get_thread_count())
    check_memory(8 * copies * feature_count * int(min(row_count, feature_count)), operation, hint)


def estimate_gram_seconds(
    feature_count: int, row_count: int, rates: HardwareRates = CPU_RATES
) -> float:
    return row_count * feature_count * (feature_count / rates.flops + 2 * rates.entry_seconds)


def bind_weighted_transform(
    feature_map: FeatureMap, data: TrainingSet, backend: Backend = NUMPY_BACKEND, **options: Any
) -> Callable[[RowBlock], DeviceArray]:
    """Return the function that computes one block of R·φ(X). `options` apply on the CPU."""
    is_compiled = not backend.is_gpu and feature_map.should_compile(len(data))

    def transform_weighted(block: RowBlock) -> DeviceArray:
        span, root = block
        if backend.is_gpu:
            features = feature_map.transform_on_device(data.X[span], backend)
        else:
            features = feature_map.transform_block(data.X[span], is_compiled, **options)
        return features if root is None else backend.multiply_sparse(root, features)

    return transform_weighted


def _sum_blocks(
    compute_terms: Callable[[RowBlock], list[Any]], blocks: list[RowBlock], backend: Backend
) -> list[Any]:
    """Sum each term over the blocks. One thread drives a GPU."""

    def add_terms(sums: list[Any], terms: list[Any]) -> list[Any]:
        return list(map(iadd, sums, terms, strict=True)) if sums else terms

    def sum_partition(partition: Iterable[RowBlock]) -> list[Any]:
        sums: list[Any] = []
        for block in partition:
            terms = compute_terms(block)
            if not (sums or backend.is_gpu):  # terms may be float32, but sums never are
                terms = [term.astype(float, copy=False) for term in terms]
            sums = add_terms(sums, terms)
        return sums

    if backend.is_gpu:
        return sum_partition(blocks)
    return reduce(add_terms, filter(None, map_partitions(sum_partition, blocks)))


def sum_feature_products(
    feature_map: FeatureMap, data: TrainingSet, backend: Backend, float32: bool = False
) -> list[DeviceArray]:
    """Return the `gram`, `rhs` and `totals` of `NormalEquations`, on the device."""
    options = {"dtype": np.float32} if float32 else {}
    transform = bind_weighted_transform(feature_map, data, backend, **options)
    size = feature_map.feature_count

    def compute_terms(block: RowBlock) -> list[DeviceArray]:
        report_progress(f"summing features, row {block[0].start:,} of {len(data):,}")
        Z, C = transform(block), backend.copy_to_device(data.build_rhs(block))
        rhs = ((C.astype(np.float32) if float32 else C).T @ Z).T  # twice as fast as Z.T @ C
        return [backend.compute_gram(Z), rhs, C[:, 0] @ C]

    block_rows = max(4096, feature_map.block_rows // 2)
    block_rows = min(block_rows, max(256, 2**23 // size), max(256, len(data) // 2 + 1))
    blocks = data.split_blocks(backend.get_block_rows(size + data.X.shape[1], block_rows))
    return _sum_blocks(compute_terms, blocks, backend)


def accumulate_equations(
    feature_map: FeatureMap,
    data: TrainingSet,
    float32: bool = False,
    backend: Backend = NUMPY_BACKEND,
) -> NormalEquations:
    """Sum the normal equations over blocks of rows. `float32` is for the CPU only."""
    size = feature_map.feature_count
    sums = sum_feature_products(feature_map, data, backend, float32)
    gram, rhs, totals = map(backend.copy_to_host, sums)
    scales = np.sqrt(gram.diagonal())
    rounding = (FLOAT32_EPS if float32 else 2 * EPS) * size**0.5
    rounding += size * feature_map.estimate_input_rounding(scales, totals[0]) ** 2
    return NormalEquations(gram, rhs, totals, rounding, scales)


class FactoredEquations:
    """The factored normal equations. `contraction` bounds the relative error of one solve."""

    def __init__(self, equations: NormalEquations, parameters: RidgeParameters) -> None:
        self._equations, self._parameters = equations, parameters
        self._scales = np.where(equations.scales > 0, equations.scales, 1.0)
        self._means = equations.rhs[:, 0] / equations.totals[0]
        matrix = np.outer((parameters.mean_weight - 1) * equations.rhs[:, 0], self._means)
        matrix += equations.gram
        # A feature that is zero on every row gets weight zero.
        ridge = parameters.ridge + (equations.scales == 0)
        with limit_to_one_thread(len(matrix) < 1500):  # the summing threads may still busy-wait
            factor = try_cholesky(matrix, ridge)
        self.contraction = np.inf
        if factor is not None:
            self._factor = factor
            self.contraction = equations.rounding * self._estimate_inverse_norm()

    def _estimate_inverse_norm(self) -> float:
        """Of the matrix in units of `scales`, by power iteration."""
        vector = np.random.default_rng(0).standard_normal(len(self._scales))
        for _ in range(3):
            vector /= np.linalg.norm(vector)
            vector = self._scales * solve_cholesky(self._factor, self._scales * vector)
        return float(np.linalg.norm(vector))

    def solve(
        self,
        feature_map: FeatureMap,
        label: str,
        data: TrainingSet | None = None,
        backend: Backend = NUMPY_BACKEND,
    ) -> Solution:
        """With `data`, refine the solution against the rows."""
        if not self.contraction < MAX_CONTRACTION:
            raise ConvergenceError("the normal equations are too ill-conditioned")
        equations, parameters = self._equations, self._parameters
        total_weight = equations.totals[0]
        weights = self._solve_step(equations.rhs[:, 1:], equations.totals[1:])
        mean_error = equations.totals[1:] / total_weight - self._means @ weights
        if data is not None:

            def compute_correction(weights: Array) -> Array:
                nonlocal mean_error
                offset = parameters.compute_offset(mean_error)
                gradient, error_sum = _sum_errors(feature_map, data, weights, offset, backend)
                step = self._solve_step(gradient - self._apply_penalty(weights), error_sum)
                mean_error = offset + error_sum / total_weight - self._means @ step
                return step

            weights = refine_solution(
                weights,
                compute_correction,
                self._compute_norm,
                self.contraction,
                parameters.tolerance,
            )
        function = feature_map.build_function(weights, parameters.compute_offset(mean_error), label)
        rank = int(np.count_nonzero(equations.scales))
        return Solution(function, device=backend.device).note_rank(rank, feature_map.feature_count)

    def _apply_penalty(self, weights: Array) -> Array:
        return self._parameters.ridge * weights

    def _solve_step(self, gradient: Array, error_sum: Array) -> Array:
        rhs = gradient - (1 - self._parameters.mean_weight) * np.outer(self._means, error_sum)
        with limit_to_one_thread():
            return solve_cholesky(self._factor, rhs)

    def _compute_norm(self, weights: Array) -> float:
        norms = np.linalg.norm(weights * self._scales[:, None], axis=0)
        return float(norms.max() * (len(weights) / self._equations.totals[0]) ** 0.5)


def _sum_errors(
    feature_map: FeatureMap, data: TrainingSet, weights: Array, offset: Array, backend: Backend
) -> list[Array]:
    """Return Zᵀ·R·e and 1ᵀ·RᵀR·e, in float64."""
    transform = bind_weighted_transform(feature_map, data, backend)
    weights, offset = backend.copy_to_device(weights), backend.copy_to_device(offset)

    def compute_terms(block: RowBlock) -> list[DeviceArray]:
        Z, C = transform(block), backend.copy_to_device(data.build_rhs(block))
        errors = C[:, 1:] - C[:, :1] * offset - Z @ weights
        return [Z.T @ errors, C[:, 0] @ errors]

    block_rows = feature_map.block_rows * (1 if data.weight_root is None else 8)
    blocks = data.split_blocks(backend.get_block_rows(len(weights) + data.X.shape[1], block_rows))
    return [backend.copy_to_host(term) for term in _sum_blocks(compute_terms, blocks, backend)]
