"""The `Kernel` protocol and its registry."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kexp.core.arrays import Array
from kexp.core.components import Component
from kexp.core.errors import InputError
from kexp.core.parallel import make_slices
from kexp.core.registry import Registry
from kexp.core.statistics import compute_neighbor_distance, subsample_rows

MAX_MAGNITUDE = 1e100  # keeps squares finite
DIAGONAL_BLOCK_ROWS = 64
NEIGHBOR_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class SearchRange:
    """The initial search interval of a positive parameter: reference·2^octave."""

    reference: Any  # a number, or an array with one per input
    min_octave: float
    max_octave: float


class Kernel(Component, ABC):
    """A positive semidefinite kernel. A subclass must define only `__call__`.

    Hyperparameters are the fields of a frozen dataclass. `search_ranges` lists those to tune::

        @register_kernel("cauchy")
        @dataclass(frozen=True)
        class CauchyKernel(Kernel):
            sigma: float = 1.0

            def __call__(self, X, Y):
                return 1 / (1 + cdist(X, Y, "sqeuclidean") / self.sigma**2)

    Solvers call it on blocks of rows, from several threads.
    """

    search_ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    # A function of ‖(x − x′)/sigma‖ with k(x, x) = 1, which has the methods of `RadialKernel`.
    is_radial: ClassVar[bool] = False
    # The profile is exp(−r²/2), which factors over the inputs and has a known Taylor series.
    has_gaussian_profile: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, X: Array, Y: Array) -> Array:
        """Return the matrix of k(x, y) for the rows x of X and y of Y."""

    def compute_diagonal(self, X: Array) -> Array:
        """Return k(x, x) for each row of X."""
        blocks = (X[rows] for rows in make_slices(len(X), DIAGONAL_BLOCK_ROWS))
        diagonals = [self.compute_tile(block, block).diagonal().copy() for block in blocks]
        return np.concatenate([np.empty(0), *diagonals])

    def compute_noise_variance(self, X: Array) -> float:
        """Return the variance of independent noise on training rows, which adds to the ridge."""
        return 0.0

    @property
    def label(self) -> str:
        """The subject of error messages."""
        return type(self).__name__

    @classmethod
    def has_shape_parameters(cls) -> bool:
        """Return whether `compute_search_ranges` has entries other than sigma."""
        owner = next(base for base in cls.__mro__ if "compute_search_ranges" in vars(base))
        return owner is not Kernel or bool(cls.search_ranges.keys() - {"sigma"})

    @classmethod
    def validate_search_ranges(cls) -> None:
        for name, limits in cls.search_ranges.items():
            is_range = np.shape(limits) == (2,) and 0 < limits[0] < limits[1] < np.inf
            if not (is_range and cls.uses_parameter(name)):
                raise InputError(
                    f"{cls.__name__}.search_ranges must map dataclass fields to (low, high), with "
                    f"0 < low < high; got {name!r}: {limits!r}."
                )

    @classmethod
    def has_bandwidth(cls) -> bool:
        return cls.uses_parameter("sigma")

    @classmethod
    def has_spectrum(cls) -> bool:
        """Return whether the class defines `sample_frequencies`."""
        return cls.sample_frequencies is not Kernel.sample_frequencies

    @classmethod
    def compute_search_ranges(cls, X: Array) -> dict[str, SearchRange]:
        """Return the range of each tuned parameter, given a sample of the training inputs."""
        cls.validate_search_ranges()
        ranges = {"sigma": cls._compute_bandwidth_range(X)} if cls.has_bandwidth() else {}
        for name, (low, high) in cls.search_ranges.items():
            octaves = float(np.log2(high / low)) / 2
            ranges[name] = SearchRange((low * high) ** 0.5, -octaves, octaves)
        return ranges

    @classmethod
    def _compute_bandwidth_range(cls, X: Array) -> SearchRange:
        """From a few nearest-neighbor distances up to four times the inputs' spread."""
        spread = float(np.linalg.norm((X - X[0]).std(axis=0))) or 1.0
        distance = compute_neighbor_distance(subsample_rows(X, NEIGHBOR_SAMPLE_ROWS))
        return SearchRange(spread, -float(np.clip(np.log2(spread / (3 * distance)), 2, 22)), 2)

    def sample_frequencies(self, input_count: int, count: int, rng: np.random.Generator) -> Array:
        """Return an `input_count` × `count` matrix of draws from the normalized spectrum."""
        raise InputError(f"{type(self).__name__} has no spectrum to draw frequencies from.")

    def adapt_to_inputs(self, X: Array, fit_intercept: bool = False) -> Self:
        """Return a kernel that gives the same model, conditioned for centers among X's rows."""
        return self

    def scale_inputs(self, X: Array) -> Array:
        """Return coordinates in which Euclidean distance reflects the kernel, for clustering."""
        return X - X[0]

    # Solvers transform the inputs once, and then evaluate many tiles on the transformed points.

    def embed_inputs(self, X: Array) -> Array:
        """Return the points that `compute_tile` takes. Their first columns are the inputs'."""
        return X

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        """Return the kernel between two sets of points, as a new C-contiguous float64 array."""
        values = np.array(self(A, B), dtype=float, order="C")
        if values.shape != (len(A), len(B)):
            raise InputError(
                f"{self.label} returned shape {values.shape} for {len(A)} and {len(B)} "
                f"rows; expected {(len(A), len(B))}."
            )
        if not np.isfinite(values).all():
            raise InputError(f"{self.label} returned a value that is NaN or infinite.")
        return values

    def compute_embedded_diagonal(self, A: Array) -> Array:
        """Return k(x, x) for each point, as a new float64 array."""
        return np.array(self.compute_diagonal(A), dtype=float)

    def estimate_entry_work(self, input_count: int) -> float:
        """Return the work per kernel value that compiled loops accelerate, in calls of exp."""
        return 0.0


class EmbeddedKernel(Kernel):
    """A kernel defined by `embed_inputs`, `compute_tile` and `compute_embedded_diagonal`."""

    def __call__(self, X: Array, Y: Array) -> Array:
        return self.compute_tile(self.embed_inputs(X), self.embed_inputs(Y))

    def compute_diagonal(self, X: Array) -> Array:
        return self.compute_embedded_diagonal(self.embed_inputs(X))

    @abstractmethod
    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array: ...

    @abstractmethod
    def compute_embedded_diagonal(self, A: Array) -> Array: ...


KERNELS: Registry[type[Kernel]] = Registry("kernel")


def register_kernel(name: str) -> Callable[[type[Kernel]], type[Kernel]]:
    """Return a decorator that registers a `Kernel` subclass.

    Parameters
    ----------
    name : str
        The value of `kernel` that selects it.

    References
    ----------
    Rasmussen and Williams (2006). Gaussian processes for machine learning, chapter 4.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> @kexp.register_kernel("cubic")
    ... class CubicKernel(kexp.Kernel):
    ...     def __call__(self, X, Y):
    ...         return (1 + X @ Y.T) ** 3
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> kexp.KernelRidge(kernel="cubic").fit(X, X[:, 0] ** 3).predict([[2.0]]).round(1)
    array([8.])
    """
    return KERNELS.register(name)


def broadcast_sigma(sigma: float | Array, input_count: int) -> Array:
    """Return one bandwidth per input."""
    bandwidths = np.asarray(sigma, dtype=float)
    if bandwidths.size not in (1, input_count):
        raise InputError(
            f"model.sigma has {bandwidths.size} widths, but the data has {input_count} inputs. "
            "Give one width, or one for each input."
        )
    return bandwidths * np.ones(input_count)
