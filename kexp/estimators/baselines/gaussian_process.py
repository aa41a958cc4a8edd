"""scikit-learn's Gaussian processes, with a length scale per input and bounded cost."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import gaussian_process
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils._param_validation import Interval, Options

from kexp.core.arrays import Array
from kexp.core.memory import check_memory
from kexp.core.parallel import make_slices

MAX_PER_INPUT_SCALES = 20  # the likelihood's gradient takes an n-by-n matrix per length scale
# In units of the standardized inputs' typical distance. The likelihood has local maxima.
INITIAL_LENGTH_SCALES = (0.1, 0.3, 1.0, 3.0)
PREDICTION_BLOCK_ROWS = 2000


class GaussianProcess(BaseEstimator):
    """A Matérn kernel of smoothness `nu`, whose hyperparameters maximize the marginal likelihood.

    The likelihood uses at most `max_search_rows` random rows, and the final fit `max_rows`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "nu": [Options(float, {0.5, 1.5, 2.5, np.inf})],
        "max_search_rows": [Interval(Integral, 2, None, closed="left")],
        "max_rows": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        nu: float = 2.5,
        max_search_rows: int = 400,
        max_rows: int = 5000,
        random_state: Any = 0,
    ) -> None:
        self.nu = nu
        self.max_search_rows = max_search_rows
        self.max_rows = max_rows
        self.random_state = random_state

    def _create_model(self, kernel: Any, optimizer: str | None) -> Any:
        raise NotImplementedError

    def _add_noise_term(self, kernel: Any) -> Any:
        return kernel

    def _order_rows(self, y: Array) -> Array:
        return np.random.default_rng(self.random_state).permutation(len(y))

    def fit(self, X: Array, y: Array) -> Self:
        self.scaler_ = StandardScaler().fit(X)
        rows = self._order_rows(y)[: self.max_rows]
        if len(rows) < len(y):
            warnings.warn(
                f"The Gaussian process was fitted to {len(rows):,} of {len(y):,} rows. "
                "Raise model.max_rows to use more.",
                stacklevel=1,
            )
        check_memory(48 * len(rows) ** 2, "The Gaussian process", "Lower model.max_rows.")
        X, y = self.scaler_.transform(X[rows]), y[rows]
        kernel = self._learn_kernel(X[: self.max_search_rows], y[: self.max_search_rows])
        self.model_ = self._create_model(kernel, None).fit(X, y)
        scales = np.exp(kernel.theta[1 : 1 + self._count_scales(X)]) * self.scaler_.scale_
        self.chosen_ = {"length_scale": scales.squeeze()}
        return self

    def _count_scales(self, X: Array) -> int:
        return X.shape[1] if X.shape[1] <= MAX_PER_INPUT_SCALES else 1

    def _learn_kernel(self, X: Array, y: Array) -> Any:
        scales = np.full(self._count_scales(X), np.sqrt(X.shape[1]))
        kernels = [
            self._add_noise_term(ConstantKernel() * Matern(factor * scales, (1e-3, 1e4), self.nu))
            for factor in INITIAL_LENGTH_SCALES
        ]
        initial = max(
            kernels, key=lambda k: self._create_model(k, None).fit(X, y).log_marginal_likelihood()
        )
        # The length scale of an irrelevant input correctly reaches its bound, which warns.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            learned = self._create_model(initial, "fmin_l_bfgs_b").fit(X, y).kernel_
        # Three or more classes have a kernel each, and the final fit takes only one.
        return initial.clone_with_theta(learned.theta.reshape(-1, initial.n_dims).mean(axis=0))

    def _predict_blocks(self, predict: Any, X: Array) -> Array:
        blocks = make_slices(len(X), PREDICTION_BLOCK_ROWS)
        return np.concatenate([predict(self.scaler_.transform(X[rows])) for rows in blocks])

    def predict(self, X: Array) -> Array:
        return self._predict_blocks(self.model_.predict, X)


class GaussianProcessRegressor(RegressorMixin, GaussianProcess):
    def _create_model(self, kernel: Any, optimizer: str | None) -> Any:
        return gaussian_process.GaussianProcessRegressor(
            kernel, optimizer=optimizer, normalize_y=True
        )

    def _add_noise_term(self, kernel: Any) -> Any:
        return kernel + WhiteKernel(0.1, (1e-7, 10))


class GaussianProcessClassifier(ClassifierMixin, GaussianProcess):
    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    def predict_proba(self, X: Array) -> Array:
        return self._predict_blocks(self.model_.predict_proba, X)

    def _create_model(self, kernel: Any, optimizer: str | None) -> Any:
        return gaussian_process.GaussianProcessClassifier(kernel, optimizer=optimizer)

    def _order_rows(self, y: Array) -> Array:
        """Start with one row of each class, so that every subsample has all classes."""
        rows = super()._order_rows(y)
        first_indices = np.unique(y[rows], return_index=True)[1]
        return np.concatenate([rows[first_indices], np.delete(rows, first_indices)])
