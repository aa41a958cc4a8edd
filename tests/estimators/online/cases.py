import numpy as np

import kexp
from kexp import datasets

CMAC_PARAMS = {"levels": 24, "width": 4, "bounds": [-2, 2], "overlay": "diagonal"}
# Parameters with which nothing is derived from the data.
EXPLICIT_PARAMS = {
    "LMS": {"step": 0.05},
    "NLMS": {"step": 0.4, "epsilon": 0.01},
    "RLMS": {"step": 0.03, "penalty": 0.7},
    "RLS": {"ridge": 0.3, "forgetting": 0.99},
    "ConsecutiveRLS": {"ridge": 0.3, "penalty": 2.0, "lag": 3},
    "KLMS": {"step": 0.3, "sigma": 0.8},
    "KRLMS": {"step": 0.1, "sigma": 0.8, "penalty": 2.0},
    "QKLMS": {"step": 0.3, "sigma": 0.8, "radius": 0.3},
    "KRLS": {"sigma": 0.8, "threshold": 0.05},
    "CMAC": {"step": 0.4, "smoothing": 0.2, **CMAC_PARAMS},
    "SWKRLS": {"sigma": 0.8, "ridge": 0.01, "max_centers": 40},
    "FBKRLS": {"sigma": 0.8, "ridge": 0.01, "max_centers": 40},
    "KRLST": {"sigma": 0.8, "ridge": 0.01, "forgetting": 0.995, "max_centers": 30},
    "KNLMS": {"sigma": 0.8, "step": 0.5, "epsilon": 0.02, "coherence": 0.8, "max_centers": 30},
    "KAP": {
        "sigma": 0.8,
        "step": 0.2,
        "epsilon": 0.02,
        "coherence": 0.8,
        "max_centers": 30,
        "projection_order": 4,
    },
    "KMCC": {"sigma": 0.8, "step": 0.3, "error_scale": 2.0, "max_centers": 50},
}
FILTERS = list(EXPLICIT_PARAMS)
LINEAR_FILTERS, BUDGET_FILTERS = FILTERS[:5], FILTERS[10:]


def create_filter(name, **params):
    return getattr(kexp, name)(**params)


def create_explicit_filter(name, **params):
    return create_filter(name, **EXPLICIT_PARAMS[name] | params)


def generate_rows(n, seed=0, input_count=2):
    """Return X and y: a linear trend, plus a sine that only nonlinear filters can learn."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, input_count))
    return X, 0.5 + X[:, 0] - 0.7 * X[:, -1] + 0.3 * np.sin(2 * X[:, 0]) + rng.normal(0, 0.05, n)


def generate_dataset(source, seed=0, **settings):
    return datasets.load_dataset(datasets.resolve_settings({"source": source, **settings}), seed)


def compute_rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))
