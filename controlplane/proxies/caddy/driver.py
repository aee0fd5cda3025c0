"""Caddy's driver."""

from collections.abc import Collection, Iterable

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import FleetSpec
from controlplane.model.lowering import Lowering
from controlplane.proxies.caddy import render
from controlplane.proxies.caddy.lowering import CaddyLowering
from controlplane.proxies.caddy.matching import CaddyTrial
from controlplane.proxies.contents import Contents, Diff
from controlplane.proxies.driver import AdminApi, Objections, Refusal, SchemaCheck
from controlplane.proxies.loading import FirstStep, Vitals
from controlplane.proxies.matching import Request, RouteChoice
from controlplane.proxies.renderer import Renderer
from controlplane.resources.base import Key
from dataplane_client.caddy import CaddyClient
from dataplane_client.client import Identity, ProxyClient
from dataplane_client.live import LiveClient
from dataplane_client.options import ClientOptions


class CaddyDriver:
    assumed = Dialect("caddy")
    admin_api = AdminApi("http", ("admin",))
    config_reader = None

    def lowering(self, dialect: Dialect) -> Lowering:
        return CaddyLowering(dialect)

    def renderer(self, dialect: Dialect, *, redact: bool = False) -> Renderer:
        return render.renderer(dialect, redact=redact)

    def explain(self, dialect: Dialect, entities: Iterable[Entity], request: Request) -> RouteChoice:
        return CaddyTrial(entities, request).choice()

    def client(self, fleet: FleetSpec, url: str, options: ClientOptions) -> ProxyClient:
        # The credentials among the options are Kong's, and for Kong alone.
        return CaddyClient(url, ClientOptions(timeout=options.timeout, push_timeout=options.push_timeout))

    def live_client(self, client: ProxyClient, identity: Identity) -> LiveClient | None:
        return None

    def delta(self, dialect: Dialect, base: str, hash: str, diff: Diff) -> bytes | None:
        return None

    async def vitals(self, client: ProxyClient, *, afresh: bool) -> Vitals:
        """Caddy is one process, and states no limit."""
        return Vitals()

    async def first_steps(
        self, client: ProxyClient, dialect: Dialect, held: Contents | None, wanted: Contents
    ) -> list[FirstStep]:
        """Caddy swaps a whole config at once."""
        return []

    async def trace(self, client: ProxyClient, refusal: Refusal) -> Objections | None:
        """Caddy names no entity, and cannot be asked about one."""
        return None

    def schema_check(self, dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
        return None
