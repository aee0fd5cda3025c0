"""Kongs in memory, on a network that is slow, loses replies and reuses addresses."""

import asyncio
import contextlib
import hashlib
import json
import math
import re
from urllib.parse import urlsplit

from dataplane_client.client import BeaconAddress, Capacity, Identity
from dataplane_client.errors import (
    BlamedEntity,
    ConfigRejected,
    ConfigTooLarge,
    DeltaRefused,
    FieldError,
    ProxyBusy,
    ProxyIncompatible,
    ProxyUnreachable,
)
from dataplane_client.live import PLUGIN, LiveState
from tests.support.sandbox.simulated_kong import BUNDLED_PLUGINS
from tests.support.sandbox.simulated_plugin import applied, entities_by_id

TIMEOUT, PUSH_TIMEOUT = 2.0, 5.0
REFUSED = "refused"  # A route or plugin with this word in it is one that no proxy takes.
LIVE, ASIDE, ABSENT = "live", "standing aside", "absent"  # What a proxy's plugin can be.
MIXED = (LIVE, LIVE, LIVE, LIVE, ASIDE, ABSENT)
WITH_PLUGIN = frozenset([*BUNDLED_PLUGINS.split(), PLUGIN])
MARKER = re.compile(rb"marker-\w+-\w+")


def markers_in(body):
    return {found.decode() for found in MARKER.findall(body)}


def _refused_entities(body):
    config = json.loads(body) if REFUSED.encode() in body else {}
    return [
        BlamedEntity(type_, each["id"], errors=(FieldError(field, "not allowed"),))
        for type_, field in (("route", "paths"), ("plugin", "config"))
        for each in config.get(f"{type_}s", ())
        if REFUSED in json.dumps(each)
    ]


