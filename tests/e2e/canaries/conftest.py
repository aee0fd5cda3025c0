"""Fleetgate and one real proxy, on which each test plays a sequence of edits to a host of its own."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from functools import partial

import httpx
import pytest

from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox import manifests as m
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

PROXIES = {
    "plugin-expressions": lambda: Kong("expressions", live=True),
    "plugin-traditional_compatible": lambda: Kong("traditional_compatible", live=True),
    "stock-traditional_compatible": lambda: Kong("traditional_compatible"),
    "caddy": Caddy,
}
_host_numbers = itertools.count(1)


class Stage:
    def __init__(self, name, kube, proxy, gate, stack):
        self.kube, self.proxy, self.gate, self._stack = kube, proxy, gate, stack
        self.has_plugin, self.is_caddy = name.startswith("plugin"), name == "caddy"
        self.host = f"app-{next(_host_numbers)}.example.test"

    async def pod(self, name, kind=Echo):
        return await self._stack.enter_async_context(kind(name))

    async def service(self, name, kind=Echo, **fields):
        """A Service with one pod, which answers with the Service's name."""
        pod = await self.pod(name, kind)
        await self.kube.apply(m.backend(name, pod, **fields))
        return pod

    def route(self, *rules):
        return m.httproute(self.host, hostnames=[self.host], rules=list(rules))

    async def write(self, *rules):
        """Returns once the proxy serves them."""
        await self.kube.apply(self.route(*rules))
        await self.until("Programmed")

    async def refused(self, *rules):
        """Returns the cause."""
        await self.kube.apply(self.route(*rules))
        return (await self.until("Accepted", "False"))["message"]

    async def until(self, condition, status="True"):
        return await self.kube.wait_for("HTTPRoute", self.host, condition, status)

    async def warning(self, text):
        async def find():
            events = await self.kube.list("Event")
            own = (each["message"] for each in events if each["involvedObject"]["name"] == self.host)
            return next((message for message in own if text in message), None)

        return await eventually(find)

    async def request(self, path="/", headers=None, **options):
        send = partial(self.proxy.request, path, **{"host": self.host, "headers": headers} | options)
        # As it reloads, Caddy may close a connection before it takes up the request, which is sent again.
        with contextlib.suppress(*(httpx.RemoteProtocolError, httpx.ReadError) if self.is_caddy else ()):
            return await send()
        return await send()

    async def replies(self, path="/", headers=None, count=5, **options):
        return [await self.request(path, headers, **options) for _ in range(count)]

    async def reached(self, *arguments, **options):
        return set(map(self.answer, await self.replies(*arguments, **options)))

    async def until_reached(self, *names, **options):
        """For a change of endpoints, which no condition tells of."""

        async def is_reached():
            return await self.reached(count=20, **options) == set(names)

        await eventually(is_reached)

    async def split(self, weights, path="/", headers=None):
        """Checks the shares, to within five deviations of a random draw, and returns the replies."""
        wanted = {name: weight / sum(weights.values()) for name, weight in weights.items() if weight}
        replies = await self.replies(path, headers, 100 if len(wanted) > 1 else 5)
        counts = Counter(map(self.answer, replies))
        assert counts.keys() == wanted.keys()
        for name, share in wanted.items():
            assert abs(counts[name] - share * len(replies)) <= 5 * (len(replies) * share * (1 - share)) ** 0.5
        return replies

    @staticmethod
    def answer(reply):
        return reply.json()["name"] if reply.status_code == 200 else reply.status_code

    @contextlib.asynccontextmanager
    async def traffic(self, *requests, status=200):
        """Sends these in turn, each as the arguments of `request`. None may fail."""
        statuses, is_over = Counter(), asyncio.Event()
        pauses = random.Random(0)

        async def send():
            for options in itertools.cycle(requests or [{}]):
                statuses[(await self.request(**options)).status_code] += 1
                if is_over.is_set():
                    return
                # In step with the test's own requests, these would take every other turn of a round robin.
                await asyncio.sleep(pauses.uniform(0, 0.01))

        sender = asyncio.create_task(send())
        try:
            yield
        finally:
            is_over.set()
            await sender
        assert statuses.keys() == {status}, statuses


def _marked(name):
    return pytest.param(name, marks=() if name == "caddy" else pytest.mark.kong)


@pytest.fixture(scope="module", params=map(_marked, PROXIES))
async def installation(request, cluster):
    if request.param.startswith("plugin"):
        skip_unless_live()
    async with cluster.scope() as kube, PROXIES[request.param]() as proxy:
        fleet = Fleet(kube)
        await fleet.publish(proxy)
        await kube.apply(m.gateway_class(), m.gateway(), m.ingress_class())
        async with Fleetgate(kube, *fleet.flags) as gate:
            yield request.param, kube, proxy, gate


@pytest.fixture
async def stage(installation):
    async with contextlib.AsyncExitStack() as stack:
        yield Stage(*installation, stack)
