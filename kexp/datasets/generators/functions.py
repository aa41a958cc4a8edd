"""Regression: a known function on a box, with noise on its values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples, Settings, TrueFunction
from kexp.datasets.generators.base import (
    NOISE_DEFAULTS,
    Rng,
    add_noise,
    check_sample_memory,
    inject_outliers,
    make_input_columns,
    register_generator,
)


def register_function(
    name: str, low: float, high: float, n_inputs: int = 1, **overrides: Any
) -> Callable[[TrueFunction], TrueFunction]:
    """Register a function of `X`, whose columns are uniform between `low` and `high`."""

    def add_generator(true_function: TrueFunction) -> TrueFunction:
        def draw(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
            input_count = settings.get("n_features", n_inputs)
            if input_count < n_inputs:
                raise InputError(
                    f"data.n_features must be at least {n_inputs} here; got {input_count}."
                )
            check_sample_memory(settings, input_count)

            def draw_samples(X: np.ndarray, rng: Rng) -> Samples:
                y_noise_free = true_function(X)
                return Samples(X, add_noise(y_noise_free, settings, rng), y_noise_free)

            if settings.get("sampling") == "grid":
                X = np.linspace([low], [high], settings["n_train"])
            else:
                X = train_rng.uniform(low, high, (settings["n_train"], input_count))
            train = inject_outliers(draw_samples(X, train_rng), settings, train_rng)
            test = draw_samples(
                test_rng.uniform(low, high, (settings["n_test"], input_count)), test_rng
            )
            return RawDataset(
                train,
                test,
                make_input_columns(input_count),
                ["y"],
                "regression",
                true_function=true_function,
            )

        defaults = {"n_train": 200, "n_test": 1000, "noise": 0, **NOISE_DEFAULTS, **overrides}
        if defaults.get("n_features", n_inputs) == 1:
            defaults["sampling"] = "random"
        register_generator(name, **defaults)(draw)
        return true_function

    return add_generator


@register_function("xsinx", -10, 10, noise=math.sqrt(0.2))
def compute_xsinx(X: np.ndarray) -> np.ndarray:
    return X[:, 0] * np.sin(X[:, 0])


@register_function("sinxcosy", -math.pi, math.pi, n_inputs=2, n_train=2500)
def compute_sinxcosy(X: np.ndarray) -> np.ndarray:
    return np.sin(X[:, 0] * np.cos(X[:, 1]))


@register_function("cubic", -3, 2, n_train=15, noise=1)
def compute_cubic(X: np.ndarray) -> np.ndarray:
    return np.polyval([1, 3, -1, -4], X[:, 0])


@register_function("sine", 0, 1, n_train=100, noise=0.1)
def compute_sine(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * X[:, 0])


@register_function("friedman", 0, 1, n_inputs=5, n_train=1000, noise=1, n_features=10)
def compute_friedman(X: np.ndarray) -> np.ndarray:
    x1, x2, x3, x4, x5 = X.T[:5]
    return 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5
