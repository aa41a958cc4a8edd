"""A kernel's or cost's `_target_`."""

import numpy as np
import pytest

import kexp
from kexp.config.estimators import validate_estimator
from kexp.core.errors import InputError

CALLS = []


def compute_dot(X, Y, scale=1.0):
    return scale * X @ Y.T


def record_call():
    CALLS.append("function")


class Recorder:
    def __init__(self):
        CALLS.append("class")


class HuberCost(kexp.ReweightingCost):
    def update_weights(self, residuals):
        return 1 / np.maximum(np.abs(residuals), 1)


def validate_target(key, target, **arguments):
    component = {"_target_": target.replace("own", __name__), **arguments}
    return validate_estimator({"_target_": "kexp.KernelRidge", key: component}, "regression")


def test_valid_targets_make_the_estimator_ignore_its_own_keys():
    assert "sigma" in validate_target("kernel", "own.compute_dot", scale=2)
    assert "sigma" in validate_target("kernel", "kexp.kernels.PeriodicKernel", period=7)
    assert "sigma" in validate_target("kernel", "sklearn.gaussian_process.kernels.RBF")
    assert "cost object" in validate_target("cost", "own.HuberCost")["penalty"]
    with pytest.raises(InputError, match="scael"):
        validate_target("kernel", "own.compute_dot", scael=2)


@pytest.mark.parametrize(
    ("key", "target"),
    [
        *(
            (key, f"own.{name}")
            for key in ("kernel", "cost")
            for name in ("record_call", "Recorder")
        ),
        ("kernel", "textwrap.indent"),
        ("kernel", "numpy.savetxt"),
        ("kernel", "own.HuberCost"),
        ("cost", "own.compute_dot"),
    ],
)
def test_another_protocol_is_refused_without_a_call(key, target):
    with pytest.raises(InputError, match=f"The _target_ of {key} must be"):
        validate_target(key, target)
    assert not CALLS
