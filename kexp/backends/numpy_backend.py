"""The CPU back end, on NumPy, LAPACK and Numba. `Backend` documents the methods."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
lazy from sklearn.cluster import kmeans_plusplus

from kexp.backends import fused, linalg, tiles
from kexp.backends.base import CPU_RATES, Backend, KernelOperator, TiledKernel
from kexp.backends.center_draws import draw_sampling_numbers
from kexp.backends.elementwise import compute_cos_sin, should_compile
from kexp.backends.low_rank import BLOCK_COLUMNS, NumpyLowRankMatrix
from kexp.core.arrays import Array
from kexp.core.memory import get_memory_budget
from kexp.core.parallel import limit_to_one_thread, make_slices, map_items
from kexp.core.training_set import TrainingSet
lazy from kexp.backends import center_loops

MAX_RANK = 5000
PANEL_COLUMNS = 128
SAMPLING_WORK = 10  # of k-means++ per candidate and center, besides one unit per input


class NumpyBackend:
    device = "cpu"
    is_gpu = False
    rates = CPU_RATES
    max_pivot_block = 192

    def adapt_to_kernel(self, kernel: TiledKernel) -> Backend:
        return self

    def get_max_rank(self, row_count: int) -> float:
        return min(MAX_RANK, self.get_memory_budget() / 2 / (8 * row_count))

    def get_block_rows(self, column_count: int, cpu_rows: int = 0) -> int:
        return cpu_rows

    def copy_to_device(self, array: Array) -> Array:
        return array

    def copy_to_host(self, array: Array) -> Array:
        return array

    def get_memory_budget(self) -> float:
        return get_memory_budget()

    def is_large_problem(self, kernel: TiledKernel, X: Array) -> bool:
        # A solve computes the triangle about three times, and its products gain for any kernel.
        return should_compile(3 * max(kernel.estimate_entry_work(X.shape[1]), 1) * len(X) ** 2 / 2)

    def estimate_product_seconds(self, row_count: int, float32: bool = False) -> float:
        itemsize = 4 if float32 else 8
        cached_entries = tiles.count_cached_rows(row_count, itemsize) ** 2
        read_seconds = cached_entries * itemsize * self.rates.cached_byte_seconds
        compute_seconds = (row_count**2 - cached_entries) * self.rates.kernel_entry_seconds
        return (read_seconds + compute_seconds) / 2

    def compute_kernel_tile(self, kernel: TiledKernel, A: Array, B: Array) -> Array:
        return kernel.compute_tile(A, B)

    def compute_cross_matrix(self, kernel: TiledKernel, A: Array, B: Array) -> Array:
        return tiles.compute_cross_matrix(kernel, A, B)

    def compute_cos_sin(self, X: Array, frequencies: Array, scale: float) -> Array:
        return compute_cos_sin(X @ frequencies, scale, False, np.float64)

    def compute_kernel_matrix(
        self, kernel: TiledKernel, X: Array, dtype: type = np.float64
    ) -> Array:
        return tiles.compute_kernel_matrix(kernel, X, dtype)

    def multiply_kernel(
        self, kernel: TiledKernel, A: Array, B: Array, weights: Array, is_large: bool
    ) -> Array:
        if is_large and (profile := fused.select_profile(kernel, B)) is not None:
            return fused.FusedMatrix(profile, A, B, np.float64).multiply_weights(weights)
        products = map_items(
            lambda span: kernel.compute_tile(A, B[span], is_large) @ weights[span],
            make_slices(len(B), BLOCK_COLUMNS // 4),
        )
        return sum(products[1:], products[0])

    def create_kernel_operator(
        self, kernel: TiledKernel, points: Array, is_large: bool, float32: bool
    ) -> KernelOperator:
        if is_large and (profile := fused.select_profile(kernel, points)) is not None:
            return fused.FusedKernelOperator(profile, points, float32)
        return tiles.TiledKernelOperator(kernel, points, is_large, float32)

    def create_low_rank_matrix(
        self, kernel: TiledKernel, points: Array, is_large: bool, max_rank: int
    ) -> NumpyLowRankMatrix:
        return NumpyLowRankMatrix(kernel, points, is_large, max_rank)

    def create_center_operator(
        self, kernel: TiledKernel, centers: Array, data: TrainingSet
    ) -> tiles.TiledCenterOperator:
        return tiles.TiledCenterOperator(kernel, centers, data)

    def sample_spread_points(self, points: Array, count: int, seed: int) -> Array:
        point_count, input_count = points.shape
        if should_compile(count * point_count * (input_count + SAMPLING_WORK)):
            first_index, draws = draw_sampling_numbers(point_count, count, seed)
            columns = np.array(points.T, float, order="C")
            return center_loops.sample_by_distance(columns, first_index, draws)
        with limit_to_one_thread():
            return kmeans_plusplus(points, count, random_state=seed, n_local_trials=1)[1]

    def invert_pivoted_factor(
        self, kernel: TiledKernel, points: Array, min_pivot: float
    ) -> tuple[Array, Array]:
        is_threaded = linalg.MIN_THREADED_FLOPS <= len(points) ** 3 <= linalg.MAX_THREADED_ORDER**3
        with limit_to_one_thread(not is_threaded):
            matrix = kernel.compute_tile(points, points)
            factor, order, rank, _ = lapack.dpstrf(matrix, tol=min_pivot)
            return order[:rank] - 1, solve_triangular(factor[:rank, :rank], np.eye(rank))

    def compute_gram(self, matrix: Array) -> Array:
        return matrix.T @ matrix

    def multiply_triangular(self, matrix: Array, upper: Array) -> Array:
        return linalg.multiply_by_panels(matrix, upper, np.empty(matrix.shape), PANEL_COLUMNS)

    def multiply_sparse(self, root: Any, matrix: Array) -> Array:
        return root.astype(matrix.dtype) @ matrix

    def compute_trace(self, matrix: Array) -> float:
        return float(np.trace(matrix))

    def apply_root_to_matrix(self, matrix: Array, data: TrainingSet) -> Array:
        return data.apply_root_to_matrix(matrix).astype(matrix.dtype, copy=False)

    def try_cholesky(self, matrix: Array, ridge: float) -> Array | None:
        return linalg.try_cholesky(matrix, ridge)

    def factor_cholesky(self, matrix: Array, ridge: float) -> tuple[Array, float]:
        return linalg.factor_cholesky(matrix, ridge)

    def solve_cholesky(self, factor: Array, rhs: Array) -> Array:
        solution = linalg.solve_cholesky(factor, rhs.astype(factor.dtype, copy=False))
        return solution.astype(float, copy=False)

    def solve_triangular(self, factor: Array, rhs: Array, transpose: bool = False) -> Array:
        return solve_triangular(factor, rhs, trans=int(transpose), lower=True, check_finite=False)


NUMPY_BACKEND: Backend = NumpyBackend()
