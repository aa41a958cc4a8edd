"""scikit-learn's estimator contract, and the messages for invalid parameters."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from kexp import (
    Classifier,
    InputError,
    KernelCMAC,
    KernelRidge,
    LeastSquares,
    Nystrom,
    RandomFourierRidge,
    RBFNetwork,
)
from tests import reference
from tests.estimators.catalog import parametrize_models

REPEATED_ROWS_CHECKS = [f"check_sample_weight_equivalence_on_{k}_data" for k in ("dense", "sparse")]
TUNING_FAILURES = dict.fromkeys(
    REPEATED_ROWS_CHECKS, "the search range depends on the row count and the unweighted spread"
)
COUPLING_FAILURES = dict.fromkeys(
    [
        *REPEATED_ROWS_CHECKS,
        "check_sample_weights_list",
        "check_sample_weights_not_an_array",
        "check_sample_weights_not_overwritten",
        "check_sample_weights_pandas_series",
        "check_sample_weights_shape",
    ],
    "the consecutive cost couples rows, so it rejects sample weights",
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("model", "expected_failures"),
    [
        (LeastSquares(), {}),
        (LeastSquares(cost="output_variance"), {}),
        (KernelRidge(sigma=3, ridge=0.1), {}),
        (LeastSquares(cost="consecutive"), COUPLING_FAILURES),
        (KernelRidge(), TUNING_FAILURES),
        (KernelCMAC(levels=16, smoothing=0), TUNING_FAILURES),
        (RandomFourierRidge(sigma=3, ridge=0.1, n_frequencies=100), {}),
        (Nystrom(sigma=3, ridge=0.1), {}),
        (
            RBFNetwork(sigma=3, ridge=0.1),
            dict.fromkeys(REPEATED_ROWS_CHECKS, "a repeated row is one more center"),
        ),
        (KernelCMAC(width=200, smoothing=0, ridge=1), {}),
        (
            KernelCMAC(width=30, smoothing=1, ridge=1, overlay="diagonal"),
            dict.fromkeys(REPEATED_ROWS_CHECKS, "smoothing counts rows, and ignores their weights"),
        ),
        (Classifier(LeastSquares()), {}),
        (Classifier(KernelRidge(sigma=1, ridge=0.1)), {}),
    ],
    ids=str,
)
def test_check_estimator(model, expected_failures):
    results = check_estimator(model, expected_failed_checks=expected_failures, on_fail=None)
    failed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] in ("failed", "xfail")
    }
    assert failed.keys() == expected_failures.keys(), failed


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelRidge(sigma=-1), "model.sigma must be auto, or a number above 0"),
        (KernelRidge(sigma=[1, 2, 3]), "3 widths, but the data has 2 inputs"),
        (KernelRidge(solver="qr"), "must be one of auto, cholesky, mixed, lowrank, cg, fourier"),
        (KernelRidge(kernel="laplace", solver="fourier"), "needs the Gaussian kernel"),
        (RandomFourierRidge(kernel="linear"), "no spectrum"),
        (LeastSquares(degree=1.5), "model.degree must be a whole number"),
        (KernelCMAC(bounds=[1, 0]), r"a pair \[low, high\]"),
    ],
)
def test_the_error_names_the_invalid_parameter(model, message):
    X, y, _ = reference.make_smooth_problem(0, 20, 2)
    with pytest.raises(InputError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "chosen_")


def test_ignored_parameters_are_listed():
    assert {"lag", "penalty", "degree"} <= KernelRidge().get_ignored_params().keys()
    ignored = KernelRidge(cost="consecutive", kernel="polynomial").get_ignored_params()
    assert not {"lag", "penalty", "degree", "sigma"} & ignored.keys()


def test_the_consecutive_cost_rejects_sample_weights():
    X, y, _ = reference.make_smooth_problem(0, 20, 2)
    with pytest.raises(InputError, match="takes no sample weights"):
        LeastSquares(cost="consecutive").fit(X, y, np.ones(20))


@parametrize_models({"mse": LeastSquares(), "krr": KernelRidge(sigma=1, ridge=0.1)})
def test_classification_is_one_vs_rest(model):
    X, y, X_test = reference.make_smooth_problem(1, 90, 2)
    labels = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    scores = np.column_stack(
        [
            model.fit(X, np.where(labels == label, 1, -1)).predict(X_test)
            for label in ("low", "mid", "top")
        ]
    )
    classifier = Classifier(model).fit(X, labels)
    np.testing.assert_allclose(classifier.decision_function(X_test), scores, atol=1e-12)
    assert (classifier.predict(X_test) == classifier.classes_[scores.argmax(axis=1)]).all()
