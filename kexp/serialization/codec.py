"""Converts objects to JSON values and named arrays, and back, according to their schemas.

A JSON object is a plain dict unless it has one of these keys:

    {"$type": tag, "arguments": {...}, "state": {...}}   an object with a schema
    {"$kernel": name, "parameters": {...}}               a registered or scikit-learn kernel
    {"$cost": name, "parameters": {...}}                 a cost object
    {"$array": name}                                     an array of the .npz file
    {"$objects": [...]}                                  an array of dtype object
    {"$tuple": [...]}                                    a tuple
    {"$items": [[key, value], ...]}                      a dict with other than plain string keys

Decoding constructs only the classes in `SCHEMAS`, `KERNELS` and `COSTS`, and scikit-learn's
Gaussian-process kernels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.costs import Cost
from kexp.serialization.schemas import SCHEMAS_BY_CLASS, SCHEMAS_BY_TAG, Schema
from kexp.serialization.user_kernels import (
    describe_cost,
    describe_kernel,
    restore_cost,
    restore_kernel,
)


class UnknownSchemaError(Exception):
    """A record has a tag or a key that this version does not define."""


@dataclass
class Encoder:
    root: object  # the outermost estimator, whose methods determine the deferred state to compute
    arrays: dict[str, Array] = field(default_factory=dict)

    def encode_value(self, value: Any, include_state: bool = True) -> Any:
        """Return JSON values, and add the arrays that they reference to `arrays`."""
        match value:
            case np.floating():  # item() does not convert a longdouble
                return float(value)
            case np.generic():
                return self.encode_value(value.item())
            case None | str() | int() | float():
                return value
            case np.ndarray() if value.dtype.hasobject:
                return {"$objects": self.encode_value(value.tolist())}
            case np.ndarray():
                self.arrays[name := f"array{len(self.arrays)}"] = value
                return {"$array": name}
            case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
                return {key: self.encode_value(item, include_state) for key, item in value.items()}
            case Mapping():
                return {"$items": self.encode_value(list(map(list, value.items())), include_state)}
            case tuple():
                return {"$tuple": self.encode_value(list(value), include_state)}
            case list() | pd.Series() | pd.Index() | pd.api.extensions.ExtensionArray():
                return [self.encode_value(item, include_state) for item in value]
            case np.random.RandomState():  # a fitted model has already drawn its seed
                return None
            case _ if schema := SCHEMAS_BY_CLASS.get(type(value)):
                return self._encode_object(value, schema, include_state)
            case Cost():
                name, parameters = describe_cost(value)
                return {"$cost": name, "parameters": self.encode_value(parameters)}
            case _ if callable(value):
                name, parameters = describe_kernel(value)
                return {"$kernel": name, "parameters": self.encode_value(parameters)}
        raise InputError(
            f"Cannot save an object of type {type(value).__module__}.{type(value).__qualname__}. "
            "Only kexp's own models and registered kernels can be saved."
        )

    def _encode_object(self, value: Any, schema: Schema, include_state: bool) -> dict[str, Any]:
        is_estimator = isinstance(value, BaseEstimator)
        arguments = {key: getattr(value, name) for key, name in schema.arguments.items()}
        # A wrapper fits a clone of its `estimator` argument, so the argument's state is unused.
        record = {
            "$type": schema.tag,
            "arguments": self.encode_value(arguments, include_state and not is_estimator),
        }
        if schema.state and include_state:
            if is_estimator:
                check_is_fitted(value)
            record["state"] = self.encode_value(self._collect_state(value, schema))
        return record

    def _collect_state(self, value: Any, schema: Schema) -> dict[str, Any]:
        state = {key: getattr(value, name, None) for key, name in schema.state.items()}
        for key, deferred in schema.deferred.items():
            if hasattr(self.root, deferred.required_by):
                state[key] = deferred.compute(value)
        return {key: item for key, item in state.items() if item is not None}


def decode_value(value: Any, arrays: Mapping[str, Array]) -> Any:
    """Invert `Encoder.encode_value`."""
    if isinstance(value, list):
        return [decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    record = {key: decode_value(item, arrays) for key, item in value.items()}
    match record:
        case {"$type": tag}:
            return _construct_object(tag, record["arguments"], record.get("state"))
        case {"$kernel": name}:
            return restore_kernel(name, record["parameters"])
        case {"$cost": name}:
            return restore_cost(name, record["parameters"])
        case {"$array": name}:
            return arrays[name]
        case {"$objects": items}:
            return np.array(items, dtype=object)
        case {"$tuple": items}:
            return tuple(items)
        case {"$items": items}:
            return dict(items)
    return record


def _construct_object(tag: str, arguments: dict[str, Any], state: dict[str, Any] | None) -> Any:
    if (schema := SCHEMAS_BY_TAG.get(tag)) is None:
        raise UnknownSchemaError(f"type {tag!r}")
    unknown_keys = (arguments.keys() - schema.arguments) | ((state or {}).keys() - schema.state)
    if unknown_keys:
        raise UnknownSchemaError(f"key {min(unknown_keys)!r} in {tag!r}")
    instance = schema.stored_class(**{schema.arguments[key]: arguments[key] for key in arguments})
    if state is not None:
        for key, item in state.items():
            setattr(instance, schema.state[key], item)
        if schema.validate_state:
            schema.validate_state(instance)
    return instance