class Proxy:
    """Like Kong, it reports a config's hash a while before it routes by it."""

    def __init__(self, name, address, random, plugin=ABSENT):
        self.name, self.address, self.plugin = name, address, plugin
        self.router = random.choice(["expressions", "expressions", "traditional"])
        self.terminating = False
        self.successor = None  # The next pod at its address.
        self.loses_replies = False
        self.awake = asyncio.Event()
        self.awake.set()
        self.pushes = self.refusals = self.deltas = 0
        self.delta_faults = []
        self.body_limit, self.states_limit = math.inf, True
        self.dies_on, self.worker, self._starting_workers = None, 1, 0
        self.lag = None  # Until it serves a config, in place of chance.
        self.named = None  # A body, and the hash that it was given.
        self.news = asyncio.Event()
        self.loaded = self.serving = b""
        # When it last lost each marker to something that a leader cannot know of before it polls.
        self.taken_away = {}
        self._random = random
        self._starts = 0
        self._loads = asyncio.Lock()

    @property
    def identity(self):
        beacon = BeaconAddress(self.address, 8000)
        instance = f"{self.name}/{self._starts}"
        plugins = None if self.plugin == ABSENT else WITH_PLUGIN
        limit = self.body_limit if self.states_limit and self.body_limit < math.inf else 0
        stated = {"beacon": beacon, "capacity": Capacity(limit, worker_ids=frozenset({str(self.worker)}))}
        return Identity("kong", "3.9.3", (3, 9), instance, self.router, plugins, serves_late=True, **stated)

    @property
    def hash(self):
        if self.named and self.named[0] is self.loaded:
            return self.named[1]
        return hashlib.md5(self.loaded).hexdigest() if self.loaded else None

    @property
    def state(self):
        if self.plugin != LIVE:
            return LiveState(live=False, cause=f"its plugin is {self.plugin}")
        served = self.serving is self.loaded and not self._starting_workers
        revision = f"{self.name} {self._starts} {self.worker} {self.hash} {served}"
        return LiveState(True, "", self.hash, served, () if served else ("http worker 0",), revision)

    async def until(self, holds, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds(self.state):
                    await self.news.wait()
        await self.awake.wait()
        return self.state

    def restart(self, body=b""):
        self._starts += 1
        self.disturb()
        self.loaded = self.serving = body
        self._announce()

    def drift(self):
        self.disturb()
        self.loaded = self.serving = b'{"routes":[{"id":"1","name":"by-hand","paths":["/"]}]}'
        self._announce()

    def replace_worker(self):
        """The new one takes no request until it has built from the store."""

        def has_started():
            self._starting_workers -= 1
            self._announce()

        self.worker += 1
        self._starting_workers += 1
        self._announce()
        asyncio.get_running_loop().call_later(self._random.choice([0.05, 0.5, 3]), has_started)

    def disturb(self):
        self.taken_away |= dict.fromkeys(markers_in(self.serving), asyncio.get_running_loop().time())

    async def load(self, body, hash, is_abandoned):
        starts = self._starts
        self.pushes += 1
        async with self._loads:
            await asyncio.sleep(self._random.choice([0.01, 0.1, 0.8]))
            await self.awake.wait()
            if starts != self._starts:
                raise ProxyUnreachable("connection reset", maybe_delivered=True)
            if len(body) > self.body_limit:
                raise ConfigTooLarge("it is past the limit")
            self._survive(body)
            if blamed := _refused_entities(body):
                self.refusals += 1
                raise ConfigRejected("declarative config is invalid", blamed)
        self._store(body, hash, self._random.choice([0, 0.05, 0.6]), is_abandoned)

    async def change(self, delta, is_abandoned):
        self.deltas += 1
        if self.delta_faults:
            raise self.delta_faults.pop(0)
        if self.plugin != LIVE:
            raise DeltaRefused("protocol", "no plugin answered")
        change = json.loads(delta)
        if change["hash"] != self.hash:
            if self._loads.locked() or not self.state.served:
                raise ProxyBusy("busy", 1)
            if change["base"] != self.hash:
                raise DeltaRefused("base", "it holds another config")
            self._survive(delta)
            if _refused_entities(body := applied(self.loaded, delta)):
                raise DeltaRefused("invalid", "a route is invalid")
            self._store(body, change["hash"], self._random.choice([0, 0.005, 0.005, 0.05, 1.2]), is_abandoned)
        starts, state = self._starts, await self.until(lambda state: state.served, 1)
        if starts != self._starts:
            raise ProxyUnreachable("connection reset", maybe_delivered=True)
        return state

    def _survive(self, body):
        if self.dies_on and self.dies_on in body:
            self.worker += 1
            self._announce()
            raise ProxyUnreachable("connection reset", maybe_delivered=True)

    def _announce(self):
        self.news.set()
        self.news = asyncio.Event()

    def _store(self, body, hash, lag, is_abandoned):
        self.loaded, self.named = body, (body, hash) if hash else None
        self._announce()
        asyncio.get_running_loop().call_later(self.lag or lag, self._swap_router, body, is_abandoned)

    def _swap_router(self, body, is_abandoned):
        if self.loaded is body:
            if is_abandoned():
                self.disturb()
            self.serving = body
            self._announce()


class Network:
    """Stands in for the connector."""

    def __init__(self, random):
        self.at = {}
        self.random = random
        self.delays = [0.001, 0.001, 0.02]
        self.loads = set()
        self.reads = 0  # Of live states.
        self.bodies = {}  # By hash, every config that has been sent under a name.
        self.on_push = lambda address, body: None

    def client(self, spec, url):
        return Client(self, urlsplit(url).hostname)


class Client:
    def __init__(self, network, address):
        self._network, self._address = network, address
        self._identity = None

    async def identify(self, afresh=False):
        if afresh:
            await self.read_hash()
        return self._identity

    async def read_hash(self):
        async def read(proxy):
            self._identity = proxy.identity
            return proxy.hash

        return await self._call(read)

    async def read_state(self, *, after="", wait=0):
        self._network.reads += 1

        async def read(proxy):
            state = await proxy.until(lambda state: not state.live or state.revision != after, wait)
            if self._network.at.get(self._address) is not proxy:
                raise ProxyUnreachable("connection reset")
            self._identity = proxy.identity
            return state

        return await self._call(read, wait + TIMEOUT)

    async def confirm(self, digest):
        async def ask(proxy):
            return digest.encode() in proxy.serving

        return await self._call(ask)

    async def get(self, path):
        section, _, name = urlsplit(path).path.strip("/").partition("/")

        async def read(proxy):
            entities = json.loads(proxy.loaded or b"{}").get(section, [])
            if name and not (entities := [each for each in entities if each.get("name") == name]):
                raise ProxyIncompatible("not found")
            return entities[0] if name else {"data": entities}

        return await self._call(read)

    async def push(self, payload):
        body = bytes(payload)
        self._network.on_push(self._address, body)
        await self._write(lambda proxy, is_abandoned: proxy.load(body, None, is_abandoned))

    async def push_named(self, payload, hash, force=False):
        body = bytes(payload)

        async def load(proxy, is_abandoned):
            if proxy.plugin != LIVE:
                raise ProxyIncompatible("not found")
            await proxy.load(body, hash, is_abandoned)

        self._network.on_push(self._address, body)
        self._network.bodies[hash] = body
        await self._write(load)

    async def push_delta(self, delta):
        change, bodies = json.loads(delta), self._network.bodies
        body = applied(bodies[change["base"]], delta)
        assert body, "a reference would dangle"
        assert entities_by_id(bodies.setdefault(change["hash"], body)) == entities_by_id(body)
        self._network.on_push(self._address, body)
        return await self._write(lambda proxy, is_abandoned: proxy.change(delta, is_abandoned))

    async def _write(self, take):
        answered = False

        async def send(proxy):
            # The proxy goes on loading after its caller has given up, or died.
            load = asyncio.create_task(take(proxy, lambda: not answered))
            self._network.loads.add(load)
            load.add_done_callback(
                lambda _: (self._network.loads.discard(load), load.cancelled() or load.exception())
            )
            result = await asyncio.shield(load)
            if proxy.loses_replies:
                await asyncio.Future()
            return result

        result = await self._call(send, PUSH_TIMEOUT, maybe_delivered=True)
        answered = True
        return result

    async def close(self):
        pass

    async def _call(self, handle, timeout=TIMEOUT, maybe_delivered=False):
        try:
            async with asyncio.timeout(timeout):
                await self._travel()
                if (proxy := self._network.at.get(self._address)) is None:
                    raise ProxyUnreachable("connection refused")
                await proxy.awake.wait()
                result = await handle(proxy)
                await self._travel()
                return result
        except TimeoutError:
            raise ProxyUnreachable("no answer in time", maybe_delivered=maybe_delivered) from None

    async def _travel(self):
        await asyncio.sleep(self._network.random.choice(self._network.delays))
