"""Direct implementations of the formulas, against which the fast solvers are tested."""

from itertools import product

import numpy as np


def compute_kernel(name, A, B, sigma=1.0, degree=3):
    r = np.linalg.norm((A[:, None] - B[None]) / sigma, axis=2)
    return {
        "gaussian": lambda: np.exp(-(r**2) / 2),
        "laplace": lambda: np.exp(-r),
        "matern32": lambda: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        "matern52": lambda: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
        "polynomial": lambda: (1 + (A / sigma) @ (B / sigma).T) ** degree,
        "linear": lambda: A @ B.T,
    }[name]()


def build_cost_matrices(row_count, cost="mse", penalty=1.0, lag=1, weights=None):
    """Return the matrices of the cost eᵀ·error_matrix·e + fᵀ·output_matrix·f."""
    w = np.ones(row_count) if weights is None else weights
    error_matrix, output_matrix = np.diag(w), np.zeros((row_count, row_count))
    variance = np.diag(w) - np.outer(w, w) / w.sum()
    if cost == "consecutive":
        delta = np.eye(row_count)[lag:] - np.eye(row_count)[:-lag]
        error_matrix = error_matrix + penalty * delta.T @ delta
    elif cost == "error_variance":
        error_matrix = error_matrix + penalty * variance
    elif cost == "output_variance":
        output_matrix = penalty * variance
    return error_matrix, output_matrix


def predict_from_features(train, y, test, ridge, fit_intercept=True, **cost):
    error_matrix, output_matrix = build_cost_matrices(len(y), **cost)
    ridges = np.full(train.shape[1], ridge)
    if fit_intercept:
        train, test = (np.column_stack([Z, np.ones(len(Z))]) for Z in (train, test))
        ridges = np.append(ridges, 0)
    system = train.T @ (error_matrix + output_matrix) @ train + np.diag(ridges)
    return test @ np.linalg.solve(system, train.T @ error_matrix @ y)


def predict_from_kernel(K, y, K_test, ridge, fit_intercept=True, **cost):
    row_count = len(y)
    error_matrix, output_matrix = build_cost_matrices(row_count, **cost)
    total_matrix = error_matrix + output_matrix
    system, rhs = total_matrix @ K + ridge * np.eye(row_count), error_matrix @ y
    if not fit_intercept:
        return K_test @ np.linalg.solve(system, rhs)
    system = np.block(
        [[system, total_matrix.sum(axis=1)[:, None]], [np.ones((1, row_count)), np.zeros((1, 1))]]
    )
    solution = np.linalg.solve(system, np.concatenate([rhs, np.zeros_like(rhs[:1])]))
    return K_test @ solution[:-1] + solution[-1]


def build_association_matrix(X, low, high, levels, width, shifts):
    """Return a column for each cell that any row of X activates."""
    q = np.clip(np.floor((X - low) / (high - low) * levels), 0, levels - 1).astype(int)
    active = [[(k, *((row + s) // width)) for k, s in enumerate(shifts)] for row in q]
    columns = {cell: i for i, cell in enumerate(sorted({c for row in active for c in row}))}
    A = np.zeros((len(X), len(columns)))
    for i, row in enumerate(active):
        A[i, [columns[cell] for cell in row]] = 1
    return A


def build_shifts(overlay, width, input_count):
    if overlay == "diagonal":
        return np.array([[c] * input_count for c in range(width)])
    return np.array(list(product(range(width), repeat=input_count)))


def predict_kernel_cmac(A, d, A_test, ridge, smoothing):
    """Evaluate equations 6.143 to 6.148 of the book, with the overlay count m for its C."""
    m, identity = A[0].sum(), np.eye(len(d))
    inverse = np.diag(1 / (1 + smoothing * A.sum(axis=0)))
    K = A @ inverse @ A.T
    alpha = np.linalg.solve(K + ridge * identity, (identity - smoothing / m * K) @ d)
    return A_test @ inverse @ A.T @ (alpha + smoothing / m * d)


def make_smooth_problem(seed, row_count, input_count, noise=0.1, target_count=None):
    """Return training inputs and targets, and test inputs that extend far beyond their range."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, input_count))
    y = 0.5 + np.sin(X @ rng.normal(size=(input_count, target_count or 1)) / input_count**0.5 * 1.5)
    y += noise * rng.normal(size=y.shape)
    radii = np.geomspace(0.5, 30, 60)[:, None]
    return X, (y if target_count else y[:, 0]), radii * rng.uniform(-2, 2, (60, input_count))
