"""The schemas are the file format: they are pinned, complete and invertible."""

import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import kexp
from kexp.estimators.auto.boosting import fit_trees
from kexp.estimators.classifier import Classifier
from kexp.estimators.differencing import Differencer, DifferenceRegressor
from kexp.estimators.least_squares import LeastSquares
from kexp.estimators.preprocessing import Column, Preprocessor
from kexp.estimators.simulation.average import AverageRegressor
from kexp.serialization.codec import Encoder, decode_value
from kexp.serialization.models import FORMAT_VERSION
from kexp.serialization.schemas import SCHEMAS, SCHEMAS_BY_CLASS
from kexp.serialization.stream_records import describe_stream
from kexp.uncertainty.noise import NoiseModel
from tests.estimators.online.cases import generate_rows
from tests.serialization.examples import MODELS, X, Y
from tests.serialization.test_training_state import STREAMED_MODELS

PINNED_PATH = Path(__file__).parent / "format_2_keys.json"
for_each_schema = pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.tag)


def get_attribute_names(schema):
    return [*schema.arguments.values(), *schema.state.values()]


def create_preprocessor():
    columns = [
        Column("day", "date", date_format="%y-%m-%d", first_year=1950, bounds=[0.0, 1.0]),
        Column("region", "category", ["EU", "NA"], na_is_category=True),
    ]
    return Preprocessor.fit(columns, np.array([[0.5, 0], [2, 1]]), True, ["day", "region", "y"])


@pytest.fixture(scope="module")
def instances():
    """Return one instance of each stored type, by tag."""
    differencer = Differencer([[0, 1]], [0, None], np.zeros(2), np.ones(2)).fit_scaling(X)
    pending = [
        *(clone(model).fit(X, Y) for model in MODELS.values()),
        Classifier(LeastSquares()).fit(X, Y[:, 0] > 0),
        DifferenceRegressor(LeastSquares(), differencer).fit(X, Y),
        create_preprocessor(),
        kexp.AutoClassifier(members=["linear"]).fit(X, Y[:, 0] > 0),
        fit_trees(np.tile(X, (5, 1)), np.tile(Y[:, :1], (5, 1)), tree_count=2, seed=0),
        clone(MODELS["lms"]).partial_fit(X, Y[:, 0]),
        *(describe_stream(clone(m).partial_fit(*generate_rows(520))) for m in STREAMED_MODELS),
        AverageRegressor([MODELS["cubic"]]).fit(X, Y[:, 0]),
        NoiseModel([0], [np.arange(2.0)], [np.arange(2.0)], np.arange(2.0)),
    ]
    for value in pending:
        Encoder(value).encode_value(value)  # computes the deferred state
    by_tag = {}
    for value in pending:  # breadth first, so fitted estimators precede wrappers' arguments
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
        elif schema := SCHEMAS_BY_CLASS.get(type(value)):
            by_tag.setdefault(schema.tag, value)
            pending += [getattr(value, name, None) for name in get_attribute_names(schema)]
    return by_tag


def encode_and_decode(value):
    encoder = Encoder(value)
    return decode_value(json.loads(json.dumps(encoder.encode_value(value))), encoder.arrays)


def assert_restored(actual, expected):
    if schema := SCHEMAS_BY_CLASS.get(type(expected)):
        assert type(actual) is type(expected)
        for name in get_attribute_names(schema):
            if (value := getattr(expected, name, None)) is not None or name in schema.arguments:
                assert_restored(getattr(actual, name), value)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_restored(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_restored(*pair)
    else:
        np.testing.assert_equal(actual, expected, strict=isinstance(expected, np.ndarray))


def test_tags_and_keys_are_pinned():
    """A new tag or key is added to the pinned file. Any other change needs a migration."""
    actual = {
        schema.tag: " ".join(
            [*sorted(schema.arguments), *(f"state.{k}" for k in sorted(schema.state))]
        )
        for schema in SCHEMAS
    }
    assert (FORMAT_VERSION, actual) == (2, json.loads(PINNED_PATH.read_text()))
    assert len(actual) == len(SCHEMAS_BY_CLASS) == len(SCHEMAS)


@for_each_schema
def test_a_schema_covers_every_constructor_argument(schema):
    expected = inspect.signature(schema.stored_class).parameters
    assert sorted(schema.arguments.values()) == sorted(expected)


@for_each_schema
def test_a_schema_round_trips(schema, instances):
    assert_restored(encode_and_decode(instances[schema.tag]), instances[schema.tag])


def test_renaming_a_class_or_field_does_not_change_the_record(monkeypatch):
    @dataclasses.dataclass
    class RenamedKernel:
        overlay_width: int

    [schema] = [schema for schema in SCHEMAS if schema.tag == "triangle_kernel"]
    renamed = dataclasses.replace(
        schema, stored_class=RenamedKernel, arguments={"width": "overlay_width"}
    )
    monkeypatch.setitem(SCHEMAS_BY_CLASS, RenamedKernel, renamed)
    expected = {"$type": "triangle_kernel", "arguments": {"width": 3}}
    assert Encoder(None).encode_value(RenamedKernel(3)) == expected


@pytest.mark.parametrize("value", [{"$array": "a"}, {1: (2, [3])}, {"a": {"$type": None}}, ()])
def test_containers_round_trip(value):
    assert encode_and_decode(value) == value


def test_a_preprocessor_round_trips_through_a_dict():
    expected = create_preprocessor()
    actual = Preprocessor.from_dict(json.loads(json.dumps(expected.to_dict())))
    assert dataclasses.asdict(actual) == dataclasses.asdict(expected)


def test_every_public_estimator_has_a_schema():
    estimator_names = {name for name in kexp.__all__ if hasattr(getattr(kexp, name), "fit")}
    assert {"LMS", "Classifier"} <= estimator_names
    assert estimator_names <= {schema.stored_class.__name__ for schema in SCHEMAS}
