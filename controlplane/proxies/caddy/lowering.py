"""What Caddy can do."""

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.lowering import MISDIRECTION, Capabilities, Timeouts, shortest_timeout
from controlplane.model.routes import Handling
from controlplane.proxies import features
from controlplane.proxies.caddy.render import unsupported

_OWN = {"BackendTLSPolicy", "HTTPRouteBackendRequestHeaderModification", MISDIRECTION}


class CaddyLowering:
    capabilities = Capabilities(
        title="Caddy",
        features=features.COMMON | features.OF_FULL_ROUTERS | _OWN,
        own_fleet_features=features.CLIENT_VALIDATION,
        listener_protocols=("HTTP", "HTTPS"),
        opens_ports=True,
        validates_clients=True,
        shares_routes=True,
        retries=True,
        regex_engine="go",
        matches_text_by_regex=True,
    )

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def timeouts(self, request_ms: int | None, backend_ms: int | None) -> Timeouts:
        """A request that has no timeout must not meet an attempt's default one either."""
        return Timeouts(request_ms or None, shortest_timeout(0 if request_ms == 0 else None, backend_ms))

    def verifying(self, handling: Handling, hostname: str) -> Handling:
        return handling

    def host_header(self, hostname: str) -> str | None:
        return None

    def comparisons(self) -> None:
        return None

    def unsupported(self, entity: Entity) -> str | None:
        return unsupported(self.dialect, entity)
