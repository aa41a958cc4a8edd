"""The schema of every type that a model file can hold.

Tags and stored keys are the file format, so they never change. After renaming an attribute, map
its stored key to the new name. To store another type, add one entry to `SCHEMAS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from operator import attrgetter
from typing import Any

import numpy as np

from kexp import kernels
from kexp.core.errors import FitError, InputError
from kexp.core.function import FittedFunction
from kexp.estimators import preprocessing
from kexp.estimators.auto.classifier import AutoClassifier
from kexp.estimators.auto.regressor import AutoRegressor
from kexp.estimators.base import Regressor
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.centers import Nystrom, RBFNetwork
from kexp.estimators.classifier import Classifier
from kexp.estimators.differencing import Differencer, DifferenceRegressor
from kexp.estimators.kernel_cmac import KernelCMAC
from kexp.estimators.kernel_ridge import KernelRidge
from kexp.estimators.least_squares import LeastSquares
from kexp.estimators.multi_target import StackedBasis
from kexp.estimators.online.cmac import CMAC
from kexp.estimators.online.kernel import KLMS, KRLMS, KRLS, QKLMS
from kexp.estimators.online.linear import LMS, NLMS, RLMS, RLS, ConsecutiveRLS
from kexp.estimators.online.tracking import FBKRLS, KAP, KMCC, KNLMS, KRLST, SWKRLS
from kexp.estimators.random_fourier import RandomFourierRidge
from kexp.estimators.simulation.average import AverageRegressor
from kexp.features.cmac import OverlayCells
from kexp.features.fourier_grid import FourierGrid
from kexp.features.input_maps import InputWarp, MappedBasis, Standardizer
from kexp.features.kernel_basis import KernelBasis
from kexp.features.polynomial import PolynomialFeatures
from kexp.features.quantizer import GridLookup, QuantizedKernelBasis, Quantizer
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.features.trees import TreeSum
from kexp.kernels.adapters import SklearnKernel
from kexp.kernels.composite import CompositeKernel
from kexp.kernels.laplace_l1 import LaplaceL1Kernel
from kexp.serialization.training_state import add_training_state
from kexp.uncertainty.conformal import ConformalCalibrator
from kexp.uncertainty.leverage import LeverageModel
from kexp.uncertainty.noise import NoiseModel
from kexp.uncertainty.posterior import GaussianProcess
from kexp.uncertainty.probabilities import ProbabilityCalibrator
from kexp.uncertainty.scale import ErrorScale


@dataclass(frozen=True)
class DeferredState:
    """State that an estimator computes on first use, which a loaded one could not compute."""

    compute: Callable[[Any], Any]
    required_by: str  # computed only if the outermost estimator has this method


@dataclass(frozen=True)
class Schema:
    tag: str
    stored_class: type
    # Stored key → constructor argument, which is also an attribute. A key that a file lacks gets
    # the constructor's default.
    arguments: Mapping[str, str]
    # Stored key → attribute that `fit` sets. One that is absent or None is not stored.
    state: Mapping[str, str] = field(default_factory=dict)
    deferred: Mapping[str, DeferredState] = field(default_factory=dict)  # by key of `state`
    # Raises any exception if the loaded state is inconsistent.
    validate_state: Callable[[Any], object] | None = None


def map_keys(keys: str, **renamed: str) -> dict[str, str]:
    """Map each of the space-separated `keys` to the attribute of that name, and add `renamed`."""
    return {key: key for key in keys.split()} | renamed


def _evaluate_function(estimator: Regressor) -> object:
    return estimator.function_(np.zeros((1, estimator.n_features_in_)))


def _evaluate_differencer(wrapper: DifferenceRegressor) -> object:
    inner = wrapper.estimator_
    X = np.zeros((1, inner.n_features_in_))
    wrapper.differencer.transform(X)
    return wrapper.differencer.get_base_values(X, (1, inner.n_targets_))


def _compute_calibrator(estimator: BatchRegressor) -> ConformalCalibrator | None:
    return estimator.calibrator_ if estimator.can_calibrate else None


def _defer_optional(attribute: str, required_by: str) -> DeferredState:
    """For state that a model may be unable to compute. The model is then saved without it."""

    def compute_state(estimator: Any) -> Any:
        try:
            return getattr(estimator, attribute)
        except FitError, InputError:
            return None

    return DeferredState(compute_state, required_by)


REGRESSOR_STATE = {
    "function": "_function",
    "has_1d_target": "_has_1d_target",
    "input_count": "n_features_in_",
    "input_names": "feature_names_in_",
    "target_count": "n_targets_",
    "chosen": "chosen_",
    "search": "search_",
}
DEFERRED_FUNCTION = {"function": DeferredState(attrgetter("function_"), "predict")}
DEFERRED_CALIBRATOR = {"calibrator": DeferredState(_compute_calibrator, "predict_interval")}


def _define_batch_schema(tag: str, stored_class: type, keys: str, **renamed: str) -> Schema:
    common_keys = "ridge ridge_grid fit_intercept solver validation random_state time_limit"
    arguments = map_keys(f"{common_keys} {keys}", **renamed)
    state = REGRESSOR_STATE | {"calibrator": "_calibrator"}
    deferred = DEFERRED_FUNCTION | DEFERRED_CALIBRATOR
    if "device" in arguments:
        state["fit_device"] = "_fit_device"
        deferred["fit_device"] = DeferredState(attrgetter("device_"), "predict")
    if "return_std" in signature(vars(stored_class).get("predict", Regressor.predict)).parameters:
        state["processes"] = "_processes"
        deferred["processes"] = _defer_optional("processes_", "predict_interval")
    return Schema(tag, stored_class, arguments, state, deferred, _evaluate_function)


def _define_filter_schema(tag: str, stored_class: type, keys: str, **renamed: str) -> Schema:
    arguments = map_keys(f"epochs shuffle fit_intercept random_state {keys}", **renamed)
    return Schema(
        tag, stored_class, arguments, REGRESSOR_STATE, DEFERRED_FUNCTION, _evaluate_function
    )


def _define_classifier_schema(tag: str, stored_class: type, arguments: dict[str, str]) -> Schema:
    return Schema(
        tag,
        stored_class,
        arguments,
        {"estimator": "estimator_", "classes": "classes_", "calibrator": "_calibrator"},
        {"calibrator": _defer_optional("calibrator_", "predict_proba")},
        validate_state=attrgetter("estimator_.function_", "classes_"),
    )


_COST = "cost penalty lag"
_BANDWIDTH = "sigma per_input sigma_grid"
_CELLS = "levels width smoothing overlay n_overlays bounds"
_LINEAR_FILTER = "standardize n_frequencies kernel sigma"
_KERNEL_FILTER = "standardize kernel sigma degree"
_AUTO = map_keys("effort members validation device random_state time_limit")
_BUDGET_FILTER = f"{_KERNEL_FILTER} max_centers"
_RADIAL = map_keys("sigma origin by_subtraction")

SCHEMAS: tuple[Schema, ...] = (
    # Batch estimators
    _define_batch_schema("least_squares", LeastSquares, f"{_COST} degree"),
    _define_batch_schema(
        "kernel_ridge", KernelRidge, f"{_COST} {_BANDWIDTH} kernel degree bounds device"
    ),
    _define_batch_schema(
        "random_fourier_ridge",
        RandomFourierRidge,
        f"{_COST} {_BANDWIDTH} kernel n_frequencies device",
    ),
    _define_batch_schema(
        "nystrom", Nystrom, f"{_COST} {_BANDWIDTH} n_centers kernel degree device"
    ),
    _define_batch_schema("rbf_network", RBFNetwork, f"{_COST} {_BANDWIDTH} n_centers device"),
    _define_batch_schema("kernel_cmac", KernelCMAC, f"{_CELLS} quantize"),
    Schema(
        "auto_regressor",
        AutoRegressor,
        _AUTO,
        REGRESSOR_STATE
        | map_keys(
            "",
            calibrator="_calibrator",
            interval_map="_interval_map",
            targets="_members",
            fit_device="_fit_device",
        ),
        DEFERRED_FUNCTION | {"calibrator": _defer_optional("calibrator_", "predict_interval")},
        _evaluate_function,
    ),
    # Online filters
    _define_filter_schema("lms", LMS, f"{_LINEAR_FILTER} step"),
    _define_filter_schema("nlms", NLMS, f"{_LINEAR_FILTER} step epsilon"),
    _define_filter_schema("rlms", RLMS, f"{_LINEAR_FILTER} step cost penalty"),
    _define_filter_schema("rls", RLS, f"{_LINEAR_FILTER} ridge forgetting"),
    _define_filter_schema("consecutive_rls", ConsecutiveRLS, f"{_LINEAR_FILTER} ridge penalty lag"),
    _define_filter_schema("klms", KLMS, f"{_KERNEL_FILTER} step"),
    _define_filter_schema("krlms", KRLMS, f"{_KERNEL_FILTER} step penalty"),
    _define_filter_schema("qklms", QKLMS, f"{_KERNEL_FILTER} step radius"),
    _define_filter_schema("krls", KRLS, f"{_KERNEL_FILTER} threshold"),
    _define_filter_schema("sw_krls", SWKRLS, f"{_BUDGET_FILTER} ridge"),
    _define_filter_schema("fb_krls", FBKRLS, f"{_BUDGET_FILTER} ridge"),
    _define_filter_schema("krls_t", KRLST, f"{_BUDGET_FILTER} ridge forgetting"),
    _define_filter_schema("knlms", KNLMS, f"{_BUDGET_FILTER} coherence step epsilon"),
    _define_filter_schema("kap", KAP, f"{_BUDGET_FILTER} coherence step epsilon projection_order"),
    _define_filter_schema("kmcc", KMCC, f"{_BUDGET_FILTER} step error_scale"),
    _define_filter_schema("cmac", CMAC, f"{_CELLS} step"),
    # Wrappers
    _define_classifier_schema("classifier", Classifier, map_keys("estimator")),
    _define_classifier_schema("auto_classifier", AutoClassifier, _AUTO),
    Schema(
        "difference_regressor",
        DifferenceRegressor,
        map_keys("estimator differencer"),
        {"estimator": "estimator_"},
        validate_state=_evaluate_differencer,
    ),
    Schema(
        "average_regressor",
        AverageRegressor,
        map_keys("estimators"),
        {"estimators": "estimators_"},
        validate_state=attrgetter("n_features_in_"),
    ),
    # Fitted functions and their bases
    Schema("function", FittedFunction, map_keys("basis weights offset solver")),
    Schema("stacked_basis", StackedBasis, map_keys("functions")),
    Schema("mapped_basis", MappedBasis, map_keys("input_map basis")),
    Schema("standardizer", Standardizer, map_keys("center scale")),
    Schema("input_warp", InputWarp, map_keys("standardizer knots lengths increments mixing")),
    Schema("tree_sum", TreeSum, map_keys("roots features children values")),
    Schema("polynomial_features", PolynomialFeatures, map_keys("origin degree")),
    Schema("random_fourier_features", RandomFourierFeatures, map_keys("frequencies origin")),
    Schema("kernel_basis", KernelBasis, map_keys("kernel centers")),
    Schema("fourier_grid", FourierGrid, map_keys("center sigma period radius")),
    Schema("quantizer", Quantizer, map_keys("low high levels floored")),
    Schema("overlay_cells", OverlayCells, map_keys("quantizer width shifts keys")),
    Schema("grid_lookup", GridLookup, map_keys("quantizer")),
    Schema("quantized_kernel_basis", QuantizedKernelBasis, map_keys("quantizer basis")),
    # Kernels
    Schema("gaussian_kernel", kernels.GaussianKernel, _RADIAL),
    Schema("laplace_kernel", kernels.LaplaceKernel, _RADIAL),
    Schema("matern32_kernel", kernels.Matern32Kernel, _RADIAL),
    Schema("matern52_kernel", kernels.Matern52Kernel, _RADIAL),
    Schema("polynomial_kernel", kernels.PolynomialKernel, map_keys("sigma degree")),
    Schema("linear_kernel", kernels.LinearKernel, map_keys("origin")),
    Schema("periodic_kernel", kernels.PeriodicKernel, map_keys("sigma period")),
    Schema(
        "rational_quadratic_kernel", kernels.RationalQuadraticKernel, _RADIAL | map_keys("alpha")
    ),
    Schema("composite_kernel", CompositeKernel, map_keys("terms weights")),
    Schema("sklearn_kernel", SklearnKernel, map_keys("kernel")),
    Schema("laplace_l1_kernel", LaplaceL1Kernel, map_keys("sigma")),
    Schema("triangle_kernel", kernels.TriangleKernel, map_keys("width")),
    # Calibration and preprocessing
    Schema(
        "conformal_calibrator",
        ConformalCalibrator,
        map_keys("sorted_errors scales leverage_models"),
    ),
    Schema(
        "error_scale",
        ErrorScale,
        map_keys(
            "unit noise base slope threshold excess_slope inverse_prior_leverage target_spread"
        ),
    ),
    Schema("noise_model", NoiseModel, map_keys("columns knots values bounds")),
    Schema(
        "leverage_model", LeverageModel, map_keys("features projection mean variances offset ridge")
    ),
    Schema(
        "gaussian_process", GaussianProcess, map_keys("space X targets weights ridge fit_intercept")
    ),
    Schema("probability_calibrator", ProbabilityCalibrator, map_keys("linear_weight log_weight")),
    Schema(
        "differencer",
        Differencer,
        map_keys("lag_indices base_indices input_center input_spread center spread"),
    ),
    Schema("preprocessor", preprocessing.Preprocessor, preprocessing.PREPROCESSOR_SCHEMA),
    Schema("column", preprocessing.Column, preprocessing.COLUMN_SCHEMA),
)
SCHEMAS = add_training_state(SCHEMAS)
SCHEMAS_BY_TAG = {schema.tag: schema for schema in SCHEMAS}
SCHEMAS_BY_CLASS = {schema.stored_class: schema for schema in SCHEMAS}
