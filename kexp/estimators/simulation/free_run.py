"""The free run of any regressor, and its prediction intervals."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
lazy from scipy.optimize import isotonic_regression

from kexp.core.arrays import Array
from kexp.core.errors import DivergedError, InputError
from kexp.estimators.preprocessing import Preprocessor
from kexp.estimators.simulation.terms import flatten_model
lazy from kexp.estimators.simulation import compiled

# Fewer calls of `predict` than this take less time than importing Numba.
MIN_COMPILED_STEPS = 2000
# A simulation has diverged once it is this many ranges of the measured outputs away from them.
DIVERGENCE_RANGES = 100
MIN_PATHS, MAX_PATHS, MAX_PATH_STEPS = 4, 1000, 100_000
MAX_NOISE_ROWS, NOISE_QUANTILE = 2000, 0.9


def order_rows(ticks: Array) -> tuple[Array, Array]:
    """Return the indices that sort the rows, and each sorted row's index in its gapless segment."""
    order = np.argsort(ticks, stable=True)
    indices = np.arange(len(ticks))
    is_start = np.append(True, np.diff(ticks[order]) != 1)
    return order, indices - np.maximum.accumulate(indices * is_start)


@dataclass(frozen=True)
class Feedback:
    """The features that are lags of the targets, and the range of the training targets."""

    links: Array  # a row per such feature: its index, its target's index, and its lag
    scaling: Array  # a row per such feature: its center and spread
    target_range: Array  # (2, targets): the minima and the maxima

    @classmethod
    def from_preprocessor(
        cls, preprocessor: Preprocessor, lag_indices: list[list[int] | None], target_range: Any
    ) -> Feedback:
        """`lag_indices` has the feature indices of each target's lags, newest first."""
        links = [
            (index, target, lag)
            for target, indices in enumerate(lag_indices)
            for lag, index in enumerate(indices or [], 1)
        ]
        center, spread = preprocessor.center, preprocessor.spread
        scaling = [
            (center[index], spread[index] or np.inf) if center and spread else (0.0, 1.0)
            for index, _, _ in links
        ]
        return cls(
            np.array(links, dtype=np.int64).reshape(-1, 3),
            np.array(scaling, dtype=float).reshape(-1, 2),
            np.array(target_range, dtype=float),
        )

    def compute_limits(self, X: Array) -> tuple[Array, Array]:
        """Return the outputs beyond which a simulation from the measured lags in X diverges."""
        low, high = self.target_range.copy()
        for (index, target, _), (center, spread) in zip(self.links, self.scaling, strict=True):
            if np.isfinite(spread):
                values = X[:, index] * spread + center
                low[target] = min(low[target], values.min())
                high[target] = max(high[target], values.max())
        margin = DIVERGENCE_RANGES * np.where(high > low, high - low, np.abs(high) + 1)
        return low - margin, high + margin

    def insert_outputs(self, X: Array, steps: Array, outputs: Array, rows: Array) -> Array:
        """Return those `rows` of X, with `outputs` as the lags that are within their segment."""
        indices, targets, lags = self.links.T
        block, is_simulated = X[rows], lags <= steps[rows, None]
        values = outputs[(rows[:, None] - lags) * is_simulated, targets]
        values = (values - self.scaling[:, 0]) / self.scaling[:, 1]
        block[:, indices] = np.where(is_simulated, values, block[:, indices])
        return block


@dataclass(frozen=True)
class Simulator:
    """Each segment of consecutive ticks starts from the measured lags in its first row."""

    model: Any
    feedback: Feedback
    min_compiled_steps: int = MIN_COMPILED_STEPS

    def simulate(self, X: Array, ticks: Array) -> Array:
        """Return the outputs, with a column per target, or raise `DivergedError`."""
        order, steps = order_rows(ticks)
        outputs = np.zeros((len(X), self.feedback.target_range.shape[1]))
        if not self._run_segments(X[order], steps, outputs):
            raise DivergedError(
                f"The free run diverged: it left the outputs' range by over {DIVERGENCE_RANGES} "
                "times its width. Raise model.ridge, change data.lags, or use model=auto."
            )
        return outputs[np.argsort(order)]

    def compute_radius(self, X: Array, ticks: Array, outputs: Array, coverage: float) -> Array:
        """Return the half-widths of intervals around the simulated `outputs`.

        Sample paths receive Gaussian noise that matches the one-step intervals. Their variance is
        fitted by a non-decreasing function of the horizon, which averages out the sampling error.
        """
        order, steps = order_rows(ticks)
        X, outputs, rng = X[order], outputs[order], np.random.default_rng(0)
        rows = np.unique(np.linspace(0, len(X) - 1, MAX_NOISE_ROWS).astype(int))
        lower, upper = self.model.predict_interval(
            self.feedback.insert_outputs(X, steps, outputs, rows), coverage
        )
        quantile = NormalDist().inv_cdf((1 + coverage) / 2)
        columns = (upper - lower).reshape(len(rows), -1).T / (2 * quantile)
        if not np.isfinite(columns).all():
            return np.full(outputs.shape, np.inf)
        # A few rows of high leverage would otherwise widen every later interval.
        columns = np.minimum(columns, np.quantile(columns, NOISE_QUANTILE, axis=1, keepdims=True))
        noise = np.column_stack([np.interp(np.arange(len(X)), rows, c) for c in columns])
        path_count = int(np.clip(MAX_PATH_STEPS // len(X), MIN_PATHS, MAX_PATHS))
        draws = rng.standard_normal((path_count, *outputs.shape))
        draws /= np.sqrt(np.mean(draws**2, axis=0))
        paths = (draws * noise).reshape(-1, outputs.shape[1])
        if not self._run_segments(np.tile(X, (path_count, 1)), np.tile(steps, path_count), paths):
            raise DivergedError("The free run diverges under noise of the one-step errors' size.")
        variances = np.mean((paths.reshape(draws.shape) - outputs) ** 2, axis=0)
        counts = np.bincount(steps)
        fitted = [
            isotonic_regression(np.bincount(steps, column) / counts, weights=counts).x[steps]
            for column in variances.T
        ]
        return quantile * np.sqrt(np.column_stack(fitted))[np.argsort(order)]

    @cached_property
    def _flat_model(self) -> tuple[Array, ...] | None:
        return flatten_model(self.model)

    @property
    def is_compiled(self) -> bool:
        """Whether a long run uses the compiled loop."""
        return self._flat_model is not None

    def _run_segments(self, X: Array, steps: Array, outputs: Array) -> bool:
        """Add the predictions to `outputs`, and return whether all are within the limits."""
        feedback = self.feedback
        lower, upper = feedback.compute_limits(X[steps == 0])
        if steps.max() + 1 >= self.min_compiled_steps and self._flat_model is not None:
            arguments = (steps, feedback.links, feedback.scaling, lower, upper, outputs)
            return compiled.run_loop(np.ascontiguousarray(X), *arguments, *self._flat_model)
        # The segments advance together, in one call of `predict` for each step.
        for rows in np.split(np.argsort(steps, stable=True), np.cumsum(np.bincount(steps))[:-1]):
            try:
                block = self.model.predict(feedback.insert_outputs(X, steps, outputs, rows))
            except InputError:  # an overflow
                return False
            outputs[rows] += np.reshape(block, (len(rows), -1))
            if not ((lower <= outputs[rows]) & (outputs[rows] <= upper)).all():
                return False
        return True
