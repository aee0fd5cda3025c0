"""A real Kong with the plugin, given what translation makes of manifests."""

import contextlib
from collections import Counter

import pytest

from tests.support.gateway_api import Translated
from tests.support.kong_entities import dialect_of
from tests.support.kong_plugin import LiveKong, new_hash
from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox import manifests as m
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kong import Kong

ROUTERS = [pytest.param(each, marks=pytest.mark.kong) for each in ("expressions", "traditional_compatible")]


class Site:
    def __init__(self, kong, stack):
        self.kong, self._stack = kong, stack

    async def start(self, server):
        return await self._stack.enter_async_context(Echo(server) if isinstance(server, str) else server)

    async def serve(self, *manifests, gateway=None):
        gateway = gateway or m.gateway(listeners=[m.listener(port=self.kong.http_port)])
        result = Translated(gateway, manifests, dialect=dialect_of(self.kong.flavour, live_protocol=1))
        assert [fault for each in result.build.outcomes.values() for fault in each.faults] == []
        reply = await self.kong.admin.post(
            "/fleetgate/config",
            params={"hash": new_hash()},
            content=result.build.body(),
            headers={"Content-Type": "application/json"},
        )
        assert reply.status_code == 201, reply.text
        await LiveKong(self.kong).served()
        return result

    async def request(self, path="/", **options):
        return await self.kong.request(path, host="public.test", **options)

    async def replies(self, count, path="/", **options):
        return [await self.request(path, **options) for _ in range(count)]

    async def answers(self, count, path="/", **options):
        """By the backend's name, or else the status."""
        replies = await self.replies(count, path, **options)
        return Counter(
            each.json()["name"] if each.status_code == 200 else each.status_code for each in replies
        )


@pytest.fixture(scope="package", params=ROUTERS)
async def kong(request):
    skip_unless_live()
    async with Kong(request.param, 1, live=True) as started:
        yield started


@pytest.fixture
async def site(kong):
    async with contextlib.AsyncExitStack() as stack:
        yield Site(kong, stack)
    assert "stack traceback" not in kong.logs.replace("request timeout\nstack traceback", "")
