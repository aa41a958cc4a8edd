"""Literal versions of the fixed-budget filters. Each returns the errors before its updates."""

import numpy as np


def run_sw_krls(kernel, X, y, max_centers, ridge):
    errors = [y[0]]
    for i in range(1, len(X)):
        rows = slice(max(i - max_centers, 0), i)
        K = kernel(X[rows], X[rows])
        alpha = np.linalg.solve(K + ridge * np.eye(len(K)), y[rows])
        errors.append(y[i] - kernel(X[[i]], X[rows])[0] @ alpha)
    return errors


def run_fb_krls(kernel, X, y, max_centers, ridge):
    rows, errors = [], []

    def invert_kernel():
        return np.linalg.inv(kernel(X[rows], X[rows]) + ridge * np.eye(len(rows)))

    for i in range(len(X)):
        errors.append(y[i] - kernel(X[[i]], X[rows])[0] @ invert_kernel() @ y[rows])
        rows.append(i)
        if len(rows) > max_centers:
            Q = invert_kernel()
            del rows[np.argmin(np.abs(Q @ y[rows]) / np.diag(Q))]
    return errors


def run_krls_t(kernel, X, y, max_centers, ridge, forgetting):
    rows, errors, mean, covariance = [], [], np.empty(0), np.empty((0, 0))

    def compute_prior():
        return kernel(X[rows], X[rows]) + 1e-6 * np.eye(len(rows))

    for i in range(len(X)):
        k, K = kernel(X[[i]], X[rows])[0], compute_prior()
        q = np.linalg.solve(K, k)
        errors.append(y[i] - q @ mean)
        mean, covariance = forgetting**0.5 * mean, forgetting * covariance + (1 - forgetting) * K
        rows.append(i)
        h = covariance @ q
        variance = compute_prior()[-1, -1] - k @ q + q @ h
        mean, p = np.append(mean, q @ mean), np.append(h, variance)
        covariance = np.block([[covariance, h[:, None]], [p]]) - np.outer(p, p) / (variance + ridge)
        mean = mean + p * (y[i] - mean[-1]) / (variance + ridge)
        if len(rows) > max_centers:
            Q = np.linalg.inv(compute_prior())
            kept = np.arange(len(rows)) != np.argmin(np.abs(Q @ mean) / np.diag(Q))
            rows, mean, covariance = (
                np.array(rows)[kept].tolist(),
                mean[kept],
                covariance[kept][:, kept],
            )
    return errors


def run_kap(kernel, X, y, max_centers, coherence, step, epsilon, projection_order=1, constant=0):
    rows, errors, alpha = [], [], np.empty(0)
    for i in range(len(X)):
        k = kernel(X[[i]], X[rows])[0]
        errors.append(y[i] - k @ alpha)
        norms = np.sqrt(np.diag(kernel(X[[*rows, i]], X[[*rows, i]])) - constant)
        if (
            len(rows) < max_centers
            and (np.abs(k - constant) <= coherence * norms[:-1] * norms[-1]).all()
        ):
            rows, alpha = [*rows, i], np.append(alpha, 0)
        recent = slice(max(i + 1 - projection_order, 0), i + 1)
        H = kernel(X[recent], X[rows])
        gram = epsilon * np.eye(len(H)) + H @ H.T
        alpha = alpha + step * H.T @ np.linalg.solve(gram, y[recent] - H @ alpha)
    return errors


def run_kmcc(kernel, X, y, max_centers, step, error_scale):
    centers, errors, alpha = X[:max_centers], [], np.zeros(max_centers)
    for i, x in enumerate(X):
        errors.append(error := y[i] - kernel(X[[i]], centers)[0] @ alpha)
        index = i if i < max_centers else np.linalg.norm(centers - x, axis=1).argmin()
        alpha[index] += step * error * np.exp(-(error**2) / (2 * error_scale**2))
    return errors
