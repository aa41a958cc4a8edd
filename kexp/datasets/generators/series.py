"""Series from the adaptive filter literature. The test rows are a separate realization."""

import numpy as np
lazy from scipy.signal import lfilter

from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.datasets.generators.base import (
    NOISE_DEFAULTS,
    Rng,
    add_noise,
    check_sample_memory,
    inject_outliers,
    make_input_columns,
    register_generator,
)
from kexp.datasets.lags import build_lag_columns, build_lag_matrix
from kexp.estimators.preprocessing import Column

FIR_TAPS = (1, -0.5, 0.3, 0.2)
FIR_POLES = (0.9 * np.exp(0.5j), 0.85 * np.exp(1.8j))  # with their conjugates
BURN_IN = 500  # samples discarded until the initial condition has no effect


@register_generator(
    "mackey_glass", n_train=500, n_test=100, noise=0.04, lags=10, horizon=1, **NOISE_DEFAULTS
)
def generate_mackey_glass(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
    lags, horizon = settings["lags"], settings["horizon"]
    first_target = lags + horizon - 1
    check_sample_memory(settings, lags, extra_rows=2 * first_target)

    def draw_realization(sample_count: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        clean = solve_mackey_glass(rng.uniform(0.5, 1.3), BURN_IN + first_target + sample_count)[
            BURN_IN:
        ]
        return add_noise(clean, settings, rng), clean

    def build_samples(noisy: np.ndarray, clean: np.ndarray) -> Samples:
        noisy, clean = noisy - mean, clean - mean
        return Samples(
            build_lag_matrix(noisy[:-horizon], lags), noisy[first_target:], clean[first_target:]
        )

    noisy, clean = draw_realization(settings["n_train"], train_rng)
    mean = noisy.mean()
    train = inject_outliers(build_samples(noisy, clean), settings, train_rng)
    test = build_samples(*draw_realization(settings["n_test"], test_rng))
    columns = build_lag_columns([Column("x")], lags, horizon)
    return RawDataset(train, test, columns, ["x"], "regression", is_ordered=True)


def solve_mackey_glass(history: float, sample_count: int) -> np.ndarray:
    """Return x at times 6, 12, 18, ..., given that it equals `history` until time 0.

    Over one delay the forcing is already known, so the equation is linear there, and the trapezoid
    rule for its convolution with the decay is one matrix.
    """
    delay, sampling_interval, step = 30, 6, 0.25
    times = np.arange(0, delay + step, step)
    decay_matrix = np.tril(np.exp(-0.1 * np.subtract.outer(times, times)))
    weights = step * (decay_matrix - np.eye(len(times)) / 2)
    weights[:, 0] -= step * decay_matrix[:, 0] / 2
    stride = round(sampling_interval / step)
    x = np.full(len(times), history)
    samples = np.empty((-(-sample_count * sampling_interval // delay), delay // sampling_interval))
    for row in samples:
        x = x[-1] * decay_matrix[:, 0] + weights @ (0.2 * x / (1 + x**10))
        row[:] = x[stride::stride]
    return samples.ravel()[:sample_count]


@register_generator("channel", n_train=1000, n_test=5000, noise=0.4)
def generate_channel(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
    check_sample_memory(settings, 5)

    def simulate_channel(sample_count: int, rng: Rng) -> Samples:
        symbols = rng.choice([-1, 1], sample_count + 5)
        z = symbols[1:] + 0.5 * symbols[:-1]
        received = rng.normal(z - 0.9 * z**2, settings["noise"])
        return Samples(
            np.column_stack([received[k : k + sample_count] for k in range(5)]),
            symbols[3 : sample_count + 3],
        )

    train, test = (
        simulate_channel(settings["n_train"], train_rng),
        simulate_channel(settings["n_test"], test_rng),
    )
    columns = [Column(f"r{k}") for k in range(5)]
    return RawDataset(train, test, columns, ["symbol"], "classification", is_ordered=True)


@register_generator("fir", n_train=1000, n_test=1000, noise=0.1, input_noise=0.56, **NOISE_DEFAULTS)
def generate_fir(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
    taps = np.array(FIR_TAPS)
    check_sample_memory(settings, len(taps))
    denominator = np.poly([*FIR_POLES, *np.conj(FIR_POLES)]).real
    gain = np.linalg.norm(lfilter([1], denominator, np.eye(1, BURN_IN)))

    def draw_realization(sample_count: int, rng: Rng) -> Samples:
        white = rng.standard_normal(BURN_IN + sample_count + len(taps) - 1)
        signal = lfilter([1 / gain], denominator, white)[BURN_IN:]
        clean = np.convolve(signal, taps, mode="valid")
        observed = rng.normal(signal, settings["input_noise"])
        return Samples(
            build_lag_matrix(observed, len(taps)), add_noise(clean, settings, rng), clean
        )

    train = inject_outliers(draw_realization(settings["n_train"], train_rng), settings, train_rng)
    test = draw_realization(settings["n_test"], test_rng)
    columns = build_lag_columns([Column("u")], len(taps), horizon=0)
    return RawDataset(train, test, columns, ["y"], "regression", is_ordered=True, true_weights=taps)


@register_generator("switching", n_train=2000, n_test=1000, noise=0.03, **NOISE_DEFAULTS)
def generate_switching(settings: Settings, train_rng: Rng, test_rng: Rng) -> RawDataset:
    """The function changes after half of the training rows. The test rows follow the new one."""
    check_sample_memory(settings, 2)

    def draw_samples(sample_count: int, switch_index: int, rng: Rng) -> Samples:
        X = rng.uniform(-2, 2, (sample_count, 2))
        before, after = np.sin(X).prod(axis=1), np.cos(X[:, 0]) - np.tanh(X[:, 1])
        clean = np.where(np.arange(sample_count) < switch_index, before, after)
        return Samples(X, add_noise(clean, settings, rng), clean)

    train = draw_samples(settings["n_train"], settings["n_train"] // 2, train_rng)
    train = inject_outliers(train, settings, train_rng)
    test = draw_samples(settings["n_test"], 0, test_rng)
    return RawDataset(train, test, make_input_columns(2), ["y"], "regression", is_ordered=True)
