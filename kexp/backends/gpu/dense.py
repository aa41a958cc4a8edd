"""Operations on stored tensors that PyTorch lacks."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kexp.backends.center_draws import draw_sampling_numbers
from kexp.core.parallel import make_slices

# PyTorch has no symmetric or triangular product. Panels of this width skip most of one triangle.
PANEL_COLUMNS = 1024
MAX_DIAGONALS = 16


def compute_gram(matrix: Tensor) -> Tensor:
    """Return matrixᵀ·matrix."""
    gram = matrix.new_empty((matrix.shape[1], matrix.shape[1]))
    for panel in make_slices(len(gram), PANEL_COLUMNS):
        block = matrix[:, panel].T @ matrix[:, : panel.stop]
        gram[panel, : panel.stop] = block
        gram[: panel.start, panel] = block[:, : panel.start].T
    return gram


def multiply_sparse(root: Any, matrix: Tensor) -> Tensor:
    """Return root @ matrix, for a SciPy or NumPy `root`, which is usually banded."""
    if sparse.issparse(root):
        rows, columns = root.tocoo().coords
        if len(offsets := np.unique(columns - rows)) <= MAX_DIAGONALS:
            product = matrix.new_zeros((root.shape[0], matrix.shape[1]))
            for offset in offsets.tolist():
                diagonal = matrix.new_tensor(root.diagonal(offset))[:, None]
                source = matrix.narrow(0, max(offset, 0), len(diagonal))
                product.narrow(0, max(-offset, 0), len(diagonal)).addcmul_(diagonal, source)
            return product
        root = root.toarray()
    return matrix.new_tensor(root) @ matrix


def invert_triangular(upper: Tensor) -> Tensor:
    identity = torch.eye(len(upper), dtype=upper.dtype, device=upper.device)
    return torch.linalg.solve_triangular(upper, identity, upper=True)


def factor_with_pivots(matrix: Tensor, min_pivot: float) -> tuple[Tensor, Tensor]:
    """Return the pivots above `min_pivot`, largest first, and U among them. Overwrites `matrix`."""
    factor, diagonal = torch.zeros_like(matrix), matrix.diagonal().clone()
    indices, pivots = [], []
    for panel in make_slices(len(matrix), PANEL_COLUMNS // 4):
        for k in range(panel.start, panel.stop):
            pivot, index = diagonal.max(0, keepdim=True)
            rows = factor[panel.start : k]
            row = matrix.index_select(0, index) - rows.index_select(1, index).T @ rows
            torch.mul(row[0], pivot.rsqrt(), out=factor[k])
            diagonal.addcmul_(factor[k], factor[k], value=-1).index_fill_(0, index, -torch.inf)
            indices.append(index)
            pivots.append(pivot)
        if not pivots[-1] > min_pivot:  # tested once per panel, since it waits for the device
            break
        matrix.addmm_(factor[panel].T, factor[panel], alpha=-1)
    rank = int((torch.cat(pivots) > min_pivot).cumprod(0).sum())
    selected = torch.cat(indices)[:rank]
    return selected, factor[:rank, selected].triu_()


def try_inverse_factor(matrix: Tensor, min_pivot: float) -> Tensor | None:
    """Return U⁻¹ with UᵀU = matrix, or None if some order of the rows has a smaller pivot."""
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        return None
    inverse = invert_triangular(factor.T)
    # A row's pivot is smallest when it comes last, and is then 1/(matrix⁻¹)ᵢᵢ.
    return inverse if torch.linalg.vector_norm(inverse, dim=1).max() ** 2 * min_pivot < 1 else None


def sample_spread_points(points: Tensor, count: int, seed: int) -> Tensor:
    """Return the indices that scikit-learn's `kmeans_plusplus` draws with one trial per step."""
    length = len(points)
    first, draws = draw_sampling_numbers(length, count, seed)
    norms = (points * points).sum(1, keepdim=True)
    # The squared distance between points i and j is left[i] @ right[:, j].
    left = torch.hstack([-2 * points, norms, torch.ones_like(norms)])
    right = torch.hstack([points, torch.ones_like(norms), norms]).T.contiguous()
    indices, zero = [torch.tensor([first], device=points.device)], points.new_zeros(())
    distances = points.new_full((length,), torch.inf)
    for draw in points.new_tensor(draws[:, None]):
        distances = torch.clamp((left.index_select(0, indices[-1]) @ right)[0], zero, distances)
        sums = distances.cumsum(0)
        indices.append(torch.searchsorted(sums[:-1], draw * sums[-1]))
    return torch.cat(indices)
