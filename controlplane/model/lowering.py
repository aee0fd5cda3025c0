"""What a driver hands to translation: what its proxy can do, and the nearest it has to what it cannot."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.regexes.size import Engine
from controlplane.model.routes import Handling, Route

NO_TIMEOUT_MS = 2**31 - 2  # 24 days, which every proxy takes.
MISDIRECTION = "GatewayHTTPSListenerDetectMisdirectedRequests"


class Inexpressible(Exception):
    """The proxy has nothing near enough to what was asked. The message is for the object's owner."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    title: str  # The proxy's name in messages.
    features: frozenset[str]  # In the names of the Gateway API's conformance suite.
    own_fleet_features: frozenset[str] = frozenset()  # More of them, on a Gateway's own fleet.
    listener_protocols: tuple[str, ...]
    opens_ports: bool = False  # Whether our config says where it listens. If not, its own settings do.
    validates_clients: bool = False
    runs_plugins: bool = False
    # Whether KIC drives such proxies too. Then its routes and its defaults can be kept.
    follows_kic: bool = False
    # Whether a route can match a port and a query, and leave a host out.
    has_full_router: bool = True
    shares_routes: bool = False  # Whether a route can take only a share of its requests. See `Route.share`.
    chooses_backends: bool = False  # Whether a route can have several services. See `Route.choices`.
    retries: bool = False  # Whether it takes a rule's `retry`. By status, it is one of the features.
    has_sticky_sessions: bool = False
    remedy: str = ""  # What would give it the features that it lacks.
    regex_engine: Engine
    matches_text_by_regex: bool = False  # Whether it is given a regex for a literal path or header too.
    # Set where a path regex that takes more steps than this fails the requests of other hosts too.
    shared_regex_steps: int | None = None

    def with_remedy(self, cause: str) -> str:
        return f"{cause}; {self.remedy}" if self.remedy else cause

    @property
    def follows_kic_on_expressions(self) -> bool:
        """KIC names and groups routes in one way for a full router, and in another for the rest."""
        return self.follows_kic and self.has_full_router


class Timeouts(NamedTuple):
    """With None, the proxy's default holds."""

    request_ms: int | None = None  # For the whole request.
    attempt_ms: int | None = None  # For each of connecting to a backend, writing to it and reading from it.
    retries: int | None = None


class Comparisons(Protocol):
    """Counts pairs of routes. The sum does not depend on the order in which routes come and go."""

    def count_in(self, route: Route) -> float:
        """Returns how many it adds."""

    def count_out(self, route: Route) -> float:
        """Returns how many it takes away."""


class Lowering(Protocol):
    """For one dialect. Its answers depend on their arguments alone, since translation remembers them."""

    @property
    def dialect(self) -> Dialect: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def timeouts(self, request_ms: int | None, backend_ms: int | None) -> Timeouts:
        """For a rule's two timeouts, of which 0 means that there is none."""

    def verifying(self, handling: Handling, hostname: str) -> Handling:
        """For a route whose backends are verified as `hostname`. Raises `Inexpressible`."""

    def host_header(self, hostname: str) -> str | None:
        """What an upstream must send as Host, if anything, for its backends to be verified as `hostname`."""

    def comparisons(self) -> Comparisons | None:
        """A new count, if the proxy's routes must be compared to keep them in order."""

    def unsupported(self, entity: Entity) -> str | None:
        """Why the proxy cannot serve the entity."""


def shortest_timeout(*limits_ms: int | None) -> int | None:
    return min(
        (min(each or NO_TIMEOUT_MS, NO_TIMEOUT_MS) for each in limits_ms if each is not None), default=None
    )
