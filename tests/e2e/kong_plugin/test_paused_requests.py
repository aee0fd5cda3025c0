"""A change that lands while a request waits between its route and its plugins.

Kong waits there on a worker's first request, and for certificates. These Kongs wait for the change.
"""

import asyncio
import contextlib

import pytest

from tests.support.kong_entities import ROUTERS
from tests.support.kong_plugin import backend, named, plugin, route
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox.echo import StreamEcho
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

PAUSED = "a request is paused"
PAUSES = """
local set_service_ssl = module.set_service_ssl
function module.set_service_ssl(ctx)
  local function plugins()
    return require("kong.runloop.handler").get_plugins_iterator().ws[kong.default_workspace]
  end
  local before = plugins()
  kong.log.notice("a request is paused")
  while plugins() == before do
    ngx.sleep(0.005)
  end
  return set_service_ssl(ctx)
end
"""
CLOSED = {"deny": ["0.0.0.0/0"]}
GUARDED = [route("shop"), plugin("ip-restriction", CLOSED, route="shop")]
RENAMED = [route("renamed", hosts=["shop.test"]), plugin("ip-restriction", CLOSED, route="renamed")]


@pytest.fixture(scope="module", params=[pytest.param(router, marks=pytest.mark.kong) for router in ROUTERS])
async def kong(request):
    skip_unless_live()
    kong = Kong(request.param, live=True, stream={"tcp": [9000]})
    kong.alter_module("kong.runloop.upstream_ssl", PAUSES)
    async with kong:
        yield kong


async def paused(live, request):
    before = live.kong.logs.count(PAUSED)
    task = asyncio.create_task(request)
    await eventually(lambda: live.kong.logs.count(PAUSED) > before)
    return task


@pytest.mark.parametrize("left", [RENAMED, []], ids=["renamed", "no plugin left"])
@pytest.mark.parametrize("by", ["delta", "whole load"])
async def test_a_request_keeps_the_guard_of_a_route_that_goes(live, echo, left, by):
    await live.change(*GUARDED)
    request = await paused(live, live.kong.request(host="shop.test"))
    if by == "delta":
        await live.change(*left, deletes=GUARDED)
    else:
        await live.load(*backend("echo", echo), *left)
    assert (await request).status_code == 403


async def test_so_does_a_request_that_kong_redirects_to_its_grpc_proxy(live, echo):
    guarded = [route("rpc", service="rpc"), plugin("ip-restriction", CLOSED, route="rpc")]
    await live.change(*backend("rpc", echo, protocol="grpc"), *guarded)
    request = await paused(live, live.kong.request(host="rpc.test"))
    await live.change(deletes=guarded)
    assert (await request).status_code == 403


async def test_so_does_a_stream(live):
    async def received():
        reader, writer = await asyncio.open_connection(live.kong.address, 9000)
        writer.write(b"hi")
        with contextlib.closing(writer), contextlib.suppress(ConnectionResetError):
            return await reader.read(100)

    stream = named("routes", "db", protocols=["tcp"], destinations=[{"port": 9000}], service="db")
    section, guard = plugin("ip-restriction", CLOSED, route="db")
    guarded = [stream, (section, guard | {"protocols": ["tcp"]})]
    async with StreamEcho("db") as server:
        await live.change(*backend("db", server, protocol="tcp"), *guarded)
        request = await paused(live, received())
        await live.change(deletes=guarded)
        assert await request != b"db:hi"

        await live.change(stream)
        request = await paused(live, received())
        await live.change(guarded[1])
        assert await request == b"db:hi"
