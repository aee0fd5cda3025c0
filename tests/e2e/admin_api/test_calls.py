"""The wrapping that every service gets, around a service that misbehaves."""

import asyncio
from contextlib import asynccontextmanager, suppress

import grpc

from controlplane.admin.access import admit_anyone
from controlplane.admin.calls import Door, Method
from controlplane.admin.fleet_service import FleetService
from controlplane.admin.slots import LIMITS, Slots
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from tests.support.admin_rig import refusal
from tests.support.sandbox.waiting import eventually


class Unruly(FleetService):
    def __init__(self):
        self.leader, self.produced, self.closed = "a", 0, False

    async def get_fleet(self, request):
        raise ValueError("a secret value")

    async def resync(self, request):
        return pb.ResyncResponse()

    async def list_proxies(self, request):
        self.leader = "b"
        await asyncio.Event().wait()

    async def watch_fleet(self, request):
        try:
            while True:
                self.produced += 1
                yield pb.WatchFleetResponse(overview=pb.Overview(leader="x" * 100_000))
        finally:
            self.closed = True


@asynccontextmanager
async def served(service):
    server = grpc.aio.server(
        handlers=Door(admit_anyone, Method.answer, lambda: service.leader).handlers([service]),
        interceptors=[Slots([service])],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.http2.bdp_probe", 0)]) as channel:
            yield FleetServiceStub(channel)
    finally:
        await server.stop(None)


async def test_an_exceptions_text_is_not_sent():
    async with served(Unruly()) as api:
        code, details = await refusal(api.GetFleet(pb.GetFleetRequest()))
    assert code == "INTERNAL" and "secret" not in details


async def test_a_call_ends_when_the_leader_changes():
    async with served(Unruly()) as api:
        assert (await refusal(api.ListProxies(pb.ListProxiesRequest(), timeout=60)))[0] == "UNAVAILABLE"


async def test_nothing_piles_up_behind_a_reader_that_stalls():
    service = Unruly()
    async with served(service) as api:
        watch = api.WatchFleet(pb.WatchFleetRequest())
        await watch.read()
        for _ in range(100):  # Each gives the server ample turns to produce more.
            await api.Resync(pb.ResyncRequest())
        assert service.produced < 10
        watch.cancel()
        await eventually(lambda: service.closed)


class Slow(Unruly):
    def __init__(self):
        self.leader, self.waiting = "a", 0

    async def list_proxies(self, request):
        self.waiting += 1
        await asyncio.Event().wait()

    async def watch_fleet(self, request):
        yield pb.WatchFleetResponse()
        await asyncio.Event().wait()


async def test_watchers_and_readers_leave_room_for_a_change_and_give_their_slots_back():
    service = Slow()
    async with served(service) as api:
        watches = [api.WatchFleet(pb.WatchFleetRequest()) for _ in range(LIMITS["streams"])]
        reads = [api.ListProxies(pb.ListProxiesRequest()) for _ in range(LIMITS["reads"])]
        await asyncio.gather(*(each.read() for each in watches))
        await eventually(lambda: service.waiting == len(reads))

        assert await refusal(api.WatchFleet(pb.WatchFleetRequest())) == (
            "RESOURCE_EXHAUSTED",
            "There are 256 streams under way, which is the limit. Call again.",
        )
        assert (await refusal(api.GetFleet(pb.GetFleetRequest())))[0] == "RESOURCE_EXHAUSTED"
        for _ in range(2 * LIMITS["changes"]):
            await api.Resync(pb.ResyncRequest())

        async def is_let_in():
            with suppress(grpc.aio.AioRpcError):
                return await api.WatchFleet(pb.WatchFleetRequest()).read() is not None

        watches[0].cancel()
        await eventually(is_let_in)
