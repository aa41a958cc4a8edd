"""The scale of one target's error at a row, from the local noise and the leverage."""

from dataclasses import dataclass, replace

import numpy as np

from kexp.core.arrays import Array
from kexp.uncertainty.leverage import LeverageFit
from kexp.uncertainty.noise import (
    MAX_ERROR_RATIO,
    MIN_LOG_LIKELIHOOD_GAIN,
    HeldOutErrors,
    NoiseModel,
    compute_design_effect,
    compute_quantile,
    compute_scale_loss,
    fit_noise,
)

NORMAL_90_PERCENT_RADIUS = 1.645
TYPICAL_LEVERAGE_LEVEL = 0.98
POSTERIOR_SHARES = (0.0, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class ErrorScale:
    """Approximates the error's standard deviation s. With h the leverage, s² is the sum of:

    - noise(x)²·(base + slope·min(h, threshold)), which is fitted to the held-out errors;
    - a term linear in h − threshold, as in a Gaussian process, where few errors were observed;
    - a term that rises to the targets' variance as h approaches the prior's.
    """

    unit: float
    noise: NoiseModel | None = None
    base: float = 1.0
    slope: float = 0.0
    threshold: float = 0.0
    excess_slope: float = 0.0
    inverse_prior_leverage: float = 0.0
    target_spread: float = 0.0

    def compute_scale(self, X: Array, predictions: Array, leverage: Array) -> Array:
        noise = self.noise.compute_scale(X, predictions) if self.noise else 1.0
        return self.combine_terms(noise, leverage)

    def compute_typical_variance(self, leverage: Array) -> Array:
        return self.base + self.slope * np.minimum(leverage, self.threshold)

    def combine_terms(self, noise: Array | float, leverage: Array) -> Array:
        excess = np.maximum(leverage - self.threshold, 0)
        variance = noise**2 * self.compute_typical_variance(leverage) + self.excess_slope * excess
        distant = self.target_spread * np.minimum(excess * self.inverse_prior_leverage, 1)
        return np.hypot(self.unit * np.sqrt(variance), distant)


def fit_scale(
    held_out: HeldOutErrors, leverage_fit: LeverageFit | None, target_spread: float
) -> tuple[ErrorScale, Array]:
    """Return the scale, and each row's out-of-sample value of it."""
    scale, leverage = ErrorScale(1.0), np.zeros(len(held_out.errors))
    if leverage_fit is not None:
        leverage = leverage_fit.held_out
        scale = replace(_weight_leverage(held_out, leverage_fit), target_spread=target_spread)
    known_scales = np.sqrt(scale.compute_typical_variance(leverage))
    noise, noise_scales = fit_noise(held_out, known_scales)
    ratios = held_out.errors / known_scales
    scale = replace(scale, unit=_estimate_std(ratios / noise_scales), noise=noise)
    return scale, scale.combine_terms(noise_scales, leverage)


def _estimate_std(errors: Array) -> float:
    """Robust to outliers, and positive even if every error is 0."""
    std = compute_quantile(errors, 0.9) / NORMAL_90_PERCENT_RADIUS
    return std or float(errors.mean()) or float(np.finfo(float).tiny)


def _weight_leverage(held_out: HeldOutErrors, fit: LeverageFit) -> ErrorScale:
    """Keep the Gaussian process's share of posterior variance, unless another is clearly better."""
    threshold = compute_quantile(fit.held_out, TYPICAL_LEVERAGE_LEVEL)
    typical = np.minimum(fit.held_out, threshold)
    mean = float(typical.mean()) or 1.0
    bases = np.array([1 / (1 + mean) if fit.is_exact else 1.0, *np.subtract(1, POSTERIOR_SHARES)])
    scales = np.sqrt(bases[:, None] + np.outer(1 - bases, typical / mean))
    errors = held_out.errors / _estimate_std(held_out.errors)
    scales *= np.maximum(np.minimum(errors / scales, MAX_ERROR_RATIO).mean(axis=1), 1e-6)[:, None]
    losses = compute_scale_loss(errors, scales)
    losses[0] -= MIN_LOG_LIKELIHOOD_GAIN * compute_design_effect(errors, held_out.clusters)
    base = float(bases[losses.argmin()])
    return ErrorScale(
        1.0, None, base, (1 - base) / mean, threshold, 1 / (1 + mean), 1 / fit.prior_leverage
    )
