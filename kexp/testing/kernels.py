"""The contract of a kernel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kexp.backends.tiles import compute_kernel_matrix
from kexp.kernels import Kernel, create_kernel
from kexp.testing.assertions import assert_close, assert_true, convert_errors

TOLERANCE = 1e-11  # relative to the largest kernel value


def check_kernel(kernel: Any, X: ArrayLike | None = None) -> None:
    """Check that a kernel is symmetric, positive semidefinite, and independent of the tiling.

    Parameters
    ----------
    kernel : str, Kernel or callable
        Any value of an estimator's `kernel`, or a `Kernel` subclass with default fields.
    X : array-like of shape (n_samples, n_features), optional
        Inputs in the kernel's domain. The default is 40 Gaussian rows of 3 inputs.
    """
    is_class = isinstance(kernel, type) and issubclass(kernel, Kernel)
    kernel = create_kernel(kernel() if is_class else kernel)
    original = np.random.default_rng(0).normal(size=(40, 3)) if X is None else np.array(X, float)
    X, label = original.copy(), kernel.label
    with convert_errors():
        matrix = compute_kernel_matrix(kernel, X)
        assert_true(np.array_equal(X, original), f"{label} modifies its arguments.")
        atol = TOLERANCE * np.abs(matrix).max()
        assert_close(matrix, matrix.T, atol, f"{label} is not symmetric.")
        eigenvalue = np.linalg.eigvalsh(matrix)[0]
        message = f"{label} is not positive semidefinite: an eigenvalue is {eigenvalue:.3g}."
        assert_true(eigenvalue >= -atol, message)
        for rows, columns in [(slice(1), slice(None)), (slice(len(X) // 2, None), slice(0, 99, 3))]:
            message = f"{label} gives values that depend on the other rows of X or Y."
            assert_close(kernel(X[rows], X[columns]), matrix[rows, columns], atol, message)
        message = f"{label} has a compute_diagonal that differs from k(x, x)."
        assert_close(kernel.compute_diagonal(X), matrix.diagonal(), atol, message)
        adapted = compute_kernel_matrix(kernel.adapt_to_inputs(X), X)
        assert_close(adapted, matrix, atol, f"{label} changes its values in adapt_to_inputs.")
