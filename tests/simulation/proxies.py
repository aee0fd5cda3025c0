"""Kongs in memory, on a network that is slow, loses replies and reuses addresses."""

import asyncio
import hashlib
import json
import re
from urllib.parse import urlsplit

from dataplane_client.client import BeaconAddress, Identity
from dataplane_client.errors import (
    BlamedEntity,
    ConfigRejected,
    FieldError,
    ProxyIncompatible,
    ProxyUnreachable,
)

TIMEOUT, PUSH_TIMEOUT = 2.0, 5.0
REFUSED = "refused"  # A route with this word in it is one that no proxy takes.
MARKER = re.compile(rb"marker-\w+-\w+")


def markers_in(body):
    return {found.decode() for found in MARKER.findall(body)}


def _refused_routes(body):
    routes = json.loads(body)["routes"] if REFUSED.encode() in body else ()
    errors = (FieldError("paths", "not allowed"),)
    return [
        BlamedEntity("route", each["id"], errors=errors) for each in routes if REFUSED in json.dumps(each)
    ]


class Proxy:
    """Like Kong, it reports a config's hash a while before it routes by it."""

    def __init__(self, name, address, random):
        self.name, self.address = name, address
        self.router = random.choice(["expressions", "expressions", "traditional"])
        self.terminating = False
        self.successor = None  # The next pod at its address.
        self.loses_replies = False
        self.awake = asyncio.Event()
        self.awake.set()
        self.pushes = self.refusals = 0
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
        return Identity("kong", "3.9.3", (3, 9), instance, self.router, serves_late=True, beacon=beacon)

    def restart(self, body=b""):
        self._starts += 1
        self.disturb()
        self.loaded = self.serving = body

    def drift(self):
        self.disturb()
        self.loaded = self.serving = b'{"routes":[{"id":"1","name":"by-hand","paths":["/"]}]}'

    def disturb(self):
        self.taken_away |= dict.fromkeys(markers_in(self.serving), asyncio.get_running_loop().time())

    async def load(self, body, is_abandoned):
        starts = self._starts
        self.pushes += 1
        async with self._loads:
            await asyncio.sleep(self._random.choice([0.01, 0.1, 0.8]))
            await self.awake.wait()
            if starts != self._starts:
                raise ProxyUnreachable("connection reset", maybe_delivered=True)
            if blamed := _refused_routes(body):
                self.refusals += 1
                raise ConfigRejected("declarative config is invalid", blamed)
            self.loaded = body
        lag = self._random.choice([0, 0.05, 0.6])
        asyncio.get_running_loop().call_later(lag, self._swap_router, body, is_abandoned)

    def _swap_router(self, body, is_abandoned):
        if self.loaded is body:
            if is_abandoned():
                self.disturb()
            self.serving = body


class Network:
    """Stands in for the connector."""

    def __init__(self, random):
        self.at = {}
        self.random = random
        self.loads = set()
        self.on_push = lambda address, body: None

    def client(self, spec, url):
        return Client(self, urlsplit(url).hostname)


class Client:
    def __init__(self, network, address):
        self._network, self._address = network, address
        self._identity = None

    async def identify(self):
        return self._identity

    async def read_hash(self):
        async def read(proxy):
            self._identity = proxy.identity
            return hashlib.md5(proxy.loaded).hexdigest() if proxy.loaded else None

        return await self._call(read)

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

    async def push(self, body):
        self._network.on_push(self._address, body)
        answered = False

        async def send(proxy):
            # The proxy goes on loading after its caller has given up, or died.
            load = asyncio.create_task(proxy.load(body, lambda: not answered))
            self._network.loads.add(load)
            load.add_done_callback(
                lambda _: (self._network.loads.discard(load), load.cancelled() or load.exception())
            )
            await asyncio.shield(load)
            if proxy.loses_replies:
                await asyncio.Future()

        await self._call(send, PUSH_TIMEOUT, maybe_delivered=True)
        answered = True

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
        await asyncio.sleep(self._network.random.choice([0.001, 0.001, 0.02]))
