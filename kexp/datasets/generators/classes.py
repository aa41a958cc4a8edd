"""Two classes in the plane, labeled 0 and 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn import datasets as sklearn_datasets

from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.datasets.generators.base import (
    Rng,
    check_sample_memory,
    make_input_columns,
    register_generator,
)


class GroupSizes(NamedTuple):
    """The sizes of the point groups, in order. Corrupted points have the first class's label."""

    first: int
    corrupted: int
    second: int

    def scale_to(self, row_count: int, balanced: bool) -> GroupSizes:
        if balanced:
            row_count = max(2, row_count - row_count % 2)
        second = row_count // 2 if balanced else round(row_count * self.second / sum(self))
        corrupted = round(row_count * self.corrupted / sum(self))
        return GroupSizes(row_count - second - corrupted, corrupted, second)


type PointSampler = Callable[[Rng, GroupSizes, float], np.ndarray]


def register_two_classes(
    name: str, first: int, second: int, noise: float, corrupted: int = 0
) -> Callable[..., PointSampler]:
    """Register a sampler of the groups' points. Other sizes retain these proportions."""

    def add_generator(sample_points: PointSampler) -> PointSampler:
        def draw(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
            check_sample_memory(settings, 2)

            def draw_samples(proportions: GroupSizes, row_count: int, rng: Rng) -> Samples:
                counts = proportions.scale_to(row_count, settings["balanced"])
                X = sample_points(rng, counts, settings["noise"])
                is_corrupted = np.repeat([False, True, False], counts)
                return Samples(X, np.repeat([0, 0, 1], counts), is_corrupted=is_corrupted)

            train = draw_samples(
                GroupSizes(first, corrupted, second), settings["n_train"], train_rng
            )
            if settings["order"] != "by_class":
                train = train.take(train_rng.permutation(len(train.y)))
            if settings["order"] == "scattered":
                train = train.take(np.argsort(train.y, kind="stable"))
            test = draw_samples(GroupSizes(first, 0, second), settings["n_test"], test_rng)
            return RawDataset(train, test, make_input_columns(2), ["class"], "classification")

        sizes = {"n_train": first + corrupted + second, "n_test": 1000}
        defaults = sizes | {"noise": noise, "order": "by_class", "balanced": False}
        register_generator(name, **defaults)(draw)
        return sample_points

    return add_generator


def _sample_gaussians(rng: Rng, *components: tuple[int, float, ArrayLike]) -> np.ndarray:
    """Each component is a count, a center on the first axis, and standard deviations."""
    return np.vstack(
        [rng.normal((x, 0), np.asarray(std), (row_count, 2)) for row_count, x, std in components]
    )


def _sample_with_sklearn(name: str, rng: Rng, sizes: GroupSizes, **arguments: float) -> np.ndarray:
    make_dataset = getattr(sklearn_datasets, name)
    X, y = make_dataset(
        (sizes.first, sizes.second), random_state=int(rng.integers(2**32)), **arguments
    )
    return X[np.argsort(y, kind="stable")]


@register_two_classes("elongated", 120, 80, noise=0.5)
def sample_elongated(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    return _sample_gaussians(
        rng, (sizes.first, 0, (4 * noise, 1.2 * noise)), (sizes.second, 6, noise)
    )


@register_two_classes("label_noise", 100, 100, noise=0.7, corrupted=10)
def sample_label_noise(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    return _sample_gaussians(
        rng, (sizes.first, -2, noise), (sizes.corrupted + sizes.second, 2, noise)
    )


@register_two_classes("outliers", 100, 100, noise=0.7, corrupted=15)
def sample_outliers(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    return _sample_gaussians(
        rng, (sizes.first, -2, noise), (sizes.corrupted, -25, 1), (sizes.second, 2, noise)
    )


@register_two_classes("rings", 100, 100, noise=0.08)
def sample_rings(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    return _sample_with_sklearn("make_circles", rng, sizes, noise=noise, factor=0.5)


@register_two_classes("moons", 100, 100, noise=0.1)
def sample_moons(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    return _sample_with_sklearn("make_moons", rng, sizes, noise=noise)


@register_two_classes("spirals", 100, 100, noise=0.05)
def sample_spirals(rng: Rng, sizes: GroupSizes, noise: float) -> np.ndarray:
    # The radius grows by 1 in a turn. Uniform squares spread the points evenly along an arm.
    radius = np.sqrt(rng.uniform(0.25**2, 2.25**2, sum(sizes)))
    z = np.repeat([1, -1], [sizes.first, sizes.second]) * radius * np.exp(2j * np.pi * radius)
    return rng.normal(np.column_stack([z.real, z.imag]), noise)
