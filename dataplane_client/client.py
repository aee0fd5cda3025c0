"""What the client of every kind of proxy offers. Its methods raise only `ProxyError`s."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from dataplane_client.errors import FieldError

Router = Literal["expressions", "traditional_compatible", "traditional"]


class Payload(Protocol):
    """Stands for a config's bytes. Kong's client takes it a slice at a time, so it need never be whole."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...

    def __bytes__(self) -> bytes: ...


class Listener(NamedTuple):
    port: int
    protocol: Literal["http", "https", "tcp", "tls", "udp"]


class BeaconAddress(NamedTuple):
    host: str
    port: int
    proxy_protocol: bool = False


class Capacity(NamedTuple):
    """What a proxy has to load a config with. A size is in bytes, and 0 where it states no limit."""

    body: int = 0
    store: int = 0
    worker_ids: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Identity:
    """What a proxy says of itself. None stands for what its kind does not tell."""

    proxy: Literal["kong", "caddy"]
    version: str = ""
    release: tuple[int, int] | None = None
    instance: str = ""  # Differs after each restart.
    router: Router | None = None
    plugins: frozenset[str] | None = None
    listeners: tuple[Listener, ...] | None = None
    runs_lua: bool = True  # Whether configs may carry code and templates.
    workers: int = 1
    # Whether it reports a hash before it serves the config, so that serving takes `confirm` to prove.
    serves_late: bool = False
    beacon: BeaconAddress | None = None
    caveat: str = ""  # What its operator should know before it is pushed to.
    knows_queries: bool = True  # False if none of its routers can match query parameters.
    capacity: Capacity = field(default=Capacity(), compare=False)  # A worker can be replaced with no restart.


class ProxyClient(Protocol):
    async def identify(self) -> Identity:
        """Cheap enough to call after each `read_hash`, and then as current as that hash."""

    async def read_hash(self) -> str | None:
        """The hash of the config that the proxy holds, or None if it holds none."""

    async def push(self, body: bytes | Payload, *, force: bool = False) -> None:
        """Replace the whole config. A proxy that already holds it reloads only if forced."""

    async def confirm(self, digest: str) -> bool:
        """Whether requests are now routed by the config whose beacon has this digest."""

    async def validate(self, collection: str, entity: Mapping[str, Any]) -> tuple[FieldError, ...]:
        """What is wrong with one entity of, say, "plugins". Changes nothing."""

    async def dump(self) -> bytes:
        """The config that the proxy holds, secrets included."""

    async def close(self) -> None: ...
