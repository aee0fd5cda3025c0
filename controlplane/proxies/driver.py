"""All that Fleetgate knows about one kind of proxy. The rest of it asks, and names none."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import FleetSpec
from controlplane.proxies.comparison import ConfigReader
from controlplane.proxies.contents import Contents, Diff
from controlplane.proxies.loading import FirstStep, Vitals
from controlplane.proxies.matching import Request, RouteChoice
from controlplane.proxies.renderer import Compiler
from controlplane.resources.base import Key
from dataplane_client.client import Identity, ProxyClient
from dataplane_client.live import LiveClient
from dataplane_client.options import ClientOptions

MAX_CAUSE = 500


class AdminApi(NamedTuple):
    scheme: str
    port_names: tuple[str, ...]  # On the admin Service, unless a flag names others.
    may_be_sidecar: bool = False


class Refusal(NamedTuple):
    """A proxy's refusal of a config, and the configs around it."""

    error: Exception
    refused: bytes
    wanted: bytes | None  # If the config has moved on since.
    accepted: bytes | None  # One that a proxy has taken.


class Fault(NamedTuple):
    """Something that the proxy will not take, in the model's terms."""

    subject: Key | Entity  # A key for a plugin, which is served as part of other objects.
    detail: str
    what: str = "it"  # The subject, in words for its owner.
    of_endpoints: bool = False  # For an upstream: its targets are at fault, not its settings.


class Served(NamedTuple):
    dialect: Dialect
    body: bytes
    entities: Collection[Entity]


# A refusal may be out of date by the time that it is judged. This gives its faults that are still served.
Objections = Callable[[Served], Iterator[Fault]]
# Gives the proxy's reasons to refuse.
SchemaCheck = Callable[[ProxyClient], Awaitable[list[str]]]


class Driver(Compiler, Protocol):
    @property
    def assumed(self) -> Dialect:
        """The dialect of a fleet until one of its proxies has answered."""

    @property
    def admin_api(self) -> AdminApi: ...

    @property
    def config_reader(self) -> ConfigReader | None:
        """Reads another controller's config, to compare ours with. None where no takeover is known."""

    def explain(self, dialect: Dialect, entities: Iterable[Entity], request: Request) -> RouteChoice: ...

    def client(self, fleet: FleetSpec, url: str, options: ClientOptions) -> ProxyClient: ...

    def live_client(self, client: ProxyClient, identity: Identity) -> LiveClient | None:
        """None for a proxy that has no means of taking deltas. Its state says whether it does."""

    def delta(self, dialect: Dialect, base: str, hash: str, diff: Diff) -> bytes | None:
        """For a live dialect. None if the proxy would not take one so large."""

    async def vitals(self, client: ProxyClient, *, afresh: bool) -> Vitals:
        """From what the proxy last said of itself. After a push that got no reply it is asked `afresh`."""

    async def first_steps(
        self, client: ProxyClient, dialect: Dialect, held: Contents | None, wanted: Contents
    ) -> list[FirstStep]:
        """Alternatives, the best first, or none if the change is safe. Without `held` the proxy is asked."""

    async def trace(self, client: ProxyClient, refusal: Refusal) -> Objections | None:
        """None where the proxy's answers point to no entity. Nothing is pushed."""

    def schema_check(self, dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
        """For those of an object's entities that only a live proxy can judge, if there are any."""
