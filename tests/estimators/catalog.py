"""The batch models, at fixed settings and at their defaults, for tests that apply to them all."""

import pytest

from kexp import KernelCMAC, KernelRidge, LeastSquares, Nystrom, RandomFourierRidge, RBFNetwork

KERNEL_SETTINGS = {"sigma": 1.0, "ridge": 0.05}
CMAC_SETTINGS = {"levels": 16, "width": 5, "ridge": 0.5}
FIXED_MODELS = {
    "mse": LeastSquares(),
    "ridge": LeastSquares(ridge=0.5),
    "cubic": LeastSquares(degree=3),
    "consecutive_mse": LeastSquares(cost="consecutive"),
    "variance_mse": LeastSquares(cost="output_variance"),
    "robust_mse": LeastSquares(cost="robust"),
    "krr": KernelRidge(**KERNEL_SETTINGS),
    "krr_laplace": KernelRidge(kernel="laplace", **KERNEL_SETTINGS),
    "krr_linear": KernelRidge(kernel="linear", ridge=0.05),
    "krr_lowrank": KernelRidge(solver="lowrank", **KERNEL_SETTINGS),
    "krmse": KernelRidge(cost="output_variance", **KERNEL_SETTINGS),
    "krr_consecutive": KernelRidge(cost="consecutive", **KERNEL_SETTINGS),
    "robust_krr": KernelRidge(cost="robust", **KERNEL_SETTINGS),
    "rff": RandomFourierRidge(n_frequencies=20, **KERNEL_SETTINGS),
    "nystrom": Nystrom(n_centers=20, **KERNEL_SETTINGS),
    "rbf_network": RBFNetwork(n_centers=20, **KERNEL_SETTINGS),
    "kcmac": KernelCMAC(smoothing=0, **CMAC_SETTINGS),
    "kcmac_smoothed": KernelCMAC(smoothing=1, **CMAC_SETTINGS),
    "kcmac_diagonal": KernelCMAC(smoothing=1, overlay="diagonal", **CMAC_SETTINGS),
}
TUNED_MODELS = {
    "tuned_mse": LeastSquares(ridge="auto"),
    "tuned_krr": KernelRidge(),
    "tuned_rff": RandomFourierRidge(n_frequencies=40),
    "tuned_nystrom": Nystrom(n_centers=20),
    "tuned_rbf_network": RBFNetwork(n_centers=20),
    "tuned_kcmac": KernelCMAC(levels=16),
}


def parametrize_models(models):
    return pytest.mark.parametrize("model", models.values(), ids=models)


def create_family(model, data):
    """Return the `ModelFamily` that the fitted `model` searches on `data`."""
    return model.family_class(model.get_params(), data, model.seed_)
