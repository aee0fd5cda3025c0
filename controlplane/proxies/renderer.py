"""The half of a driver that does no I/O, which is all that building a config takes."""

from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.lowering import Lowering
from controlplane.proxies.contents import Contents
from controlplane.resources.base import Key


class Payload(Protocol):
    """A body that knows its length, and is joined only as far as its bytes are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...

    def __bytes__(self) -> bytes: ...


class Rendered(NamedTuple):
    payload: bytes | Payload
    hash: str  # What a proxy that holds the body reports.
    beacon: str | None  # The digest that the config's beacon answers to, where it has one.
    # The entities, less a beacon that holds their digest. None for Caddy, whose config is one tree.
    contents: Contents | None = None
    # For the owners of routes that this proxy cannot keep in order.
    warnings: Mapping[Key, tuple[str, ...]] = MappingProxyType({})

    @property
    def body(self) -> bytes:
        return bytes(self.payload)


class Renderer(Protocol):
    """Keeps one fleet's entities as bytes, so that a change costs its own entities and a hash.

    The bytes depend on the set of entities alone, never on the order in which they came and went.
    """

    def update(self, removed: Collection[Entity], added: Collection[Entity]) -> None:
        """Take `removed` out, then put `added` in. References resolve once `render` is called."""

    def prepare(self) -> Iterator[None]:
        """Do the long part of `render` ahead of it, yielding often."""

    def render(self) -> Rendered: ...


class Compiler(Protocol):
    def lowering(self, dialect: Dialect) -> Lowering: ...

    def renderer(self, dialect: Dialect, *, redact: bool = False) -> Renderer:
        """With `redact`, what came from Secrets is masked, and the config is for people only."""
