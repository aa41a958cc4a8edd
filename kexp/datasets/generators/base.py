"""The generator registry, and the shared memory check, noise and outlier injection."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.core.registry import Registry
from kexp.core.targets import import_target
from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.estimators.preprocessing import Column

type Rng = np.random.Generator
type Draw = Callable[[Settings, Rng, Rng], RawDataset]  # settings, train_rng, test_rng
NOISE_DEFAULTS = {"noise_kind": "gaussian", "outlier_fraction": 0}
GENERATOR_ATTRIBUTE = "_kexp_generator"  # of a function that a user has registered


@dataclass(frozen=True)
class Generator:
    draw: Draw
    defaults: Settings
    # The arguments of a user's function, to which DATA_PARAMETERS does not apply.
    user_keys: frozenset[str] = frozenset()


class GeneratorRegistry(Registry[Generator]):
    """Also resolves a dotted name to a user's generator, by importing its module.

    A worker therefore finds every generator from the job's settings alone.
    """

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (isinstance(name, str) and "." in name)

    def __getitem__(self, name: str) -> Generator:
        if "." not in name:
            return super().__getitem__(name)
        generator = getattr(import_target(name), GENERATOR_ATTRIBUTE, None)
        if not isinstance(generator, Generator):
            raise InputError(
                f"The data _target_ {name} is not a registered generator. "
                "Decorate its function with @kexp.register_generator."
            )
        return generator


GENERATORS = GeneratorRegistry("generator")


def register_generator(name: str, **defaults: Any) -> Callable[[Draw], Draw]:
    """Return a decorator that registers a generator under `name`, with its keys' `defaults`."""

    def add_generator(draw: Draw) -> Draw:
        GENERATORS.register(name)(Generator(draw, defaults))
        return draw

    return add_generator


def make_input_columns(input_count: int) -> list[Column]:
    return [Column(f"x{j + 1}" if input_count > 1 else "x") for j in range(input_count)]


def check_sample_memory(settings: Settings, input_count: int, extra_rows: int = 0) -> None:
    row_count = settings["n_train"] + settings.get("n_test", 0) + extra_rows
    copy_count = 1 + settings["scale"] + bool(settings["folds"])
    memory.check_memory(
        8 * row_count * (copy_count * input_count + 4),
        f"Drawing {row_count:,} rows of {input_count:,} inputs",
        "Lower data.n_train or data.n_test.",
    )


def add_noise(values: np.ndarray, settings: Settings, rng: Rng) -> np.ndarray:
    if settings["noise"] == 0:
        return values.copy()
    match settings["noise_kind"]:
        case "laplace":
            noise, variance = rng.laplace(size=len(values)), 2
        case "student":
            noise, variance = rng.standard_t(3, len(values)), 3
        case _:
            noise, variance = rng.standard_normal(len(values)), 1
    noise *= settings["noise"] / math.sqrt(variance)
    noise += values
    return noise


def inject_outliers(samples: Samples, settings: Settings, rng: Rng) -> Samples:
    row_count = len(samples.y)
    if (outlier_count := round(settings["outlier_fraction"] * row_count)) == 0:
        return samples
    is_corrupted = rng.permutation(row_count) < outlier_count
    y = samples.y.copy()
    y[is_corrupted] += (
        rng.choice([-1, 1], outlier_count) * rng.uniform(5, 10, outlier_count) * y.std()
    )
    return Samples(samples.X, y, samples.y_noise_free, is_corrupted)
