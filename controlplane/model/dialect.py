"""What about a proxy decides the bytes it gets. Proxies of one dialect share a config."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

ProxyKind = str  # The name of a driver.
Router = Literal["expressions", "traditional_compatible", "traditional"]


class Listen(NamedTuple):
    """A port that a proxy says it listens on."""

    port: int
    protocol: Literal["http", "https", "tcp", "tls", "udp"]


class SizeLimits(NamedTuple):
    """In bytes of config, or 0 where a proxy states none."""

    body: int = 0
    store: int = 0  # An estimate, which is good for a warning only.


@dataclass(frozen=True, slots=True)
class Dialect:
    proxy: ProxyKind
    router: Router | None = None
    version: tuple[int, int] | None = None
    # None where it is not known: offline, on Caddy, and until a proxy has answered.
    plugins: frozenset[str] | None = None
    listens: tuple[Listen, ...] | None = None
    runs_lua: bool = True  # False on a Kong with `untrusted_lua = off`.
    # What is withheld from a proxy with little room is not withheld from one with more.
    size_limits: SizeLimits = SizeLimits()  # noqa: RUF009
    # The protocol by which it takes deltas and says what its workers serve. None where it does not.
    live_protocol: int | None = None
    knows_queries: bool = True  # False on Kong 3.4.0, whose expressions have no query parameters.

    @property
    def is_live(self) -> bool:
        return self.live_protocol is not None

    def has_plugin(self, name: str) -> bool:
        return self.plugins is None or name in self.plugins

    def is_before(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version < (major, minor)

    @property
    def name(self) -> str:
        version = "{}.{}".format(*self.version) if self.version else None
        return "-".join(part for part in (self.proxy, version, self.router) if part)
