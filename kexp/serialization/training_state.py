"""The schemas of the state that `partial_fit` needs, in filters and in streamed batch models."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from kexp.core.row_buffer import RowBuffer
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.online.base import Filter
from kexp.estimators.online.training import FilterTrainer
from kexp.features.bounds import ClippingBudget
from kexp.features.cmac import CMACSpace, OverlayLayout
from kexp.filters.base import RecursionRecord
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.step_size import StepSizeSchedule
from kexp.model_selection.space import Candidate
from kexp.serialization.stream_records import StreamRecord, describe_stream, restore_stream
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.primal.gram import NormalEquations
lazy from kexp.serialization.schemas import DeferredState, Schema, map_keys  # it imports this


def add_training_state(schemas: Iterable[Schema]) -> tuple[Schema, ...]:
    """Return `schemas` with the estimators' training state, and the schemas of its parts."""
    trainer_keys = "candidate has_step divergence_hint is_shuffled target_mean clipping_budget"
    return (
        *map(_extend_schema, schemas),
        Schema(
            "filter_trainer",
            FilterTrainer,
            map_keys(f"{trainer_keys} max_target update_count buffer"),
            {"recursion": "recursion_record", "random_state": "generator_state"},
        ),
        Schema("recursion", RecursionRecord, map_keys("name arguments state")),
        Schema("stream", StreamRecord, map_keys("kind arguments state")),
        Schema("scaled_features", ScaledFeatures, map_keys("feature_map scales")),
        Schema("step_schedule", StepSizeSchedule, map_keys("step max_normalized_step epsilon")),
        Schema(
            "overlay_layout",
            OverlayLayout,
            map_keys("quantizer overlay width random_overlay_count seed"),
        ),
        Schema("cmac_space", CMACSpace, map_keys("layout smoothing")),
        Schema("clipping_budget", ClippingBudget, map_keys("low high rate remaining")),
        Schema("training_set", TrainingSet, map_keys("X targets weights coupling groups")),
        Schema("row_buffer", RowBuffer, map_keys("rows tuned_row_count")),
        Schema("candidate", Candidate, map_keys("width ridge smoothing capacity")),
        Schema("normal_equations", NormalEquations, map_keys("gram rhs totals rounding scales")),
        Schema("point_sums", PointSums, map_keys("q unweighted weighted")),
    )


def _extend_schema(schema: Schema) -> Schema:
    stored_class = schema.stored_class
    if issubclass(stored_class, Filter):
        return replace(schema, state={**schema.state, "trainer": "_trainer", "members": "_members"})
    if not issubclass(stored_class, BatchRegressor):
        return schema
    deferred = {
        "stream": DeferredState(describe_stream, "predict"),
        "members": DeferredState(_get_streamed_members, "predict"),
    }
    return replace(
        schema,
        state={**schema.state, "stream": "_stored_stream", "members": "_stored_members"},
        deferred={**schema.deferred, **deferred},
        validate_state=partial(_resume_streams, schema.validate_state),
    )


def _get_streamed_members(estimator: BatchRegressor) -> list[BatchRegressor] | None:
    members = estimator._members or []
    return members if members and all(map(attrgetter("_streaming_fit"), members)) else None


def _resume_streams(validate_state: Any, estimator: BatchRegressor) -> None:
    """A stream is restored last, because it depends on the estimator's parameters."""
    validate_state(estimator)
    attributes = estimator.__dict__
    estimator._members = attributes.pop("_stored_members", None)
    if record := attributes.pop("_stored_stream", None):
        estimator._streaming_fit = restore_stream(record, estimator)
