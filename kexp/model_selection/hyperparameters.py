"""Tunes a kernel's hyperparameters by the marginal likelihood of a sample of the training rows.

A scan of periods and of each other value finds starting points for a local optimization.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.linalg import lapack
lazy from scipy.optimize import minimize

from kexp.core.arrays import Array
from kexp.core.constraints import is_number
from kexp.core.errors import InputError
from kexp.core.grouping import has_distinct_rows
from kexp.core.parallel import limit_to_one_thread
from kexp.core.problem import TargetScaling
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.kernels.specs import Hyperparameter, KernelSpec
from kexp.model_selection.likelihood import split_neighborhoods
from kexp.model_selection.periods import propose_periods

type Values = dict[str, Any]

SAMPLE_ROWS, MAX_PERIODOGRAM_ROWS = 400, 20_000
MIN_DISTINCT_ROWS = 4
START_COUNT, MAX_EVALUATIONS = 3, 60
# Ridges are relative to the mean of k(x, x).
SCANNED_RIDGES, MIN_RIDGE, MAX_RIDGE = (1e-6, 1e-4, 1e-2, 1.0), 1e-9, 1e3
PERIOD_DIVISORS = (2, 3, 4)
MAX_DIVIDED_LOSS_INCREASE = 0.5  # the scanned ridges are coarse, so a better period can score worse
DIFFERENCE_STEP = 1e-5
FAILED_LOSS = 1e3  # finite, so that a line search backtracks from it


@dataclass(frozen=True)
class Point:
    values: Values
    ridge: float
    loss: float


class MarginalLikelihood:
    """The negative log likelihood per row of independent blocks, with the variance profiled out."""

    def __init__(
        self, spec: KernelSpec, params: Mapping[str, Any], blocks: list[TrainingSet], ridge: Any
    ) -> None:
        """`ridge` is absolute, or None if it is tuned."""
        self._spec, self._params, self._blocks, self.given_ridge = spec, params, blocks, ridge
        self._fit_intercept = bool(params["fit_intercept"])

    def compute_matrices(self, values: Values) -> list[Array]:
        """Return each block's weighted kernel matrix, with the given noise, at unit diagonal."""
        kernel, X = self._spec.from_settings({**self._params, **values}), self._blocks[0].X
        kernel = kernel.adapt_to_inputs(X, self._fit_intercept)
        noise = kernel.compute_noise_variance(X) + (self.given_ridge or 0.0)
        matrices = []
        for block in self._blocks:
            points = kernel.embed_inputs(block.X)
            matrices.append(block.apply_root_to_matrix(kernel.compute_tile(points, points)))
            matrices[-1].flat[:: len(block) + 1] += noise
        scale = matrices[0].diagonal().mean() or 1.0
        return [np.divide(matrix, scale, out=matrix) for matrix in matrices]

    def compute_loss(
        self, matrices: list[Array], ridge: float, with_gradient: bool = False
    ) -> tuple[float, list[Array]]:
        """Return the loss, and optionally its gradient with respect to each matrix."""
        log_determinant, quadratic_forms, row_count, solutions = 0.0, 1e-300, 0, []
        for block, matrix in zip(self._blocks, matrices, strict=True):
            matrix = matrix.copy()
            matrix.flat[:: len(block) + 1] += ridge
            factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if status != 0:
                return FAILED_LOSS, []
            solved = lapack.dpotrs(factor, rhs := block.build_rhs(), lower=True)[0]
            log_determinant += 2 * np.log(factor.diagonal()).sum()
            dual, ones = solved[:, 1:], np.zeros(len(block))
            if self._fit_intercept:  # integrated out, which gives the restricted likelihood
                precision = rhs[:, 0] @ solved[:, 0]
                ones = solved[:, 0] / precision**0.5
                dual = dual - np.outer(ones, ones @ rhs[:, 1:])
                log_determinant += np.log(precision)
            quadratic_forms += np.abs(np.einsum("ij,ij->j", rhs[:, 1:], dual))
            row_count += len(block) - self._fit_intercept
            solutions.append((factor, ones, dual))
        loss = 0.5 * (np.log(quadratic_forms).mean() + log_determinant / row_count)
        gradients = []
        for factor, ones, dual in solutions if with_gradient else []:
            lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            scaled = dual * np.sqrt(row_count / dual.shape[1] / quadratic_forms)
            vectors = np.column_stack([ones, scaled])
            gradients.append((lower + np.tril(lower, -1).T - vectors @ vectors.T) / (2 * row_count))
        return float(loss), gradients

    def scan_ridges(self, values: Values) -> Point:
        try:
            matrices = self.compute_matrices(values)
        except InputError:  # such as an overflow; the fit reports it if no other point is valid
            return Point(values, MIN_RIDGE, FAILED_LOSS)
        ridges = SCANNED_RIDGES if self.given_ridge is None else [MIN_RIDGE]
        loss, ridge = min((self.compute_loss(matrices, ridge)[0], ridge) for ridge in ridges)
        return Point(values, ridge, loss)


