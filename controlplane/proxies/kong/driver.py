"""Kong's driver."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import FleetSpec
from controlplane.model.lowering import Lowering
from controlplane.model.routes import Route
from controlplane.proxies.driver import AdminApi, Objections, Refusal, SchemaCheck
from controlplane.proxies.kong import render, schemas
from controlplane.proxies.kong.lowering import KongLowering
from controlplane.proxies.kong.matching import KongTrial
from controlplane.proxies.kong.suspects import suspects_of
from controlplane.proxies.kong.tracing import faults_of
from controlplane.proxies.matching import Request, RouteChoice
from controlplane.proxies.renderer import Renderer
from controlplane.resources.base import Key
from dataplane_client.client import ProxyClient
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions


class KongDriver:
    assumed = Dialect("kong", "expressions", (3, 9))
    admin_api = AdminApi("https", ("admin-tls", "kong-admin-tls"), may_be_sidecar=True)

    def lowering(self, dialect: Dialect) -> Lowering:
        return KongLowering(dialect)

    def renderer(self, dialect: Dialect, *, redact: bool = False) -> Renderer:
        return render.renderer(dialect, redact=redact)

    def explain(self, dialect: Dialect, routes: Iterable[Route], request: Request) -> RouteChoice:
        return KongTrial(dialect, routes, request).choice()

    def client(self, fleet: FleetSpec, url: str, options: ClientOptions) -> ProxyClient:
        if (service := fleet.admin_service) and not options.server_name:
            # The name that Kong Ingress Controller verifies, so its certificates keep working.
            options = replace(options, server_name=f"pod.{service.name}.{service.namespace}.svc")
        return KongClient(url, options)

    async def trace(self, client: ProxyClient, refusal: Refusal) -> Objections | None:
        suspects = await suspects_of(client, refusal)
        return partial(faults_of, suspects) if suspects else None

    def schema_check(self, dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
        return schemas.schema_check(dialect, key, entities)
