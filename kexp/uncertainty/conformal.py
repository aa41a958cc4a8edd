"""Normalized conformal prediction intervals (Lei et al. 2018), from out-of-sample errors."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.parallel import limit_to_one_thread
from kexp.core.statistics import compute_column_rms
from kexp.uncertainty.held_out import HeldOutSample
from kexp.uncertainty.leverage import LeverageModel, Prior, fit_leverage
from kexp.uncertainty.noise import HeldOutErrors
from kexp.uncertainty.scale import ErrorScale, fit_scale


@dataclass(frozen=True)
class ConformalCalibrator:
    """The radius at a row is a quantile of |error|/scale, times the row's own scale."""

    sorted_errors: list[Array]  # per target: |error|/scale, ascending
    scales: list[ErrorScale] = field(default_factory=list)  # per target; empty for constant width
    # One per target, or a single one that all share.
    leverage_models: list[LeverageModel | None] = field(default_factory=list)

    @classmethod
    def from_sample(cls, sample: HeldOutSample, prior: Prior | None = None) -> Self:
        """Without `prior`, the scale depends on the local noise only."""
        targets = sample.rows.targets
        if not len(sample.indices):
            count = targets.shape[1]
            return cls([np.empty(0)] * count, [ErrorScale(1.0)] * count, [None])
        X, folds = sample.rows.X[sample.indices], sample.assign_folds()[sample.indices]
        clusters = sample.clusters[sample.indices]
        errors = np.abs(targets[sample.indices] - sample.predictions)
        spreads = compute_column_rms(targets - targets.mean(axis=0))
        sorted_errors, scales = [], []
        with limit_to_one_thread():
            fit = fit_leverage(sample, prior) if prior else None
            for column, predictions, spread in zip(
                errors.T, sample.predictions.T, spreads.tolist(), strict=True
            ):
                # A row that could not be predicted counts as an infinite error.
                ratios, scale = np.full(len(column), np.inf), ErrorScale(1.0)
                if len(rows := np.flatnonzero(np.isfinite(column))):
                    row_fit = fit and replace(fit, held_out=fit.held_out[rows])
                    held_out = HeldOutErrors(
                        X[rows], predictions[rows], column[rows], folds[rows], clusters[rows]
                    )
                    scale, row_scales = fit_scale(held_out, row_fit, spread)
                    ratios[rows] = column[rows] / row_scales
                sorted_errors.append(np.sort(ratios))
                scales.append(scale)
        return cls(sorted_errors, scales, [fit.model if fit else None])

    @classmethod
    def concatenate_targets(cls, calibrators: list[Self]) -> Self:
        """Join calibrators that have one target each."""
        return cls(
            [errors for part in calibrators for errors in part.sorted_errors],
            [scale for part in calibrators for scale in part.scales],
            [model for part in calibrators for model in part.leverage_models],
        )

    def compute_radius(self, X: Array, predictions: Array, coverage: float) -> Array:
        """Return the radius that covers a new error with probability `coverage`.

        `predictions` and the result have a row for each row of X, and a column per target.
        """
        if not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1; got {coverage!r}.")
        quantiles = [_compute_quantile(errors, coverage) for errors in self.sorted_errors]
        radius = np.tile(quantiles, (len(X), 1))
        leverages = [
            model.compute_leverage(X) if model else np.zeros(len(X))
            for model in self.leverage_models
        ]
        for index, scale in enumerate(self.scales):
            leverage = leverages[index % len(leverages)]
            radius[:, index] *= scale.compute_scale(X, predictions[:, index], leverage)
        return radius


def _compute_quantile(sorted_errors: Array, coverage: float) -> float:
    rank = max(math.ceil((len(sorted_errors) + 1) * coverage - 1e-9), 1)
    return float(sorted_errors[rank - 1]) if rank <= len(sorted_errors) else math.inf
