"""Iteratively reweighted least squares: the outer loops that minimize a `ReweightingCost`."""

from collections.abc import Callable

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import FitError
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet
from kexp.costs.inliers import Inliers, downweight_far_inputs
from kexp.costs.reweighting import MAX_STANDARDIZED_RESIDUAL, ReweightingCost
from kexp.costs.scale import compute_robust_std, estimate_noise_std

MAX_ROUNDS = 2000
KERNEL_ROUNDS = 5
# Lower bounds on the noise, relative to the targets' spread. Without them, a nearly exact fit
# would reject ordinary rows.
MIN_KERNEL_STD = 0.05
MIN_LINEAR_STD = 1e-6

# Fits the given rows, and returns predictions for all training rows.
type FitPredict = Callable[[TrainingSet], Array]


def reweight_linear(
    cost: ReweightingCost, data: TrainingSet, fit_predict: FitPredict, inliers: Inliers | None
) -> TrainingSet:
    """Iterate to a minimum, with the scale c fixed by the best initial fit."""
    predictions, scale = _select_initial_fit(cost, data, fit_predict, inliers)
    # Predictions cannot converge below their own rounding error.
    tolerance = 1e-7 * scale + 1e-9 * compute_robust_std(data.targets)
    tolerance += 1e-14 * np.abs(predictions).max(axis=0)
    for iteration in range(MAX_ROUNDS):
        report_progress(f"reweighting, round {iteration + 1}")
        weighted = _reweight_with_leverage(cost, data, predictions, scale)
        previous, predictions = predictions, fit_predict(weighted)
        if (np.median(np.abs(predictions - previous), axis=0) <= tolerance).all():
            return weighted
    raise FitError(f"Reweighting did not converge in {MAX_ROUNDS} rounds. Raise model.ridge.")


def reweight_kernel(
    cost: ReweightingCost, data: TrainingSet, predict_out_of_sample: FitPredict
) -> TrainingSet:
    """Weight rows by out-of-sample residuals, since a flexible model can fit an outlier."""
    weighted, errors, target_std = data, [], compute_robust_std(data.targets)
    for _ in range(KERNEL_ROUNDS):
        predictions = predict_out_of_sample(weighted)
        predictions = np.where(np.isfinite(predictions), predictions, data.targets)
        errors.append((np.abs(data.targets - predictions) / target_std).mean(axis=1))
        noise_std = estimate_noise_std(data.targets, predictions, MIN_KERNEL_STD)
        weighted = cost.reweight_rows(data, predictions, cost.tuning_constant * noise_std)
    # No fit predicts an outlier. If the unweighted fit is better, the rejected rows were signal.
    before, after = (np.average(errors[k], weights=data.weights) for k in (0, -1))
    return data if before < after else weighted


def _reweight_with_leverage(
    cost: ReweightingCost, data: TrainingSet, predictions: Array, scale: Array
) -> TrainingSet:
    """Also lower the weights of clipped residuals, which a far input's leverage would outweigh."""
    excess = (np.abs(data.targets - predictions) / (MAX_STANDARDIZED_RESIDUAL * scale)).max(axis=1)
    weighted = cost.reweight_rows(data, predictions, scale)
    return weighted.multiply_weights(np.clip(excess, 1, 1e50) ** -2.0)


def _estimate_linear_scale(cost: ReweightingCost, data: TrainingSet, predictions: Array) -> Array:
    return cost.tuning_constant * estimate_noise_std(data.targets, predictions, MIN_LINEAR_STD)


def _concentrate_fit(
    cost: ReweightingCost, data: TrainingSet, predictions: Array, fit_predict: FitPredict
) -> Array:
    """Outliers bias an initial fit and so inflate c. Reweight while c clearly decreases."""
    scale = _estimate_linear_scale(cost, data, predictions)
    for _ in range(MAX_ROUNDS):
        new_predictions = fit_predict(cost.reweight_rows(data, predictions, scale / 2))
        new_scale = _estimate_linear_scale(cost, data, new_predictions)
        if not (new_scale < 0.8 * scale).any() or (new_scale > 1.25 * scale).any():
            break
        predictions, scale = new_predictions, new_scale
    return predictions


def _select_initial_fit(
    cost: ReweightingCost, data: TrainingSet, fit_predict: FitPredict, inliers: Inliers | None
) -> tuple[Array, Array]:
    """Return the predictions to iterate from, and c."""
    if inliers is not None:
        # The median error of all rows would inflate c by the fraction of outliers.
        predictions = fit_predict(data[inliers.indices])
        min_std = MIN_LINEAR_STD * compute_robust_std(data.targets)
        std = np.maximum(inliers.estimate_std(data.targets, predictions), min_std)
        return predictions, cost.tuning_constant * std
    fits = [
        _concentrate_fit(cost, data, fit_predict(initial), fit_predict)
        for initial in (downweight_far_inputs(data), data)
    ]
    scale = np.min([_estimate_linear_scale(cost, data, fit) for fit in fits], axis=0)
    # A polynomial fitted to the central rows may reject all outer ones, unlike the full fit.
    return max(fits, key=lambda fit: cost.reweight_rows(data, fit, scale).total_weight), scale
