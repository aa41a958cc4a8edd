"""Writing and reading model files."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVR

from kexp.core.errors import InputError
from kexp.estimators.classifier import Classifier
from kexp.estimators.differencing import Differencer, DifferenceRegressor
from kexp.estimators.kernel_ridge import KernelRidge
from kexp.estimators.least_squares import LeastSquares
from kexp.kernels import KERNELS, Kernel, register_kernel
from kexp.serialization.codec import Encoder
from kexp.serialization.models import read_model, write_model
from tests.serialization.examples import MODELS, X_TEST, X, Y

PATH = Path("model.npz")


def fit_kernel_ridge(**parameters):
    return KernelRidge(sigma=1.0, ridge=0.1, **parameters).fit(X, Y[:, 0])


def save_and_load(model):
    write_model(PATH, model)
    return read_model(PATH)[0]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["two_targets", "one_target"])
def test_a_loaded_model_predicts_the_same_values(name, y):
    model = clone(MODELS[name]).fit(X, y)
    write_model(PATH, model, {"note": {"$type": "naïve"}})
    loaded, extra = read_model(PATH)
    assert extra == {"note": {"$type": "naïve"}}
    for copy in (loaded, save_and_load(loaded)):
        assert_array_equal(copy.predict(X_TEST), model.predict(X_TEST), strict=True)
        assert (copy.get_params(), copy.chosen_) == (model.get_params(), model.chosen_)
        if hasattr(model, "predict_interval"):
            expected = model.predict_interval(X_TEST, 0.8)
            assert_array_equal(copy.predict_interval(X_TEST, 0.8), expected)


def test_a_deferred_solve_is_completed_before_saving():
    model = LeastSquares().partial_fit(X[:30], Y[:30]).partial_fit(X[30:], Y[30:])
    assert_array_equal(save_and_load(model).predict(X_TEST), model.predict(X_TEST))


def test_labels_and_column_names_are_restored():
    frame, labels = (
        pd.DataFrame(X, columns=["a", "b"]),
        pd.Series(np.where(Y[:, 0] > 0, "ja", "né")),
    )
    model = Classifier(KernelRidge()).fit(frame, labels)
    loaded = save_and_load(model)
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(frame[["b", "a"]])
    with pytest.raises(InputError, match="loaded model does not"):
        loaded.partial_fit(frame, labels)


def test_a_wrapper_retains_its_intervals():
    differencer = Differencer([[0, 1]], [0], np.zeros(2), np.ones(2)).fit_scaling(X)
    model = DifferenceRegressor(LeastSquares(), differencer).fit(X, Y[:, 0])
    loaded = save_and_load(model)
    assert_array_equal(loaded.predict_interval(X_TEST), model.predict_interval(X_TEST))


def test_a_wrapper_stores_no_unused_state():
    save_and_load(model := Classifier(fit_kernel_ridge()).fit(X, Y[:, 0] > 0))
    record = Encoder(model).encode_value(model)
    assert "state" not in record["arguments"]["estimator"]
    assert "calibrator" not in record["state"]["estimator"]["state"]


@pytest.mark.parametrize("grid", [[1, 2], (1, 2), np.array([1, 2]), pd.Series([1, 2])])
def test_array_like_parameters_are_saved(grid):
    model = KernelRidge(sigma=np.float32(1), ridge_grid=grid, random_state=np.random.RandomState(0))
    assert list(save_and_load(model.fit(X, Y[:, 0])).ridge_grid) == [1, 2]


@dataclass(frozen=True)
class CauchyKernel(Kernel):
    sigma: float = 1.0
    columns: tuple = (0, 1)

    def __call__(self, A, B):
        return 1 / (
            1 + cdist(A[:, self.columns], B[:, self.columns], "sqeuclidean") / self.sigma**2
        )


class MinimumKernel(Kernel):
    def __call__(self, A, B):
        return np.minimum.outer(np.abs(A[:, 0]), np.abs(B[:, 0]))


@pytest.fixture
def isolated_registry(monkeypatch):
    monkeypatch.setattr(KERNELS, "entries", dict(KERNELS.entries))


@pytest.mark.usefixtures("isolated_registry")
@pytest.mark.parametrize("kernel_class", [CauchyKernel, MinimumKernel])
def test_a_user_kernel_is_stored_by_its_registered_name(kernel_class):
    register_kernel("custom")(kernel_class)
    model = KernelRidge(kernel="custom").fit(X, Y[:, 0])
    loaded = save_and_load(model)
    assert vars(loaded.function_.basis.kernel) == vars(model.function_.basis.kernel)
    assert_array_equal(loaded.predict(X_TEST), model.predict(X_TEST))
    assert kernel_class.__name__.encode() not in PATH.read_bytes()
    KERNELS.unregister("custom")
    with pytest.raises(InputError, match="kernel 'custom', which is not registered"):
        read_model(PATH)
    with pytest.raises(InputError, match="@register_kernel"):
        write_model(PATH, model)


@pytest.mark.usefixtures("isolated_registry")
def test_a_kernel_with_changed_parameters_is_reported():
    register_kernel("custom")(CauchyKernel)
    write_model(PATH, fit_kernel_ridge(kernel="custom"))
    KERNELS.unregister("custom")
    register_kernel("custom")(MinimumKernel)
    with pytest.raises(InputError, match=r"stored parameters \['columns', 'sigma'\]"):
        read_model(PATH)


@pytest.mark.usefixtures("isolated_registry")
def test_a_kernel_with_state_outside_its_fields_is_rejected():
    @register_kernel("custom")
    class AdaptiveKernel(MinimumKernel):
        def adapt_to_inputs(self, X, fit_intercept=False):
            self.scale = X.std()
            return self

    with pytest.raises(InputError, match="'scale' would be lost"):
        write_model(PATH, fit_kernel_ridge(kernel="custom"))


class DerivedModel(LeastSquares):
    pass


@pytest.mark.parametrize(
    ("create_model", "extra", "error", "message"),
    [
        (lambda: SVR().fit(X, Y[:, 0]), None, InputError, "SVR"),
        (lambda: Classifier(SVR()).fit(X, Y[:, 0] > 0), None, InputError, "SVR"),
        (lambda: DerivedModel().fit(X, Y), None, InputError, "DerivedModel"),
        (lambda: {}, None, InputError, "Cannot save a dict"),
        (fit_kernel_ridge, {"X": X}, InputError, "extra must contain only JSON"),
        (LeastSquares, None, NotFittedError, "not fitted"),
        (lambda: Classifier(LeastSquares()), None, NotFittedError, "not fitted"),
    ],
)
def test_a_rejected_model_leaves_the_file_intact(create_model, extra, error, message):
    PATH.write_bytes(b"previous")
    with pytest.raises(error, match=message):
        write_model(PATH, create_model(), extra)
    assert (list(Path().iterdir()), PATH.read_bytes()) == ([PATH], b"previous")


def test_a_failed_write_leaves_the_file_intact(monkeypatch):
    def write_partially(file, **_):
        file.write(b"partial")
        raise OSError(28, "No space left on device")

    PATH.write_bytes(b"previous")
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(OSError, match=r"No space left on device: 'model\.npz'"):
        write_model(PATH, fit_kernel_ridge())
    assert (list(Path().iterdir()), PATH.read_bytes()) == ([PATH], b"previous")


def test_overwriting_preserves_a_symlink_and_permissions():
    PATH.touch(0o600)
    Path("link").symlink_to(PATH)
    write_model("link", fit_kernel_ridge(), {"version": 2})
    assert (read_model(PATH)[1], PATH.stat().st_mode & 0o777) == ({"version": 2}, 0o600)


def replace_in_record(old, new):
    with np.load(PATH) as file:
        arrays = dict(file)
    text = arrays["record"].tobytes().decode()
    assert old in text
    arrays["record"] = np.frombuffer(text.replace(old, new).encode(), np.uint8)
    np.savez(PATH, **arrays)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda: PATH.write_bytes(PATH.read_bytes()[:-200]), "is damaged"),
        (lambda: PATH.write_bytes(PATH.read_bytes().replace(b"gauss", b"gxuss")), "is damaged"),
        (lambda: PATH.write_bytes(b""), "is damaged"),
        (lambda: np.savez(PATH, record=np.array([print])), "is damaged"),
        (lambda: replace_in_record('"input_count": 2', '"input_count": 3'), "is damaged"),
        (lambda: replace_in_record('"state"', '"other"'), "is damaged"),
        (lambda: replace_in_record('"format": 2', '"format": 1'), "is damaged"),
        (lambda: replace_in_record('"format": 2', '"format": 99'), "Upgrade kexp"),
        (lambda: replace_in_record('"search"', '"predict"'), "unknown key 'predict'"),
        (PATH.unlink, "No such file"),
    ],
)
def test_an_unreadable_file_is_reported(corrupt_file, message):
    write_model(PATH, fit_kernel_ridge())
    corrupt_file()
    with pytest.raises(InputError, match=message):
        read_model(PATH)


def test_a_tag_is_never_imported():
    write_model(PATH, fit_kernel_ridge())
    replace_in_record('"kernel_ridge"', json.dumps("tabnanny.NannyNag"))
    with pytest.raises(InputError, match=r"unknown type 'tabnanny\.NannyNag'"):
        read_model(PATH)
    assert "tabnanny" not in sys.modules
