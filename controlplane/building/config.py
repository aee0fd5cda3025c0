"""A built config, and its place in a series."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from controlplane.model.dialect import Dialect
from controlplane.proxies.contents import Contents
from controlplane.proxies.renderer import Payload
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome


class Series(Protocol):
    """A series of versions, which knows from which of them on it has each object's present version."""

    dialect: Dialect

    def first_with(self, key: Key, outcome: Outcome) -> int | None: ...

    def contents_of(self, hash: str) -> Contents | None:
        """Of a recent version, where it may be the base of a delta."""


@dataclass(frozen=True, slots=True)
class ConfigVersion:
    """Two versions have one hash when an edit changed no bytes, or undid an earlier one."""

    series: Series
    number: int
    hash: str
    beacon: str | None

    def contains(self, key: Key, outcome: Outcome) -> bool:
        since = self.series.first_with(key, outcome)
        return since is not None and since <= self.number

    def precedes(self, other: "ConfigVersion") -> bool:
        """Whether `other` contains every present version that this one does."""
        return self.series is other.series and self.number <= other.number


class Config(NamedTuple):
    version: ConfigVersion
    payload: bytes | Payload
    contents: Contents | None = None  # Where configs can be compared.

    @property
    def body(self) -> bytes:
        """This may join the whole config."""
        return bytes(self.payload)

    @property
    def size(self) -> int:
        return len(self.payload)
