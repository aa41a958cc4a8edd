"""`device`: the same model on either device, the selection of one, and its failures."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import kexp
from kexp.backends import devices
from kexp.core.errors import FitError, InputError

FIXED = {"sigma": 1.5, "ridge": 0.05}


def make_rows(row_count=250, input_count=4):
    """Return offset inputs, targets and weights, and test inputs that reach beyond them."""
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, input_count))
    y = np.sin(X.sum(axis=1)) + 0.1 * rng.normal(size=row_count) + 50
    test = 1.5 * rng.normal(size=(40, input_count))
    return X + 1e5, y, rng.uniform(0.5, 2, row_count), test + 1e5


@pytest.mark.parametrize(
    "model",
    [
        *(
            kexp.KernelRidge(**FIXED, solver=solver, cost=cost)
            for solver in ("cholesky", "mixed", "lowrank", "cg")
            for cost in ("mse", "consecutive")
        ),
        kexp.KernelRidge(**FIXED, cost="output_variance", kernel="laplace", solver="cg"),
        kexp.KernelRidge(**FIXED, kernel="polynomial", solver="cg"),
        kexp.KernelRidge(sigma=1.0, ridge=1e-9, solver="cg"),
        kexp.KernelRidge(sigma=1.0, ridge=0.0),
        kexp.Nystrom(**FIXED, n_centers=40),
        kexp.Nystrom(**FIXED, n_centers=40, solver="cg"),
        kexp.Nystrom(**FIXED, n_centers=60, kernel="polynomial", solver="cg"),
        kexp.RBFNetwork(**FIXED, n_centers=40, cost="consecutive"),
        kexp.RandomFourierRidge(**FIXED, n_frequencies=30),
        kexp.RandomFourierRidge(sigma=3.0, ridge=1e-8, n_frequencies=30, solver="mixed"),
    ],
    ids=repr,
)
def test_both_devices_give_the_same_model(gpu_backend, model, monkeypatch):
    monkeypatch.setattr(devices, "MIN_WARM_VALUES", 1)
    X, y, weights, test = make_rows()
    if getattr(model, "kernel", None) == "polynomial":  # whose model depends on the origin
        X, test = X - 1e5, test - 1e5
    weights = weights if model.cost == "mse" else None
    solver = "cholesky" if isinstance(model, kexp.KernelRidge) else "qr"
    expected = clone(model).set_params(device="cpu", solver=solver).fit(X, y, weights)
    actual = clone(model).set_params(device="cuda").fit(X, y, weights)
    assert (expected.device_, actual.device_) == ("cpu", "cuda")
    assert_allclose(actual.predict(test), expected.predict(test), rtol=0, atol=1e-6 * y.std())


@pytest.mark.parametrize("is_accurate", [True, False])
def test_float32_products_never_change_the_model(gpu, gpu_backend, is_accurate, monkeypatch):
    monkeypatch.setattr("kexp.backends.gpu.torch_backend.MIN_FLOAT32_ROWS", 0)
    monkeypatch.setattr("kexp.backends.gpu.torch_backend.MAX_RANK", 150)
    operator_class = sys.modules["kexp.backends.gpu.operators"].FusedKernelOperator
    multiply, calls = operator_class.multiply_cached, []

    def multiply_and_record(self, vectors):
        calls.append(len(vectors))
        return multiply(self, vectors) * (1 if is_accurate else np.nan)

    monkeypatch.setattr(operator_class, "multiply_cached", multiply_and_record)
    X, y, _, test = make_rows()
    actual = kexp.KernelRidge(**FIXED, solver="cg", device="cuda").fit(X, y)
    expected = kexp.KernelRidge(**FIXED, solver="cholesky").fit(X, y)
    assert calls
    assert_allclose(actual.predict(test), expected.predict(test), rtol=0, atol=1e-6 * y.std())


def test_the_search_and_error_bars_agree_across_devices(gpu_backend, monkeypatch):
    monkeypatch.setattr(devices, "MIN_WARM_VALUES", 1)
    X, y, _, test = make_rows(120, 2)
    expected, actual = (
        kexp.KernelRidge(validation="folds", sigma_grid=[0.5, 1], device=device).fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert actual.chosen_ == expected.chosen_
    assert_allclose(actual.predict_interval(test), expected.predict_interval(test), atol=1e-5)
    assert_allclose(actual.predict(test, True), expected.predict(test, True), atol=1e-6)


@pytest.mark.parametrize("model", [kexp.KernelRidge(**FIXED), kexp.Nystrom(**FIXED, n_centers=30)])
def test_a_model_fitted_on_a_gpu_predicts_without_one(gpu_backend, model, monkeypatch):
    X, y, _, test = make_rows()
    model = clone(model).set_params(device="cuda").fit(X, y)
    expected, content = model.predict(test), pickle.dumps(model)
    assert b"torch" not in content
    monkeypatch.setattr(devices, "find_gpu_problem", lambda: "no NVIDIA GPU was found")
    monkeypatch.setattr(devices, "MIN_WARM_VALUES", 1)
    lower, upper = pickle.loads(content).predict_interval(test)
    assert_allclose((lower + upper) / 2, expected)


def test_out_of_memory_retries_then_falls_back_or_fails(gpu, gpu_backend, monkeypatch):
    monkeypatch.setattr(gpu.session, "has_benchmarked_architecture", lambda: True)
    budgets = []

    def exhaust_memory(backend):
        if not backend.is_gpu:
            return backend.device
        budgets.append(backend.get_memory_budget())
        raise gpu.torch.OutOfMemoryError

    assert devices.run_on_device(exhaust_memory, "auto", gains_from_gpu=True) == "cpu"
    assert budgets[0] > 2 * budgets[1] > 4 * budgets[2]
    with pytest.raises(FitError, match=r"ran out of memory.*model\.device=cpu"):
        devices.run_on_device(exhaust_memory, "cuda", gains_from_gpu=False)


def test_auto_takes_the_gpu_only_for_large_jobs_with_a_fused_kernel(gpu, gpu_backend, monkeypatch):
    monkeypatch.setattr(gpu.session, "has_benchmarked_architecture", lambda: True)

    def fit_model(input_count=4, **settings):
        return kexp.KernelRidge(**FIXED, **settings).fit(*make_rows(100, input_count)[:2])

    assert fit_model().device_ == "cpu"
    monkeypatch.setattr("kexp.estimators.kernel_ridge.MIN_GPU_ROWS", 100)
    assert fit_model().device_ == "cuda"
    assert fit_model(kernel="polynomial").device_ == fit_model(input_count=2).device_ == "cpu"
    monkeypatch.setattr(gpu.session, "has_benchmarked_architecture", lambda: False)
    assert fit_model().device_ == "cpu"


@pytest.mark.parametrize(
    ("spec", "cause"), [(None, "torch is not installed"), (True, "no NVIDIA GPU was found")]
)
def test_cuda_without_a_gpu_names_the_cause_and_the_extra(spec, cause, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: spec)
    monkeypatch.setattr(devices, "DRIVER_FILES", ())
    monkeypatch.setattr(devices, "find_gpu_problem", devices.find_gpu_problem.__wrapped__)
    with pytest.raises(InputError, match=rf"kexp\[gpu\] extra, but {cause}"):
        kexp.Nystrom(device="cuda").fit(*make_rows()[:2])


def test_auto_does_not_import_pytorch_for_a_small_job_or_without_a_driver():
    script = """
import sys, kexp
from kexp.backends import devices
kexp.KernelRidge(sigma=1, ridge=1).fit([[0], [1]], [0, 1]).predict([[2]])
devices.DRIVER_FILES = ()
assert devices.select_device("auto", gains_from_gpu=True) == "cpu"
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_gpus_are_counted_from_their_device_files(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setattr(devices, "DRIVER_FILES", (tmp_path / "nvidiactl",))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(InputError, match="no NVIDIA GPU was found"):
        devices.count_gpus()
    for name in ("nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1", "nvidia2"):
        (tmp_path / name).touch()
    assert devices.count_gpus() == 3
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    assert devices.count_gpus() == 2


def test_auto_takes_only_a_listed_architecture(gpu, monkeypatch):
    monkeypatch.setattr(gpu.torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(gpu.torch.cuda, "get_device_capability", lambda index: (8, 6))
    assert not gpu.session.has_benchmarked_architecture()
    monkeypatch.setattr(gpu.session, "BENCHMARKED_CAPABILITIES", frozenset({(8, 6)}))
    assert gpu.session.has_benchmarked_architecture()
