"""What rendering one thing may look up about the others."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Host
from controlplane.proxies.kong.render.order import Entry, Group

E = TypeVar("E")
MASK = "REDACTED"


class Item(NamedTuple):
    """One of Kong's entities. Its fields include an id."""

    section: str
    fields: dict[str, Any]


@dataclass
class Context:
    """Notes each lookup, found or not, so that the reader is rendered again when the answer changes."""

    dialect: Dialect
    redact: bool
    entities: Mapping[type, Mapping[str, Entity]]
    groups: Mapping[Group, Sequence[Entry]]
    respelt: Mapping[str, int]  # Routes by host: see `kic.overflow`.
    reads: set[Hashable] = field(default_factory=set)
    # The HTTP routes that were rendered, each as its members with the floor last.
    merged: list[list[Entry]] = field(default_factory=list)

    def find(self, type_: type[E], name: str) -> E | None:
        self.reads.add(cast(Hashable, (type_, name)))
        return cast("E | None", self.entities[type_].get(name))

    def global_plugins(self) -> list[Plugin]:
        self.reads.add(Plugin)
        return cast(list[Plugin], list(self.entities[Plugin].values()))

    def has_respelt(self, host: str) -> bool:
        self.reads.add((Host, host))
        return host in self.respelt

    def group(self, group: Group) -> Sequence[Entry]:
        self.reads.add(group)
        return self.groups.get(group, ())
