"""The GPU back end, on PyTorch and Triton. `Backend` documents the methods.

Matrix products are in float64, which no TF32 setting affects. A kernel without a fused profile
is computed in tiles on the CPU.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kexp.backends import linalg
from kexp.backends.base import (
    CPU_RATES,
    Backend,
    CenterOperator,
    DeviceArray,
    HardwareRates,
    KernelOperator,
    TiledKernel,
    get_fused_profile,
)
from kexp.backends.elementwise import MIN_FLOAT32_VALUE
from kexp.backends.gpu import dense, fused
from kexp.backends.gpu.low_rank import TorchLowRankMatrix
from kexp.backends.gpu.operators import FusedCenterOperator, FusedKernelOperator, PointPacker
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.arrays import Array
from kexp.core.errors import FitError
from kexp.core.parallel import make_slices
from kexp.core.training_set import TrainingSet

GPU_RATES = HardwareRates(  # of an H100
    flops=4e13,
    entry_seconds=1e-11,
    kernel_entry_seconds=4e-12,  # twice a value's time, since products do not use the symmetry
    cached_byte_seconds=4e-13,
    float32_speedup=1.0,
)
FLOAT32_ENTRY_SECONDS = 3.5e-13
# What each product costs on the host: launches, and the solver's passes over its vectors.
PRODUCT_OVERHEAD_SECONDS, ROW_OVERHEAD_SECONDS = 2e-3, 4e-8
MIN_FLOAT32_ROWS = 40_000  # with fewer, a float64 product takes no longer than that overhead
MAX_RANK = 16_000
FACTOR_MEMORY_FRACTION, BLOCK_MEMORY_FRACTION = 0.9, 0.015
MAX_BLOCK_VALUES = 2**28


class TorchBackend:
    device = "cuda"
    is_gpu = True
    max_pivot_block = 512

    def __init__(self, torch_device: torch.device, memory_budget: float) -> None:
        self._device, self._memory_budget = torch_device, memory_budget
        self.rates, self._is_fused = GPU_RATES, True

    def adapt_to_kernel(self, kernel: TiledKernel) -> Backend:
        if get_fused_profile(kernel) is not None:
            return self
        adapted = copy.copy(self)
        adapted._is_fused = False
        adapted.rates = replace(
            GPU_RATES,
            entry_seconds=CPU_RATES.entry_seconds / 4,
            kernel_entry_seconds=CPU_RATES.kernel_entry_seconds,
        )
        return adapted

    def get_memory_budget(self) -> float:
        return self._memory_budget / 2  # a factorization here does not overwrite its matrix

    def get_max_rank(self, row_count: int) -> float:
        # The factor has `row_count` columns, and its Gram matrix takes up to three copies.
        values = FACTOR_MEMORY_FRACTION * self._memory_budget / 8
        return min(MAX_RANK, (np.sqrt(row_count**2 + 12 * values) - row_count) / 6)

    def get_block_rows(self, column_count: int, cpu_rows: int = 0) -> int:
        values = min(BLOCK_MEMORY_FRACTION * self._memory_budget / 8, MAX_BLOCK_VALUES)
        return max(int(values / column_count) // fused.PADDING, 1) * fused.PADDING

    def is_large_problem(self, kernel: TiledKernel, X: Array) -> bool:
        if get_fused_profile(kernel) is None:
            return NUMPY_BACKEND.is_large_problem(kernel, X)
        return len(X) >= MIN_FLOAT32_ROWS

    def estimate_product_seconds(self, row_count: int, float32: bool = False) -> float:
        if not self._is_fused:
            return NUMPY_BACKEND.estimate_product_seconds(row_count, float32)
        entry_seconds = FLOAT32_ENTRY_SECONDS if float32 else self.rates.kernel_entry_seconds / 2
        overhead_seconds = PRODUCT_OVERHEAD_SECONDS + ROW_OVERHEAD_SECONDS * row_count
        return overhead_seconds + row_count**2 * entry_seconds

    def copy_to_device(self, array: DeviceArray) -> Tensor:
        if isinstance(array, np.ndarray):
            # PyTorch accepts neither read-only arrays nor negative strides.
            is_accepted = array.flags.writeable and min(array.strides) >= 0
            array = torch.from_numpy(array if is_accepted else array.copy())
        return array.to(self._device)

    def copy_to_host(self, array: DeviceArray) -> Array:
        return array.cpu().numpy()

    def compute_kernel_tile(self, kernel: TiledKernel, A: Array, B: Array) -> Array:
        return self.copy_to_host(self.compute_cross_matrix(kernel, A, B))

    def compute_cross_matrix(self, kernel: TiledKernel, A: Array, B: Array) -> Tensor:
        if packer := PointPacker.from_kernel(kernel, self):
            return packer.fused.compute_matrix(packer.pack_rows(A), packer.pack_columns(B))
        return self.copy_to_device(NUMPY_BACKEND.compute_cross_matrix(kernel, A, B))

    def compute_kernel_matrix(
        self, kernel: TiledKernel, X: Array, dtype: type = np.float64
    ) -> Tensor:
        if not (packer := PointPacker.from_kernel(kernel, self)):
            return self.copy_to_device(NUMPY_BACKEND.compute_kernel_matrix(kernel, X, dtype))
        points = kernel.embed_inputs(X)
        rows, columns = packer.pack_rows(points), packer.pack_columns(points)
        if dtype is np.float32:
            return packer.fused.compute_matrix(rows, columns, torch.float32).add_(MIN_FLOAT32_VALUE)
        return packer.fused.compute_matrix(rows, columns)

    def compute_cos_sin(self, X: Array, frequencies: Array, scale: float) -> Tensor:
        phases = self.copy_to_device(X) @ self.copy_to_device(frequencies)
        return fused.compute_cos_sin(phases, scale)

    def multiply_kernel(
        self, kernel: TiledKernel, A: Array, B: Array, weights: Array, is_large: bool
    ) -> Array:
        if not (packer := PointPacker.from_kernel(kernel, self)):
            return NUMPY_BACKEND.multiply_kernel(kernel, A, B, weights, is_large)
        columns, vectors = packer.pack_columns(B), self.copy_to_device(weights.T)
        products = [
            self.copy_to_host(
                packer.fused.multiply_vectors(packer.pack_rows(A[span]), columns, vectors)
            )
            for span in make_slices(len(A), self.get_block_rows(A.shape[1] + len(vectors) + 16))
        ]
        return np.hstack(products).T

    def create_kernel_operator(
        self, kernel: TiledKernel, points: Array, is_large: bool, float32: bool
    ) -> KernelOperator:
        if packer := PointPacker.from_kernel(kernel, self):
            return FusedKernelOperator(packer, points, float32)
        return NUMPY_BACKEND.create_kernel_operator(kernel, points, is_large, float32)

    def create_center_operator(
        self, kernel: TiledKernel, centers: Array, data: TrainingSet
    ) -> CenterOperator:
        if packer := PointPacker.from_kernel(kernel, self):
            points = kernel.embed_inputs(data.X)
            return FusedCenterOperator(packer, points, kernel.embed_inputs(centers), data)
        return NUMPY_BACKEND.create_center_operator(kernel, centers, data)

    def create_low_rank_matrix(
        self, kernel: TiledKernel, points: Array, is_large: bool, max_rank: int
    ) -> TorchLowRankMatrix:
        buffer = torch.empty((max_rank, len(points)), dtype=torch.float64, device=self._device)
        return TorchLowRankMatrix(self, kernel, points, buffer)

    def sample_spread_points(self, points: Array, count: int, seed: int) -> Array:
        return self.copy_to_host(
            dense.sample_spread_points(self.copy_to_device(points), count, seed)
        )

    def invert_pivoted_factor(
        self, kernel: TiledKernel, points: Array, min_pivot: float
    ) -> tuple[Array, Tensor]:
        matrix = self.compute_cross_matrix(kernel, points, points)
        if (inverse := dense.try_inverse_factor(matrix, min_pivot)) is not None:
            return np.arange(len(points)), inverse
        indices, upper = dense.factor_with_pivots(matrix, min_pivot)
        del matrix
        return self.copy_to_host(indices), dense.invert_triangular(upper)

    def compute_gram(self, matrix: Tensor) -> Tensor:
        return dense.compute_gram(matrix)

    def multiply_triangular(self, matrix: Tensor, upper: Tensor) -> Tensor:
        return linalg.multiply_by_panels(
            matrix, upper, torch.empty_like(matrix), dense.PANEL_COLUMNS
        )

    def multiply_sparse(self, root: Any, matrix: Tensor) -> Tensor:
        return dense.multiply_sparse(root, matrix)

    def compute_trace(self, matrix: DeviceArray) -> float:
        return float(matrix.trace())

    def apply_root_to_matrix(self, matrix: DeviceArray, data: TrainingSet) -> Tensor:
        matrix = self.copy_to_device(matrix)
        if data.weights is not None:
            root = self.copy_to_device(np.sqrt(data.weights)).to(matrix.dtype)
            return matrix.mul_(root).mul_(root[:, None])
        if data.coupling is None:
            return matrix
        return dense.multiply_sparse(data.coupling, dense.multiply_sparse(data.coupling, matrix).T)

    def try_cholesky(self, matrix: Tensor, ridge: float) -> Tensor | None:
        diagonal = matrix.diagonal().clone()
        matrix.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        matrix.diagonal().copy_(diagonal)
        return None if failed else factor

    def factor_cholesky(self, matrix: DeviceArray, ridge: float) -> tuple[Tensor, float]:
        matrix = self.copy_to_device(matrix)
        diagonal = self.copy_to_host(matrix.diagonal().clone())
        for used_ridge in linalg.list_trial_ridges(ridge, diagonal):
            factor = self.try_cholesky(matrix, used_ridge)
            if factor is not None:
                if linalg.has_stable_pivots(self.copy_to_host(factor.diagonal()), diagonal):
                    return factor, used_ridge
                del factor
        raise FitError(linalg.INDEFINITE_MESSAGE)

    def solve_cholesky(self, factor: Tensor, rhs: Array) -> Array:
        columns = self.copy_to_device(rhs).to(factor.dtype).reshape(len(rhs), -1)
        columns = torch.linalg.solve_triangular(factor, columns, upper=False)
        columns = torch.linalg.solve_triangular(factor.T, columns, upper=True)
        return self.copy_to_host(columns.double()).reshape(rhs.shape)

    def solve_triangular(self, factor: Tensor, rhs: Array, transpose: bool = False) -> Array:
        columns = self.copy_to_device(rhs).reshape(len(rhs), -1)
        triangle = factor.T if transpose else factor
        columns = torch.linalg.solve_triangular(triangle, columns, upper=transpose)
        return self.copy_to_host(columns).reshape(rhs.shape)
