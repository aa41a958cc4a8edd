"""A stream whose `auto` parameters are selected on a sample of all its rows, not the first ones."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from kexp.core.parallel import MAX_SERIAL_FIT_ROWS, limit_to_one_thread
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.classifier import Classifier
from kexp.estimators.streaming import StreamingFit


class CannotStreamError(Exception):
    """The model has no summary of fixed size, so it would have to store its rows."""


def can_stream(model: Any) -> bool:
    """Return whether the model's class can. Its parameters and inputs may still prevent it."""
    regressor = model.estimator if isinstance(model, Classifier) else model
    return isinstance(regressor, BatchRegressor)


@contextmanager
def open_sampled_stream(model: Any, X: np.ndarray, y: np.ndarray, row_count: int) -> Iterator[None]:
    """Fix the parameters from a sample that has every class.

    Inside the context, `partial_fit` takes the `row_count` rows of the source, in any order.
    """
    if not can_stream(model):
        raise CannotStreamError
    if isinstance(model, Classifier):
        model._initialize_estimator(y)
        model, y = model.estimator_, model._encode_labels(y)
    with ExitStack() as stack:
        _open_stream(model, X, y, row_count, stack)
        yield


def _open_stream(
    model: BatchRegressor, X: np.ndarray, y: np.ndarray, row_count: int, stack: ExitStack
) -> None:
    def open_member(member: BatchRegressor, rows: TrainingSet) -> None:
        _open_stream(member, rows.X, rows.targets, row_count, stack)

    data = model._build_training_set(X, y)
    if model._should_separate_targets(data):
        model._update_members(data, open_member)
        return
    # Tuning can take minutes, so a model that cannot stream is rejected before it.
    family = model.family_class(model.get_params(), data, 0)
    if not family.supports_streaming(data, family.build_search_space(data).default_candidate):
        raise CannotStreamError
    with limit_to_one_thread(len(data) <= MAX_SERIAL_FIT_ROWS):
        selection = model._select_parameters(data)
    family = selection.family
    family.stream_row_count = row_count
    if (candidate := family.adapt_to_stream(selection.candidate)) is not selection.candidate:
        model.chosen_["ridge"] = family.get_ridge(candidate)
    if (stream := family.open_stream(data, candidate)) is None:
        raise CannotStreamError
    stack.enter_context(stream.suspend_drift_check())
    model._streaming_fit = StreamingFit(family, candidate, stream, len(data))
