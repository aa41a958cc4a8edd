"""The public `load_model` and `save_model`: a run's model includes its preprocessing."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if
lazy from sklearn.metrics import accuracy_score, r2_score

from kexp.core.errors import InputError
from kexp.estimators.preprocessing import Preprocessor
from kexp.serialization.models import read_model, write_model
lazy from kexp.datasets.new_rows import encode_frame, match_labels

# The entries of `extra` that `kexp run` has written in every release.
RUN_KEYS = ("preprocessor", "data", "targets", "coverage")


def _delegate_if_available(method: str) -> Any:
    return available_if(lambda self: hasattr(self.model, method))


class RunModel:
    """Predicts from raw rows, as `kexp predict` does. `model` takes preprocessed features."""

    def __init__(self, model: Any, extra: dict[str, Any]) -> None:
        self.model = model
        self.extra = dict(extra)
        self.preprocessor = Preprocessor.from_dict(extra["preprocessor"])
        names = [column.name for column in self.preprocessor.columns]
        self.feature_names_in_ = np.array(names, dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the features that `model` takes."""
        return encode_frame(X, self.preprocessor, self.extra["data"])

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(self.transform(X))

    @_delegate_if_available("partial_fit")
    def partial_fit(self, X: Any, y: Any, **fit_params: Any) -> RunModel:
        """Continue training on raw rows, with the run's preprocessing.

        `y` has a target for each row that `predict(X)` returns: for a series, for each window.
        """
        features = self.transform(X)
        if len(features) != len(y):
            raise InputError(
                f"X gives {len(features):,} rows of features, but y has {len(y):,} rows. "
                "Give one target for each row that predict(X) returns."
            )
        self.model.partial_fit(features, self._convert_targets(y), **fit_params)
        return self

    @_delegate_if_available("predict_interval")
    def predict_interval(self, X: Any, coverage: float | None = None) -> Any:
        """`coverage` defaults to the run's."""
        if coverage is None:
            coverage = self.extra["coverage"] or 0.9
        return self.model.predict_interval(self.transform(X), coverage)

    @_delegate_if_available("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model.predict_proba(self.transform(X))

    @_delegate_if_available("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        return self.model.decision_function(self.transform(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if hasattr(self.model, "classes_") else r2_score
        return metric(self._convert_targets(y), self.predict(X), sample_weight=sample_weight)

    def _convert_targets(self, y: Any) -> Any:
        classes = np.asarray(getattr(self.model, "classes_", []))
        return match_labels(y, classes) if classes.dtype.kind in "UO" else y

    def __getattr__(self, name: str) -> Any:
        """Delegate fitted attributes, but no method that would take unprocessed inputs."""
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if not is_fitted_attribute and name != "get_params":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        inner = getattr(self.model, "estimator_", self.model)
        return getattr(self.model if hasattr(self.model, name) else inner, name)

    def __repr__(self) -> str:
        return f"RunModel({self.model!r})"


def load_model(path: str | Path) -> tuple[Any, dict[str, Any]]:
    """Load a model that `save_model` or `kexp run` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or Path
        The model file. If the model uses a kernel of your own, register that kernel first.

    Returns
    -------
    model : estimator or RunModel
        It predicts as the saved model did. A filter or a streamed model continues with
        `partial_fit`. A run's model includes its preprocessing, so it takes raw rows.
    extra : dict
        The values that were saved with the model.

    Raises
    ------
    InputError
        If the file is missing or damaged, or needs a later kexp or an unregistered kernel.

    References
    ----------
    Kern (2007). NEP 1: A simple file format for NumPy arrays.

    Examples
    --------
    >>> import kexp
    >>> kexp.save_model("line.npz", kexp.LeastSquares().fit([[0], [1], [2]], [1, 3, 5]))
    >>> model, extra = kexp.load_model("line.npz")
    >>> model.predict([[10]]).round(6).tolist()
    [21.0]
    """
    model, extra = read_model(path)
    if not (isinstance(extra, dict) and extra.keys() >= set(RUN_KEYS)):
        return model, extra
    try:
        return RunModel(model, extra), extra
    except KeyError, TypeError, ValueError:
        raise InputError(f"The preprocessing in {path} is damaged. Fit it again.") from None


def save_model(path: str | Path, estimator: Any, extra: dict[str, Any] | None = None) -> None:
    """Save a fitted model, as an .npz file of arrays and JSON.

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced only if the write succeeds.
    estimator : estimator or RunModel
        A fitted kexp estimator, or a model that `load_model` returned.
    extra : dict, optional
        JSON values, which `load_model` returns with the model.

    Raises
    ------
    InputError
        If the estimator is or wraps another library's, or `extra` is not JSON.

    References
    ----------
    Kern (2007). NEP 1: A simple file format for NumPy arrays.

    Examples
    --------
    >>> import kexp
    >>> model = kexp.LeastSquares().fit([[0], [1], [2]], [1, 3, 5])
    >>> kexp.save_model("line.npz", model, {"unit": "kg"})
    >>> kexp.load_model("line.npz")[1]
    {'unit': 'kg'}
    """
    if isinstance(estimator, RunModel):
        estimator, extra = estimator.model, estimator.extra | (extra or {})
    write_model(path, estimator, extra)
