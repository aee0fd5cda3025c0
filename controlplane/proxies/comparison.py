"""How the answers of our config differ from those of the config that a proxy holds for another controller."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from controlplane.model.dialect import Dialect
from controlplane.resources.base import Key

if TYPE_CHECKING:
    from dataplane_client.client import ProxyClient

Aspect = Literal[
    "guard", "tls", "match", "backend", "redirect", "path", "host", "timeouts", "counter", "plugin",
    "credential", "certificate", "unknown",
]  # fmt: skip
ServicesAt = Mapping[str, tuple[Key, ...]]  # By the address of an endpoint.


class Example(NamedTuple):
    method: str  # Empty for a stream.
    url: str
    headers: tuple[str, ...] = ()  # Each as `name: value`.
    server_name: str = ""  # Only if it is not the URL's host.

    def __str__(self) -> str:
        notes = [*self.headers, *[f"SNI {self.server_name}"] * bool(self.server_name)]
        return " ".join([self.method, self.url, *(f"[{note}]" for note in notes)]).strip()


class Change(NamedTuple):
    """It holds no Secret's value."""

    aspect: Aspect
    now: str
    then: str
    request: Example | None = None
    source: Key | None = None  # The object that answers now.
    heir: Key | None = None  # The one that would.
    others: tuple[Key, ...] = ()  # Such as the plugins concerned.
    opens: bool = False  # The request would lose a guard or its backend's TLS, or might.

    @property
    def objects(self) -> list[Key]:
        return [each for each in dict.fromkeys((self.source, self.heir, *self.others)) if each]


class Absence(NamedTuple):
    """Something that the proxy serves and our config does not."""

    object: Key
    what: str
    may_be_meant: bool  # If the object is sound, an edit or the order of routes explains it.


class Difference(NamedTuple):
    """In entities, whether or not an answer shows it."""

    change: str  # added, removed, changed or split.
    what: str
    object: str
    detail: str = ""


@dataclass
class Comparison:
    changes: list[Change] = field(default_factory=list)
    absences: set[Absence] = field(default_factory=set)
    differences: list[Difference] = field(default_factory=list)
    requests: int = 0


class UnreadableConfig(Exception):
    """The message names the place and the cause, and quotes no value."""


class HeldConfig(Protocol):
    @property
    def digest(self) -> str:
        """The same for proxies that answer alike."""

    @property
    def is_managed(self) -> bool:
        """Whether another controller made any of it from Kubernetes objects."""

    def compare(
        self, ours: bytes, dialect: Dialect, services_at: ServicesAt, into: Comparison
    ) -> Iterator[None]:
        """Yields often, so that a caller can share the CPU."""


class ConfigReader(Protocol):
    """For a kind of proxy that another controller may have configured."""

    async def holds_ours(self, client: "ProxyClient") -> bool: ...

    async def read(self, client: "ProxyClient", dialect: Dialect, *, with_endpoints: bool) -> HeldConfig:
        """All of it or none: raises `ProxyError` or `UnreadableConfig`."""

    def load(self, saved: bytes) -> HeldConfig:
        """From a saved config. Raises `UnreadableConfig`."""