class HyperparameterSearch:
    def __init__(
        self, likelihood: MarginalLikelihood, entries: dict[str, Hyperparameter], data: TrainingSet
    ) -> None:
        self._likelihood, self._entries, self._data = likelihood, entries, data
        self._spans = np.maximum(np.ptp(data.X, axis=0), 1e-100)

    def find_best_values(self, initial: Values) -> Values:
        starts = [self._likelihood.scan_ridges(initial)]
        for name, entry in self._entries.items():
            if entry.is_period:
                starts = self._scan_periods(starts[0], name)
        points = [self._minimize_loss(self._scan_values(start)) for start in starts]
        best = min(points, key=attrgetter("loss"))
        for name, entry in self._entries.items():
            if entry.is_period:
                best = self._divide_period(best, name)
        return best.values

    def _divide_period(self, best: Point, name: str) -> Point:
        """Try the period's fractions, since its multiples are local optima too."""
        entry, starts = self._entries[name], []
        for mask in np.eye(np.size(entry.initial)).reshape(-1, *np.shape(entry.initial)):
            for divisor in PERIOD_DIVISORS:
                period = np.maximum(best.values[name] / divisor**mask, entry.low)
                starts.append(self._likelihood.scan_ridges(best.values | {name: period}))
        point = self._scan_values(min(starts, key=attrgetter("loss")))
        if point.loss < best.loss + MAX_DIVIDED_LOSS_INCREASE:
            point = self._minimize_loss(point)
        return min(best, point, key=attrgetter("loss"))

    def _scan_periods(self, start: Point, name: str) -> list[Point]:
        """Return the starting points. With a period per input, each is scanned in turn."""
        entry, X, points = self._entries[name], self._data.X, [start]
        is_per_input = np.shape(entry.initial) == X.shape[1:]
        for index in range(X.shape[1]) if is_per_input else [int(self._spans.argmax())]:
            best = points[0]
            for period in propose_periods(X[:, index], self._data.targets):
                value = np.array(best.values[name], float)
                value[index if is_per_input else ...] = period
                value = np.clip(value, entry.low, entry.high)
                points.append(self._likelihood.scan_ridges(best.values | {name: value}))
            points.sort(key=attrgetter("loss"))
        # A period near the rows' span fits any smooth function, so it tolerates an inexact value
        # and outranks the true one. Only the best of those is kept.
        is_repeated = [np.min(p.values[name] / self._get_spans(entry)) < 0.6 for p in points]
        others = [p for p, repeats in zip(points, is_repeated, strict=True) if not repeats]
        return [*compress(points, is_repeated)][:START_COUNT] + others[:1]

    def _get_spans(self, entry: Hyperparameter) -> Any:
        """Return the range of the inputs to which each element of a period applies."""
        return self._spans if np.shape(entry.initial) == self._spans.shape else self._spans.max()

    def _scan_values(self, best: Point) -> Point:
        for name, entry in self._entries.items():
            for value in () if entry.is_period else entry.scan_values:
                value = np.broadcast_to(value, np.shape(entry.initial)).copy()[()]
                point = self._likelihood.scan_ridges(best.values | {name: value})
                best = point if point.loss < best.loss - 1e-6 else best
        return best

    def _minimize_loss(self, start: Point) -> Point:
        """Run L-BFGS on the logarithms, with finite differences of the kernel matrices."""
        likelihood, entries = self._likelihood, self._entries
        shapes = [np.shape(entry.initial) for entry in entries.values()]
        boundaries = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

        def flatten_values(values: list[Any], ridge: float) -> Array:
            return np.hstack([*map(np.broadcast_to, values, shapes, strict=True), ridge])

        origin = flatten_values([start.values[name] for name in entries], start.ridge)
        # A period's unit is the change that shifts the phase across the rows by a radian.
        phases = [
            2 * np.pi * self._get_spans(entry) / start.values[name] if entry.is_period else 1.0
            for name, entry in entries.items()
        ]
        units = 1 / np.maximum(flatten_values(phases, 1.0), 1)

        def build_point(steps: Array, loss: float = FAILED_LOSS) -> Point:
            *parts, ridge = np.split(origin * np.exp(units * steps), boundaries)
            values = (part.reshape(s)[()] for part, s in zip(parts, shapes, strict=True))
            return Point(dict(zip(entries, values, strict=True)), float(ridge[0]), loss)

        def compute_loss(steps: Array) -> tuple[float, Array]:
            point, gradient = build_point(steps), np.zeros(len(steps))
            try:
                matrices = likelihood.compute_matrices(point.values)
                loss, derivatives = likelihood.compute_loss(matrices, point.ridge, True)
                for index, step in enumerate(DIFFERENCE_STEP * np.eye(len(steps))[:-1]):
                    moved = likelihood.compute_matrices(build_point(steps + step).values)
                    for derivative, new, old in zip(derivatives, moved, matrices, strict=False):
                        gradient[index] += np.vdot(derivative, new - old) / DIFFERENCE_STEP
            except InputError:
                return FAILED_LOSS, gradient
            gradient[-1] = point.ridge * sum(map(np.trace, derivatives))
            return loss, gradient

        max_ridge = MAX_RIDGE if likelihood.given_ridge is None else MIN_RIDGE
        low = flatten_values([entry.low for entry in entries.values()], MIN_RIDGE)
        high = flatten_values([entry.high for entry in entries.values()], max_ridge)
        result = minimize(
            compute_loss,
            np.zeros(len(origin)),
            jac=True,
            method="L-BFGS-B",
            bounds=(np.log([low / origin, high / origin]) / units).T,
            options={"maxfun": MAX_EVALUATIONS, "ftol": 1e-5, "gtol": 1e-4},
        )
        return build_point(result.x, result.fun) if result.fun < start.loss else start


