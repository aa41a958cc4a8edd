"""Converts the state of a streamed batch model to a record, and back."""

from dataclasses import dataclass
from typing import Any

from kexp.core.row_buffer import RowBuffer
from kexp.core.training_set import TrainingSet, concatenate_rows
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.streaming import StreamingFit, open_refitting_stream
from kexp.model_selection.family import create_configured_cost
from kexp.solvers import streams

# Stored kind → the class, and its constructor arguments that the estimator does not determine.
# Each argument, and each key of the state, is an attribute with a leading underscore.
ACCUMULATING_STREAMS: dict[str, tuple[type, tuple[str, ...]]] = {
    "qr": (streams.QRStream, ("feature_map", "ridge", "fit_intercept")),
    "centers": (
        streams.CenterStream,
        ("basis", "normalization", "ridge", "fit_intercept", "coverage_budget"),
    ),
    "gram": (streams.GramStream, ("feature_map", "ridge", "fit_intercept")),
    "fourier": (streams.FourierStream, ("grid", "ridge", "fit_intercept", "input_range")),
    "cmac": (streams.CMACStream, ("space", "ridge", "fit_intercept")),
}
STATE_KEYS = ("sums", "history", "center", "moments", "clipping_budget")


@dataclass(frozen=True)
class StreamRecord:
    kind: str  # "buffer", "refitting", or a key of `ACCUMULATING_STREAMS`
    arguments: dict[str, Any]
    state: dict[str, Any]


def describe_stream(estimator: BatchRegressor) -> StreamRecord | None:
    if estimator._members or (fit := estimator._streaming_fit) is None:
        return None
    rows: Any = fit.rows
    for kind, (stream_class, names) in ACCUMULATING_STREAMS.items():
        if type(rows) is stream_class:
            arguments = {name: getattr(rows, f"_{name}") for name in names}
            state = {key: vars(rows)[f"_{key}"] for key in STATE_KEYS if f"_{key}" in vars(rows)}
            return StreamRecord(kind, arguments, state)
    assert fit.family is not None and fit.candidate is not None
    arguments = {"seed": fit.family.seed, "candidate": fit.candidate}
    if isinstance(rows, RowBuffer):
        return StreamRecord("buffer", arguments | {"has_groups": fit.has_groups}, {"buffer": rows})
    arguments["selection_row_count"] = fit.selection_row_count
    return StreamRecord("refitting", arguments, {"rows": concatenate_rows(rows._chunks)})


def restore_stream(record: StreamRecord, estimator: BatchRegressor) -> StreamingFit:
    params, arguments = estimator.get_params(), record.arguments
    if record.kind in ACCUMULATING_STREAMS:
        stream: Any
        stream_class = ACCUMULATING_STREAMS[record.kind][0]
        if stream_class is streams.CMACStream:  # its state includes its input range
            stream = stream_class(**arguments, solver=params["solver"], input_range=None)
        else:
            stream = stream_class(**arguments, cost=create_configured_cost(params))
        vars(stream).update({f"_{k}": record.state[k] for k in STATE_KEYS if k in record.state})
        return StreamingFit(None, None, stream, 0)

    def create_family(rows: TrainingSet, row_count: int) -> Any:
        """A family is a deterministic function of the rows on which it was selected."""
        return estimator.family_class(params, rows[:row_count], arguments["seed"])

    candidate = arguments["candidate"]
    if record.kind == "buffer":
        buffer, row_count = record.state["buffer"], record.state["buffer"].tuned_row_count
        family = create_family(buffer.rows, row_count)
        return StreamingFit(family, candidate, buffer, row_count, arguments["has_groups"])
    rows, row_count = record.state["rows"], arguments["selection_row_count"]
    refitting_stream = open_refitting_stream(family := create_family(rows, row_count), candidate)
    refitting_stream.add_rows(rows)
    return StreamingFit(family, candidate, refitting_stream, row_count)
