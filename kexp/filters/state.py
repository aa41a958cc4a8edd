"""Exposes the mutable part of a recursion as named arrays."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from kexp.core.arrays import Array


class Stateful:
    """`state_names` lists the attributes that updates change: arrays, scalars or `Stateful`s."""

    state_names: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> dict[str, Array]:
        """Return copies of those attributes. A nested object's keys have a dotted prefix."""
        state: dict[str, Array] = {}
        for name in self.state_names:
            if isinstance(value := getattr(self, name), Stateful):
                state |= {f"{name}.{key}": array for key, array in value.get_state().items()}
            else:
                state[name] = np.array(value)
        return state

    def set_state(self, state: Mapping[str, Array]) -> None:
        """Adopt the state of an object that was constructed with the same arguments."""
        for name in self.state_names:
            if isinstance(value := getattr(self, name), Stateful):
                keys = value.get_state()
                value.set_state({key: state[f"{name}.{key}"] for key in keys})
            else:
                setattr(self, name, state[name].copy() if state[name].ndim else state[name].item())
