"""What a reproduction receives about its experiment's configuration without overrides."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

# Maps a group ("model" or "data") and an option's name to its defaults, by column in results.csv.
type DefaultSettingsGetter = Callable[[str, str], Mapping[str, Any]]


class ExperimentProtocol(Protocol):
    @property
    def rows(self) -> Sequence[Mapping[str, Any]]:
        """The settings of one seed's jobs, by column in results.csv."""

    @property
    def seed_counts(self) -> Mapping[str | None, int]:
        """The number of seeds of each grid."""
