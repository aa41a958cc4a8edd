"""The integer points of a box, on which a CMAC's errors are known exactly."""

from functools import partial

import numpy as np

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.datasets.generators.base import (
    NOISE_DEFAULTS,
    Rng,
    add_noise,
    inject_outliers,
    make_input_columns,
    register_generator,
)

MAX_INPUTS = 30


@register_generator(
    "lattice", n_train=256, n_features=2, spacing=1, function="product", noise=0, **NOISE_DEFAULTS
)
def generate_lattice(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
    """Trains on every `spacing`-th point along each input, and tests on all of them."""
    input_count, spacing = settings["n_features"], settings["spacing"]
    if input_count > MAX_INPUTS:
        raise InputError(
            f"data.n_features must be at most {MAX_INPUTS} for a lattice; got {input_count}."
        )
    side_length = (round(settings["n_train"] ** (1 / input_count)) - 1) * spacing + 1
    memory.check_memory(
        16 * side_length**input_count * (input_count + 2),
        "This lattice",
        "Lower data.n_train, data.n_features or data.spacing.",
    )
    true_function = partial(_compute_target, settings["function"])

    def draw_samples(step: int, rng: Rng) -> Samples:
        axes = np.meshgrid(
            *[np.arange(0.0, side_length, step)] * input_count, indexing="ij", copy=False
        )
        X = np.stack(axes, axis=-1).reshape(-1, input_count)
        return Samples(X, add_noise(true_function(X), settings, rng), true_function(X))

    train = inject_outliers(draw_samples(spacing, train_rng), settings, train_rng)
    return RawDataset(
        train,
        draw_samples(1, test_rng),
        make_input_columns(input_count),
        ["y"],
        "regression",
        true_function=true_function,
    )


def _compute_target(function: str, X: np.ndarray) -> np.ndarray:
    if function == "constant":
        return np.ones(len(X))
    first, second = np.sin(X[:, 0] / 3), np.cos(X[:, 1] / 2) if X.shape[1] > 1 else 1
    return first + second if function == "sum" else first * second
