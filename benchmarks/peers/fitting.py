"""The small job of the command benchmarks, on scikit-learn, with the rows that kexp draws."""

import numpy as np
from sklearn.kernel_ridge import KernelRidge


def draw_samples(seed: int, stream: int, row_count: int, noise: float):
    rng = np.random.Generator(
        np.random.PCG64(np.random.SeedSequence(seed, spawn_key=[0])).jumped(stream)
    )
    X = rng.uniform(-10, 10, (row_count, 1))
    return X, X[:, 0] * np.sin(X[:, 0]) + noise * rng.standard_normal(row_count)


def fit_and_score(seed=0, n_train=200, n_test=1000, noise=0.2**0.5, sigma=1.0, ridge=0.1):
    (X, y), (X_test, y_test) = (
        draw_samples(seed, 0, n_train, noise),
        draw_samples(seed, 1, n_test, noise),
    )
    model = KernelRidge(kernel="rbf", gamma=0.5 / sigma**2, alpha=ridge).fit(X, y)
    return model, X, y, float(np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)))
