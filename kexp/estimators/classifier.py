"""Classification by regression on ±1 codes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, update_wrapper
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_consistent_length, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter
lazy from sklearn.multioutput import MultiOutputRegressor

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.errors import InputError
from kexp.core.memory import check_memory
from kexp.estimators.class_calibration import LazyCalibrator
from kexp.uncertainty.probabilities import ProbabilityCalibrator


def _delegate_if_available(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class _WeightedMethod:
    """Declares `sample_weight` in its signature only if the estimator's `fit` does."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        bound = self.method.__get__(instance, owner)
        if instance is None or has_fit_parameter(instance.estimator, "sample_weight"):
            return bound
        parameters = list(signature(bound).parameters.values())
        index = [parameter.name for parameter in parameters].index("sample_weight")
        later = [item.replace(kind=item.KEYWORD_ONLY) for item in parameters[index + 1 :]]
        wrapper: Any = update_wrapper(partial(bound), bound)
        wrapper.__signature__ = signature(bound).replace(parameters=parameters[:index] + later)
        return wrapper


def _check_probabilities(classifier: Classifier) -> bool:
    if classifier.__sklearn_is_fitted__() and not (
        classifier._calibrator or classifier._lazy_calibrator
    ):
        raise AttributeError(
            "Probabilities are calibrated on the rows given to fit. This classifier was trained "
            "by partial_fit, or saved without its calibration. Call fit."
        )
    return True


class Classifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Classification by a regressor. Two classes are coded ±1 and decided by sign.

    More classes are one against the rest, as several targets of one fit where it takes them.
    `predict_proba` is calibrated on out-of-sample scores, when it is first called.

    Parameters
    ----------
    estimator : regressor
        Any scikit-learn regressor. It is cloned.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    estimator_ : regressor
        The regressor, fitted to the codes.

    References
    ----------
    Rifkin and Klautau (2004). In defense of one-vs-all classification.

    Examples
    --------
    >>> import kexp
    >>> model = kexp.Classifier(kexp.LeastSquares()).fit([[0], [1], [4], [5]], list("aabb"))
    >>> model.predict([[0.5], [6]]).tolist()
    ['a', 'b']
    """

    _calibrator: ProbabilityCalibrator | None = None
    _lazy_calibrator: LazyCalibrator | None = None

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @_WeightedMethod
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        self._initialize_estimator(y)
        arguments = self._get_weight_argument(sample_weight) | (
            {} if groups is None else {"groups": groups}
        )
        self.estimator_.fit(X, codes := self._encode_labels(y), **arguments)
        self._lazy_calibrator = LazyCalibrator(self.estimator_, X, codes, arguments)
        return self

    @_WeightedMethod
    @_delegate_if_available("partial_fit")
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`classes` lists every label. The first call needs it, unless its chunk has them all."""
        if not self.__sklearn_is_fitted__():
            self._initialize_estimator(y if classes is None else classes)
        self.estimator_.partial_fit(
            X, self._encode_labels(y), **self._get_weight_argument(sample_weight)
        )
        self._calibrator = self._lazy_calibrator = None
        return self

    @_delegate_if_available("learning_curve")
    def learning_curve(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        points: int = 50,
        groups: ArrayLike | None = None,
    ) -> Any:
        """Fit as `fit` does, and measure the test error rate at `points` evenly spaced updates."""
        self._initialize_estimator(y)
        check_consistent_length(X_test, y_test)
        true_labels = column_or_1d(y_test)

        def compute_error_rate(scores: Array) -> float:
            return float(np.mean(self._decode_scores(scores) != true_labels))

        arguments = {} if groups is None else {"groups": groups}
        codes = self._encode_labels(y)
        curve = self.estimator_.trace_test_loss(
            X, codes, X_test, compute_error_rate, points, **arguments
        )
        self._lazy_calibrator = LazyCalibrator(self.estimator_, X, codes, arguments)
        return curve

    def decision_function(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def predict(self, X: ArrayLike) -> Array:
        scores = self.decision_function(X)
        return self._decode_scores(scores)

    @available_if(_check_probabilities)
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return a column per class of `classes_`. The likeliest class is the predicted one."""
        scores = self.decision_function(X)
        if len(self.classes_) == 1:
            return np.ones((len(scores), 1))
        return self._get_calibrator().compute_probabilities(scores.reshape(len(scores), -1))

    @property
    def calibrator_(self) -> ProbabilityCalibrator:
        self._calibrator = self._get_calibrator()
        return self._calibrator

    def _get_calibrator(self) -> ProbabilityCalibrator:
        """Sets no attribute, which scikit-learn forbids in `predict_proba`."""
        check_is_fitted(self)
        _check_probabilities(self)
        if self._calibrator:
            return self._calibrator
        assert self._lazy_calibrator is not None
        return self._lazy_calibrator.calibrator

    def _decode_scores(self, scores: Array) -> Array:
        if len(self.classes_) > 2:
            return self.classes_[scores.argmax(axis=1)]
        return self.classes_[(scores.reshape(-1) > 0) * (len(self.classes_) - 1)]

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def _initialize_estimator(self, labels: ArrayLike) -> None:
        if labels is None:
            raise InputError("Classifier requires y to be passed, but the target y is None.")
        check_classification_targets(labels)
        self.classes_ = np.unique(column_or_1d(labels))
        self.estimator_ = clone(self.estimator)
        self._calibrator = self._lazy_calibrator = None
        # One pass over rows sorted by class would remember only the last class.
        for key, value in self.estimator_.get_params().items():  # a pipeline's steps too
            if key.rpartition("__")[2] == "shuffle" and is_auto(value):
                self.estimator_.set_params(**{key: True})
        if len(self.classes_) > 2 and not get_tags(self.estimator).target_tags.multi_output:
            self.estimator_ = MultiOutputRegressor(self.estimator_)

    def _encode_labels(self, y: ArrayLike) -> Array:
        labels = column_or_1d(y, warn=True)
        check_memory(
            32 * len(labels) * len(self.classes_),
            f"Fitting {len(self.classes_):,} classes to {len(labels):,} rows",
            "If the target is a quantity, use regression.",
        )
        is_member = labels[:, None] == self.classes_
        for unknown in labels[~is_member.any(axis=1)][:1].tolist():
            raise InputError(
                f"The class {unknown!r} is new. List every class in the first call, as `classes`."
            )
        codes = np.where(is_member, 1.0, -1.0)
        return codes if len(self.classes_) > 2 else codes[:, -1:].reshape(-1)

    def _get_weight_argument(self, sample_weight: ArrayLike | None) -> dict[str, ArrayLike]:
        """Passed only when given, since not every regressor takes them."""
        if sample_weight is None:
            return {}
        if hasattr(self.estimator, "trace_test_loss"):
            raise InputError(
                "An online filter takes no sample weights. Repeat rows instead of sample_weight."
            )
        return {"sample_weight": sample_weight}

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = replace(inner.input_tags)
        tags.non_deterministic = inner.non_deterministic
        tags.classifier_tags.poor_score = getattr(inner.regressor_tags, "poor_score", False)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that failed leaves an inner model that is not fitted."""
        try:
            check_is_fitted(self.estimator_)
        except AttributeError, NotFittedError:
            return False
        return True
