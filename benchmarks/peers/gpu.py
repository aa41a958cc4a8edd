"""The peers of the GPU rows. Where KeOps is not installed, compiled PyTorch replaces it."""

import warnings
from importlib.util import find_spec

import torch

HAS_KEOPS = find_spec("pykeops") is not None
PRODUCT_NAME = "KeOps" if HAS_KEOPS else "torch.compile"
TILE_ROWS = 2048
GPYTORCH_PRECONDITIONER_RANK = 500
FALKON_ITERATIONS = 20
FALKON_JITTER = {torch.float32: 1e-5, torch.float64: 1e-13}  # per center


def compute_gaussian(A, B):
    """Return exp(−‖a − b‖²/2), in place so that one tile is the only large array."""
    tile = torch.addmm(-0.5 * (B * B).sum(1), A, B.T)
    return tile.sub_(0.5 * (A * A).sum(1, keepdim=True)).exp_()


@torch.compile(dynamic=True)
def _multiply_tile(A, B, vector):
    squares = sum((A[:, k, None] - B[:, k]) ** 2 for k in range(A.shape[1]))
    return (torch.exp(-0.5 * squares) * vector).sum(1)


def multiply_gaussian(A, B, vector):
    if not HAS_KEOPS:
        return torch.cat([_multiply_tile(part, B, vector) for part in A.split(8 * TILE_ROWS)])
    from pykeops.torch import LazyTensor

    A, B = (A * 0.5**0.5)[:, None], (B * 0.5**0.5)[None]
    return ((-LazyTensor(A).sqdist(LazyTensor(B))).exp() @ vector[:, None].contiguous())[:, 0]


def solve_dense(Z, y, ridge):
    """A blocked Cholesky solve. It stores one triangle, since the square would not fit."""
    starts, panels = range(0, len(Z), TILE_ROWS), []
    for start in starts:
        panel = compute_gaussian(Z[start:], Z[start : start + TILE_ROWS])
        width = panel.shape[1]
        panel.diagonal().add_(ridge)
        for earlier, factored in zip(starts, panels, strict=False):
            below = factored[start - earlier :]
            panel.addmm_(below, below[:width].T, alpha=-1)
        panel[:width] = pivot = torch.linalg.cholesky(panel[:width])
        panel[width:] = torch.linalg.solve_triangular(
            pivot.T, panel[width:], upper=True, left=False
        )
        panels.append(panel)
    x = y[:, None].clone()
    blocks = [
        (x[start:], panel, panel.shape[1]) for start, panel in zip(starts, panels, strict=True)
    ]
    for tail, panel, width in blocks:
        tail[:width] = torch.linalg.solve_triangular(panel[:width], tail[:width], upper=False)
        tail[width:] -= panel[width:] @ tail[:width]
    for tail, panel, width in reversed(blocks):
        rhs = tail[:width] - panel[width:].T @ tail[width:]
        tail[:width] = torch.linalg.solve_triangular(panel[:width].T, rhs, upper=True)
    return x[:, 0]


def solve_with_gpytorch(Z, y, ridge, max_iterations):
    """GPyTorch's conjugate gradients and pivoted Cholesky preconditioner, on fused products."""
    from gpytorch import settings
    from linear_operator.operators import LinearOperator

    class GaussianOperator(LinearOperator):
        def _size(self):
            return torch.Size([len(Z), len(Z)])

        def _transpose_nonbatch(self):
            return self

        def _matmul(self, rhs):
            return multiply_gaussian(Z, Z, rhs.reshape(-1)).reshape(rhs.shape)

        def _diagonal(self):
            return torch.ones_like(y)

        def _get_indices(self, rows, columns):
            return torch.exp(-0.5 * (Z[rows] - Z[columns]).square().sum(-1))

    with (
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),  # it warns on reaching `max_iterations`
        settings.cg_tolerance(1e-8),
        settings.max_cg_iterations(max_iterations),
        settings.max_lanczos_quadrature_iterations(1),
        settings.max_preconditioner_size(GPYTORCH_PRECONDITIONER_RANK),
        settings.preconditioner_tolerance(0.0),
    ):
        return GaussianOperator(Z).add_diagonal(y.new_tensor([ridge])).solve(y[:, None])[:, 0]


def fit_falkon(Z, y, ridge, center_count):
    """Algorithm 1 of Rudi, Carratino and Rosasco (2017), with the Falkon library's defaults."""
    generator, row_count = torch.Generator(Z.device).manual_seed(0), len(Z)
    centers = Z[torch.randperm(row_count, generator=generator, device=Z.device)[:center_count]]
    matrix = compute_gaussian(centers, centers)
    matrix.diagonal().add_(FALKON_JITTER[Z.dtype] * center_count)
    T = torch.linalg.cholesky(matrix, upper=True)
    matrix = (T @ T.T).div_(center_count)
    matrix.diagonal().add_(ridge / row_count)
    A = torch.linalg.cholesky(matrix, upper=True)

    def solve_triangle(upper, vector, transpose=False):
        triangle = upper.T if transpose else upper
        return torch.linalg.solve_triangular(triangle, vector[:, None], upper=not transpose)[:, 0]

    def project_rows(values):
        return solve_triangle(T, multiply_gaussian(centers, Z, values) / row_count, True)

    def multiply_system(vector):
        vector = solve_triangle(A, vector)
        product = project_rows(multiply_gaussian(Z, centers, solve_triangle(T, vector)))
        return solve_triangle(A, product + ridge / row_count * vector, True)

    direction = residual = solve_triangle(A, project_rows(y), True)
    solution = torch.zeros_like(residual)
    for _ in range(FALKON_ITERATIONS):
        product, squared_norm = multiply_system(direction), residual @ residual
        step = squared_norm / (direction @ product)
        solution, residual = solution + step * direction, residual - step * product
        direction = residual + (residual @ residual) / squared_norm * direction
    return centers, solve_triangle(T, solve_triangle(A, solution))
