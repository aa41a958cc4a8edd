"""The scikit-learn classifier of `model=auto`."""

from typing import Any, ClassVar

from kexp.estimators.auto.regressor import AutoRegressor
from kexp.estimators.classifier import Classifier
from kexp.estimators.docstrings import define_estimator


@define_estimator
class AutoClassifier(Classifier):
    """`AutoRegressor` on class codes, with calibrated probabilities.

    `estimator_.chosen_` lists the members and their weights. The inputs need no scaling.

    References
    ----------
    Wolpert (1992). Stacked generalization.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> model = kexp.AutoClassifier().fit(X, np.where(abs(X[:, 0]) < 1, "inner", "outer"))
    >>> model.predict([[0.0], [2.0]]).tolist()
    ['inner', 'outer']
    """

    effort: str = "default"
    members: Any = "auto"
    validation: str = "auto"
    device: str = "auto"
    random_state: Any = 0
    time_limit: float | None = None

    fitted_attributes: ClassVar[tuple[str, ...]] = ("classes_",)

    @property
    def estimator(self) -> AutoRegressor:
        return AutoRegressor(**self.get_params())
