"""The base class of kernels and costs, whose hyperparameters are dataclass fields."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

# Field metadata for a value that is computed from the data, and so is not a hyperparameter.
DERIVED = {"derived": True}


@cache
def _get_parameter_fields(component_class: type) -> dict[str, dataclasses.Field[Any]]:
    if not dataclasses.is_dataclass(component_class):
        return {}
    fields = dataclasses.fields(component_class)
    return {field.name: field for field in fields if field.init and "derived" not in field.metadata}


class Component:
    """A subclass with hyperparameters is a frozen dataclass. One without needs no decorator."""

    @classmethod
    def get_parameter_fields(cls) -> dict[str, dataclasses.Field[Any]]:
        component_class: type = cls
        return _get_parameter_fields(component_class)

    @classmethod
    def uses_parameter(cls, name: str) -> bool:
        return name in cls.get_parameter_fields()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Construct from the entries of `settings` that this class uses, and ignore the others."""
        parameters = {}
        for name, field in cls.get_parameter_fields().items():
            if name in settings:
                # Hydra parses 1e1 as a float, and 1 as an int.
                convert: Any = field.type if field.type in (int, float) else lambda value: value
                parameters[name] = convert(settings[name])
        return cls(**parameters)

    def get_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.get_parameter_fields()}
