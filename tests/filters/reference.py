"""The published updates, one row at a time. Each returns its errors and its fitted function."""

import itertools

import numpy as np

from tests.reference import compute_kernel


def append_constant(X, intercept):
    return np.column_stack([X, np.ones(len(X))]) if intercept else X


def run_lms(X, d, intercept, step, epsilon=None, penalty=0.0, cost="error_variance"):
    X = append_constant(X, intercept)
    w, errors = np.zeros(X.shape[1]), []
    for k, x in enumerate(X):
        errors.append(e := d[k] - w @ x)
        centered = x - X[: k + 1].mean(axis=0)
        c = e - np.mean(errors) if cost == "error_variance" else -w @ centered
        w = w + step * (e * x + penalty * c * centered) / (epsilon + x @ x if epsilon else 1)
    return np.array(errors), lambda T: append_constant(T, intercept) @ w


def run_rls(X, d, intercept, ridge, forgetting=1.0, penalty=0.0, lag=1):
    X = append_constant(X, intercept)
    w, Z, errors = np.zeros(X.shape[1]), np.eye(X.shape[1]) / ridge, []
    for k, x in enumerate(X):
        errors.append(d[k] - w @ x)
        U, t, V = x[:, None], d[[k]], np.eye(1)
        if penalty and k >= lag:
            U = np.column_stack([x, x - X[k - lag]])
            t, V = np.array([d[k], d[k] - d[k - lag]]), np.diag([1, penalty])
        Z = Z / forgetting
        G = Z @ U @ np.linalg.inv(np.eye(len(V)) + V @ U.T @ Z @ U) @ V
        w = w + G @ (t - U.T @ w)
        Z = Z - G @ U.T @ Z
        Z = (Z + Z.T) / 2
    return np.array(errors), lambda T: append_constant(T, intercept) @ w


def create_kernel_function(intercept, kernel="gaussian", **shape):
    return lambda A, B: compute_kernel(kernel, *np.atleast_2d(A, B), **shape) + intercept


def run_klms(X, d, intercept, step, penalty=0.0, radius=None, **kernel):
    k = create_kernel_function(intercept, **kernel)
    centers, alpha, errors = X[:0], np.empty(0), []
    for x, target in zip(X, d, strict=True):
        errors.append(e := target - k(x, centers)[0] @ alpha)
        distances = np.linalg.norm((centers - x) / (radius or 1), axis=1)
        if radius and distances.min(initial=np.inf) <= 1:
            alpha[distances.argmin()] += step * e
            continue
        c = e - np.mean(errors)
        centers, alpha = np.vstack([centers, x]), np.append(alpha, step * (e + penalty * c))
        alpha -= step * penalty * c / len(alpha)
    return np.array(errors), lambda T: k(T, centers) @ alpha


def run_krls(X, d, intercept, threshold, **kernel):
    k = create_kernel_function(intercept, **kernel)
    centers, P, errors = X[:1], np.eye(1), [d[0]]
    inverse = 1 / k(X[0], X[0])
    alpha = inverse[0] * d[0]
    for x, target in zip(X[1:], d[1:], strict=True):
        column = k(x, centers)[0]
        errors.append(e := target - column @ alpha)
        a = inverse @ column
        delta = k(x, x).item() - column @ a
        if delta > threshold:
            centers, extended = np.vstack([centers, x]), np.append(-a, 1)
            inverse = np.pad(inverse, (0, 1)) + np.outer(extended, extended) / delta
            alpha = np.append(alpha, 0) + extended * e / delta
            P = np.pad(P, (0, 1))
            P[-1, -1] = 1
        else:
            q = P @ a / (1 + a @ P @ a)
            P = P - np.outer(q, a @ P)
            alpha = alpha + inverse @ q * e
    return np.array(errors), lambda T: k(T, centers) @ alpha


def run_cmac(X, d, intercept, step, smoothing, width, levels, bounds, overlay):
    shifts = list(itertools.product(range(width), repeat=X.shape[1]))
    shifts = [s for s in shifts if overlay == "full" or len(set(s)) == 1]
    m, mean, w, errors = len(shifts), d.mean() * intercept, {}, []

    def get_active_cells(x):
        q = np.clip(np.floor((x - bounds[0]) / (bounds[1] - bounds[0]) * levels), 0, levels - 1)
        return [(s, *((q + s) // width)) for s in shifts]

    for x, target in zip(X, d - mean, strict=True):
        cells = get_active_cells(x)
        errors.append(e := target - sum(w.setdefault(i, 0.0) for i in cells))
        for i in cells:
            w[i] += step * (e / m + smoothing * (target / m - w[i]))
    return np.array(errors), lambda T: [
        mean + sum(w.get(i, 0) for i in get_active_cells(x)) for x in T
    ]
