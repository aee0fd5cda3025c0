"""fleetgate.v1.FleetService, as the replica that answers sees it."""

import asyncio
from collections.abc import AsyncIterator
from typing import ClassVar

from google.protobuf.descriptor import ServiceDescriptor
from grpc import StatusCode

from controlplane.admin import paging, proxies, resources, waiting
from controlplane.admin.calls import Refusal
from controlplane.admin.comparison import comparison
from controlplane.admin.explain import BadRequest, explain, request_of
from controlplane.admin.replica import Replica
from controlplane.admin.unserved import Survey
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.building.series import ConfigSeries
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.drivers import driver_of
from controlplane.release.takeover.verdict import Verdict

RENDER_BATCH = 100


class FleetService:
    descriptor: ClassVar[ServiceDescriptor] = pb.DESCRIPTOR.services_by_name["FleetService"]

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._engine = replica.engine
        # A masked config is rendered from nothing, which at scale takes seconds and much memory.
        self._rendering = asyncio.Lock()

    async def get_fleet(self, request: pb.GetFleetRequest) -> pb.GetFleetResponse:
        return pb.GetFleetResponse(overview=proxies.overview(self._replica))

    async def list_proxies(self, request: pb.ListProxiesRequest) -> pb.ListProxiesResponse:
        wanted = (
            member
            for member in proxies.members(self._replica, request.fleet)
            if request.pod in ("", member.name)
            and (not request.states or proxies.state(member) in request.states)
        )
        page, token = paging.page(request, wanted, lambda member: (member.fleet, member.name, member.id))
        return pb.ListProxiesResponse(
            proxies=[proxies.proxy(self._engine, it) for it in page], next_page_token=token
        )

    async def watch_fleet(self, request: pb.WatchFleetRequest) -> AsyncIterator[pb.WatchFleetResponse]:
        async for change in proxies.changes(self._replica, request.fleet):
            yield change

    async def list_resources(self, request: pb.ListResourcesRequest) -> pb.ListResourcesResponse:
        self._replica.require_whole_view()
        return await resources.list_resources(self._engine, request)

    async def wait_for_resource(
        self, request: pb.WaitForResourceRequest
    ) -> AsyncIterator[pb.WaitForResourceResponse]:
        self._replica.require_whole_view()
        async for report in waiting.progress(self._replica, request):
            yield report

    async def get_config(self, request: pb.GetConfigRequest) -> pb.GetConfigResponse:
        async with self._rendering:
            series = self._series(request.fleet or DEFAULT_FLEET, request.dialect)
            assert series.config is not None
            revision, entities = proxies.revision(series.dialect, series.config), list(series.entities())
            masking = driver_of(series.dialect).renderer(series.dialect, redact=True)
            for start in range(0, len(entities), RENDER_BATCH):
                masking.update((), entities[start : start + RENDER_BATCH])
                await asyncio.sleep(0)
            return pb.GetConfigResponse(
                fleet=series.fleet, revision=revision, config=masking.render().body.decode()
            )

    async def explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        try:
            asked = request_of(request)
        except BadRequest as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from None
        self._replica.require_whole_view()
        builder = self._engine.selector.serving
        all_series = [
            it for fleet in self._replica.fleets(request.fleet) for it in builder.series_of(fleet.spec.name)
        ]
        if not all_series:
            raise Refusal(StatusCode.UNAVAILABLE, f"The fleet {request.fleet} has no config yet.")
        newest, held_back = self._engine.builder, self._engine.selector.held_back
        return explain(
            asked,
            all_series,
            outcome_of=lambda series, key: builder.outcomes(key).get(series.dialect),
            resource_of=lambda series, key: resources.resource(self._engine, key, series.fleet),
            survey=Survey(
                newest.objects,
                lambda key: next(iter(newest.outcomes(key).values()), None),
                newest.options,
                held_back=lambda key: why.message if (why := held_back(key)) else "",
            ),
        )

    async def compare(self, request: pb.CompareRequest) -> pb.CompareResponse:
        if takeover := self._engine.takeover:
            return comparison(takeover.verdict)
        return comparison(Verdict(unknown=["with --allow-lossy-takeover nothing is compared"]))

    async def resync(self, request: pb.ResyncRequest) -> pb.ResyncResponse:
        self._replica.require_whole_view()
        if not self._engine.director.may_push():
            shadow = self._engine.role.is_shadow
            why = "This replica is a shadow" if shadow else "No Fleetgate that can be called leads"
            raise Refusal(StatusCode.FAILED_PRECONDITION, f"{why}, so nothing can be pushed.")
        members = [
            it for fleet in self._replica.fleets(request.fleet) for it in fleet.resync(request.pod or None)
        ]
        if not members:
            raise Refusal(StatusCode.NOT_FOUND, f"There is no proxy {request.pod}".strip() + ".")
        if not (pods := sorted(member.name for member in members if not member.beacon_only)):
            message = f"Only the sidecar in {request.pod} can push to that proxy, and it does not lead."
            raise Refusal(StatusCode.FAILED_PRECONDITION, message)
        return pb.ResyncResponse(pods=pods)

    def _series(self, fleet: str, dialect: str) -> ConfigSeries:
        self._replica.require_whole_view()
        self._replica.fleets(fleet)
        all_series = {
            series.dialect.name: series for series in self._engine.selector.serving.series_of(fleet)
        }
        if not all_series:
            raise Refusal(StatusCode.UNAVAILABLE, f"The fleet {fleet} has no config yet.")
        if dialect and dialect not in all_series:
            raise Refusal(
                StatusCode.NOT_FOUND, f"The fleet has no dialect {dialect!r}, only {', '.join(all_series)}."
            )
        if not dialect and len(all_series) > 1:
            raise Refusal(
                StatusCode.INVALID_ARGUMENT, f"Name one of the fleet's dialects: {', '.join(all_series)}."
            )
        return all_series[dialect or next(iter(all_series))]
