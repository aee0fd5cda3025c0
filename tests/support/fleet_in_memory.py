"""The real fleet code on a virtual clock, between proxies and a director that live in memory."""

import asyncio
import contextlib
import functools
import inspect
import itertools
import random

import looptime

from controlplane.building.config import Config, ConfigVersion
from controlplane.fleet.fleet import Fleet, FleetOptions, PushSlots
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.resources.core import EndpointSlice
from dataplane_client.client import BeaconAddress, Capacity, Identity
from dataplane_client.errors import ProxyUnreachable

TIMEOUT, PUSH_TIMEOUT, ROUND_TRIP = 5, 30, 0.001
_instances = itertools.count()


def on_virtual_clock(test):
    @functools.wraps(test)
    def run(**fixtures):
        with asyncio.Runner(
            loop_factory=lambda: looptime.new_event_loop(start=0, noop_cycles=0, _enabled=True)
        ) as runner:
            runner.run(test(**fixtures))

    run.__signature__ = inspect.signature(test)
    del run.__wrapped__
    return run


def now():
    return asyncio.get_running_loop().time()


class Proxy:
    """Its own client. A config's body, hash and digest are all one word."""

    def __init__(self, host, load_time=0.1, lag=0.1):
        self.host, self.uid = host, f"uid-{next(_instances)}"
        self.load_time, self.lag = load_time, lag
        self.ready, self.terminating = True, False
        self.is_silent = self.beacon_is_silent = self.pushes_hang = self.has_no_beacon = False
        self.errors, self.pushes, self.in_flight, self.most_in_flight = [], [], 0, 0
        self.worker, self.dies_on = 1, set()
        self.restart()

    def restart(self, router="traditional"):
        self.hash = self.serving = None
        self.instance, self.router = str(next(_instances)), router

    def load(self, word, instance=None):
        def serve():
            self.serving = self.hash

        if instance in (None, self.instance):
            self.hash = word
            asyncio.get_running_loop().call_later(self.lag, serve)

    async def identify(self, afresh=False):
        beacon = None if self.has_no_beacon else BeaconAddress(self.host, 8000)
        stated = {"beacon": beacon, "capacity": Capacity(worker_ids=frozenset({str(self.worker)}))}
        return Identity("kong", "3.9.3", (3, 9), self.instance, self.router, serves_late=True, **stated)

    async def read_hash(self):
        await self._travel(self.is_silent, TIMEOUT)
        return self.hash

    async def confirm(self, digest):
        await self._travel(self.is_silent or self.beacon_is_silent, TIMEOUT)
        return self.serving == digest

    async def push(self, body, force=False):
        self.pushes.append((now(), body.decode()))
        await self._travel(self.is_silent or self.pushes_hang, PUSH_TIMEOUT)
        if body.decode() in self.dies_on:
            self.worker += 1
            raise ProxyUnreachable("cut", maybe_delivered=True)
        error = self.errors.pop(0) if self.errors else None
        if error and error != "lose reply":
            raise error
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        asyncio.get_running_loop().call_later(self.load_time, self._finish, body.decode(), self.instance)
        if error:
            raise ProxyUnreachable("cut", maybe_delivered=True)
        await self._travel(self.load_time > PUSH_TIMEOUT, PUSH_TIMEOUT)
        await asyncio.sleep(self.load_time + ROUND_TRIP)

    async def close(self):
        """There is no connection."""

    def _finish(self, word, instance):
        self.in_flight -= 1
        self.load(word, instance)

    async def _travel(self, is_lost, timeout):
        await asyncio.sleep(timeout if is_lost else ROUND_TRIP)
        if is_lost:
            raise ProxyUnreachable("no answer", maybe_delivered=True)


class World:
    """The director and the connector of one fleet."""

    def __init__(self, proxies, slots, options):
        self.proxies, self.revisions, self.rejections = list(proxies), [], []
        self.is_leader, self.pinned, self.on_change = True, None, None
        service = None if "static_urls" in options else Key("Service", "kong", "admin")
        spec = FleetSpec(DEFAULT_FLEET, "kong", service)
        self.fleet = Fleet(spec, FleetOptions(**options), self, self, PushSlots(slots), random.Random(0))
        self.publish()

    def publish(self):
        endpoints = [
            {
                "addresses": [proxy.host],
                "conditions": {"ready": proxy.ready, "terminating": proxy.terminating},
                "targetRef": {"name": proxy.uid, "uid": proxy.uid},
            }
            for proxy in self.proxies
        ]
        fields = {
            "metadata": {"name": "a"},
            "endpoints": endpoints,
            "ports": [{"name": "admin-tls", "port": 8444}],
        }
        slices = [EndpointSlice.model_validate(fields)]
        self.fleet.set_slices(slices, slices)

    def want(self, word):
        self.revisions.append(ConfigVersion(self, len(self.revisions), word, word))
        self.fleet.wake()
        return self.revisions[-1]

    def member(self, proxy):
        return self.fleet.members[proxy.uid]

    def wanted(self, member):
        revision = self.pinned or (self.revisions[-1] if self.revisions else None)
        return revision and Config(revision, revision.hash.encode())

    def recognise(self, member, hash):
        return next((revision for revision in reversed(self.revisions) if revision.hash == hash), None)

    def recent(self, member):
        return self.revisions[::-1]

    def may_push(self):
        return self.is_leader

    def changed(self, member):
        if self.on_change:
            self.on_change(member)

    async def rejected(self, member, config, client, error):
        self.rejections.append((config.version.hash, type(error)))

    def retry(self, member):
        """It withholds nothing."""

    def client(self, spec, url):
        # Whoever has the address last answers there. A sidecar's own proxy is the first.
        return next((proxy for proxy in reversed(self.proxies) if f"/{proxy.host}:" in url), self.proxies[0])

    async def confirm(self, address, digest, workers=1, load_time=None):
        return await next(proxy for proxy in self.proxies if proxy.host == address.host).confirm(digest)


def proxies(count, **settings):
    return [Proxy(f"192.0.2.{number + 1}", **settings) for number in range(count)]


@contextlib.asynccontextmanager
async def running(*members, slots=64, **options):
    """A world that has had five seconds to converge on the config "a"."""
    async with asyncio.TaskGroup() as tasks:
        world = World(members, slots, options)
        task = tasks.create_task(world.fleet.run())
        world.want("a")
        await asyncio.sleep(5)
        yield world
        task.cancel()
