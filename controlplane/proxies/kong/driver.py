"""Kong's driver."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import cast

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import FleetSpec
from controlplane.model.lowering import Lowering
from controlplane.model.routes import Route
from controlplane.proxies.contents import Contents, Diff
from controlplane.proxies.driver import AdminApi, Objections, Refusal, SchemaCheck
from controlplane.proxies.kong import render, schemas
from controlplane.proxies.kong.answers.reader import KongReader
from controlplane.proxies.kong.first_steps import first_steps, may_need_a_step
from controlplane.proxies.kong.held import read_held
from controlplane.proxies.kong.kic_matching import KicTrial
from controlplane.proxies.kong.lowering import KongLowering
from controlplane.proxies.kong.matching import KongTrial
from controlplane.proxies.kong.suspects import suspects_of
from controlplane.proxies.kong.tracing import faults_of
from controlplane.proxies.kong.vitals import vitals_of
from controlplane.proxies.loading import FirstStep, Vitals
from controlplane.proxies.matching import Request, RouteChoice
from controlplane.proxies.renderer import Renderer
from controlplane.resources.base import Key
from dataplane_client import live
from dataplane_client.client import Identity, ProxyClient
from dataplane_client.errors import ProxyIncompatible
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions


class KongDriver:
    assumed = Dialect("kong", "expressions", (3, 9))
    admin_api = AdminApi("https", ("admin-tls", "kong-admin-tls"), may_be_sidecar=True)
    config_reader = KongReader()

    def lowering(self, dialect: Dialect) -> Lowering:
        return KongLowering(dialect)

    def renderer(self, dialect: Dialect, *, redact: bool = False) -> Renderer:
        return render.renderer(dialect, redact=redact)

    def explain(self, dialect: Dialect, entities: Iterable[Entity], request: Request) -> RouteChoice:
        entities = list(entities)
        # All of a config's routes have KIC's form, or none has.
        follows_kic = any(isinstance(each, Route) and each.kic for each in entities)
        return (KicTrial if follows_kic else KongTrial)(dialect, entities, request).choice()

    def client(self, fleet: FleetSpec, url: str, options: ClientOptions) -> ProxyClient:
        if (service := fleet.admin_service) and not options.server_name:
            # The name that Kong Ingress Controller verifies, so its certificates keep working.
            options = replace(options, server_name=f"pod.{service.name}.{service.namespace}.svc")
        return KongClient(url, options)

    def live_client(self, client: ProxyClient, identity: Identity) -> live.LiveClient | None:
        return cast(KongClient, client) if live.PLUGIN in (identity.plugins or ()) else None

    def delta(self, dialect: Dialect, base: str, hash: str, diff: Diff) -> bytes | None:
        if len(diff.upserts) + len(diff.deletes) > live.MAX_DELTA_ENTITIES:
            return None
        delta = live.encode_delta(base, hash, diff.upserts.items(), diff.deletes)
        return None if 0 < dialect.size_limits.body < len(delta) else delta

    async def vitals(self, client: ProxyClient, *, afresh: bool) -> Vitals:
        return vitals_of((await cast(KongClient, client).identify(afresh=afresh)).capacity)

    async def first_steps(
        self, client: ProxyClient, dialect: Dialect, held: Contents | None, wanted: Contents
    ) -> list[FirstStep]:
        if not may_need_a_step(dialect, wanted):
            return []
        is_foreign = False
        if held is None:
            try:
                held, is_foreign = await read_held(cast(KongClient, client), wanted)
            except ProxyIncompatible:
                held = Contents()  # It does not say what it holds, so no guard can be counted on.
        return first_steps(dialect, held, wanted, is_foreign=is_foreign)

    async def trace(self, client: ProxyClient, refusal: Refusal) -> Objections | None:
        suspects = await suspects_of(client, refusal)
        return partial(faults_of, suspects) if suspects else None

    def schema_check(self, dialect: Dialect, key: Key, entities: Collection[Entity]) -> SchemaCheck | None:
        return schemas.schema_check(dialect, key, entities)