def tune_hyperparameters(
    spec: KernelSpec, params: Mapping[str, Any], data: TrainingSet, seed: int
) -> Values:
    """Return the values that `spec.from_settings` takes besides `params`, as numbers or lists.

    A sigma that the estimator searches is tuned together with the others, but is not returned.
    """
    spec.validate_values(data.X)
    if not spec.has_hyperparameters:
        return {}
    rng, fit_intercept = np.random.default_rng(seed), params["fit_intercept"]
    data = data[rng.choice(len(data), min(len(data), MAX_PERIODOGRAM_ROWS), replace=False)]
    entries = spec.list_hyperparameters(data.X, params, fit_intercept)
    values = {name: entry.initial for name, entry in entries.items()}
    sample = data[:SAMPLE_ROWS]
    if entries and has_distinct_rows(sample.X, MIN_DISTINCT_ROWS) and np.ptp(sample.targets):
        report_progress("tuning the kernel's hyperparameters")
        targets = TargetScaling.from_data(data, fit_intercept).scale_targets(data.targets)
        data = replace(data, targets=targets)
        blocks = [data[:SAMPLE_ROWS]]
        if len(data) > 2 * SAMPLE_ROWS:  # nearby rows resolve detail that a sparse sample cannot
            blocks += split_neighborhoods(data, seed)[:1]
        ridge = params["ridge"] if is_number(params.get("ridge")) else None
        likelihood = MarginalLikelihood(spec, params, blocks, ridge)
        with limit_to_one_thread():
            values = HyperparameterSearch(likelihood, entries, data).find_best_values(values)
    if spec.searches_bandwidth:
        values.pop("sigma", None)
    return {name: np.asarray(value, float).tolist() for name, value in values.items()}
