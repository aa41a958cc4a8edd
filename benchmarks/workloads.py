"""The data and settings of the benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

KIN40K_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data" / "tables"


@dataclass(frozen=True)
class Workload:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    sigma: float
    ridge: float

    @property
    def gamma(self) -> float:
        return 1 / (2 * self.sigma**2)

    def compute_test_rmse(self, model) -> float:
        return float(np.sqrt(np.mean((model.predict(self.X_test) - self.y_test) ** 2)))


def draw_samples(
    rng: np.random.Generator, row_count: int, input_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """With 2 inputs, sin(x·cos y) on a square. Otherwise a smooth function of normal inputs."""
    if input_count == 2:
        X = rng.uniform(-np.pi, np.pi, (row_count, 2))
        noise_free = np.sin(X[:, 0] * np.cos(X[:, 1]))
    else:
        X = rng.standard_normal((row_count, input_count))
        noise_free = np.sin(X.sum(axis=1) / input_count**0.5) + 0.3 * X[:, 0] * np.cos(X[:, -1])
    return X, noise_free + 0.1 * rng.standard_normal(row_count)


def make_workload(row_count: int, input_count: int, test_row_count: int = 2000) -> Workload:
    rng = np.random.default_rng(0)
    settings = (0.7, 0.1) if input_count == 2 else (input_count**0.5, 0.01)
    return Workload(
        *draw_samples(rng, row_count, input_count),
        *draw_samples(rng, test_row_count, input_count),
        *settings,
    )


def load_kin40k(directory: Path) -> Workload:
    table = np.loadtxt(directory / "kin40k.csv.gz", delimiter=",")
    is_test = np.loadtxt(directory / "kin40k_test_mask.csv.gz", delimiter=",")[:, 0] == 1
    train, test = table[~is_test], table[is_test]
    return Workload(train[:, :-1], train[:, -1], test[:, :-1], test[:, -1], 8**0.5, 0.01)
