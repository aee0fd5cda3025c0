"""Stands between a client and the API server, and misbehaves on request."""

import asyncio
import contextlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.support.sandbox import network, pki
from tests.support.sandbox.process import Running

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>[^/]+))?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_FORWARDED_HEADERS = ("Authorization", "Accept", "Content-Type", "User-Agent")


@dataclass
class Request:
    verb: str
    path: str
    query: dict
    token: str = field(repr=False)
    namespace: str | None = None
    resource: str | None = None
    name: str | None = None
    subresource: str | None = None


@dataclass
class Rule:
    """Applies to requests whose fields equal `wanted`, until lifted or used `times` times."""

    wanted: dict
    times: int | None = None
    status: int | None = None
    seconds: float | None = 0
    hits: int = 0
    lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def lift(self):
        self.lifted.set()

    def takes(self, request):
        if self.lifted.is_set() or self.hits == self.times:
            return False
        if any(value not in (None, getattr(request, name)) for name, value in self.wanted.items()):
            return False
        self.hits += 1
        return True


@dataclass(eq=False)
class _Watch:
    resource: str
    transport: asyncio.Transport
    lines: asyncio.Queue = field(default_factory=asyncio.Queue)
    muted: bool = False

    def send(self, line):
        """Queue a line for the client; None ends the response."""
        if not self.muted:
            self.lines.put_nowait(line)


class ApiProxy(Running):
    def __init__(self, cluster):
        self.address = network.address()
        self.url = f"https://{self.address}:6443"
        self.kubeconfig = cluster.kubeconfig_for(token=cluster.controller_token, server=self.url)
        self.requests = []
        self._cluster = cluster
        self._rules = []
        self._garbled, self._asked = (), Counter()
        self._watches = set()
        self._runner = None

    async def start(self):
        self._upstream = aiohttp.ClientSession(
            self._cluster.url,
            connector=aiohttp.TCPConnector(ssl=pki.client_context(), limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=4 * 2**20,
        )
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        context = pki.issue(self.address).server_context()
        await web.TCPSite(self._runner, self.address, 6443, ssl_context=context).start()
        return self

    async def stop(self):
        runner, self._runner = self._runner, None
        if runner:
            for connection in runner.server.connections:
                if connection.transport:
                    connection.transport.abort()
            await runner.cleanup()
            await self._upstream.close()

    outage = stop
    restore = start

    def hold(self, *, times=None, **wanted):
        return self._add(Rule(wanted, times, seconds=None))

    def delay(self, seconds, *, times=None, **wanted):
        return self._add(Rule(wanted, times, seconds=seconds))

    def fail(self, status, *, times=None, **wanted):
        return self._add(Rule(wanted, times, status=status))

    def garble(self, *answers):
        """Give these pairs of a status and JSON, in turn, to the next requests of each verb and path."""
        self._garbled, self._asked = answers, Counter()

    def open_watches(self, resource=None):
        return [w for w in self._watches if resource in (None, w.resource) and not w.muted]

    def expire_watches(self, resource=None):
        event = {"type": "ERROR", "object": _status(410, "Expired")}
        for watch in self.open_watches(resource):
            watch.send(json.dumps(event).encode() + b"\n")
            watch.send(None)

    def silence(self, resource=None):
        for watch in self.open_watches(resource):
            watch.muted = True

    def drop_watches(self, resource=None):
        for watch in self.open_watches(resource):
            watch.transport.abort()

    def _add(self, rule):
        self._rules.append(rule)
        return rule

    async def _handle(self, incoming):
        request = _describe(incoming)
        self.requests.append(request)
        body = await incoming.content.read()
        turn = self._asked[request.verb, request.path]
        if turn < len(self._garbled) and request.path != "/version":
            self._asked[request.verb, request.path] += 1
            status, answer = self._garbled[turn]
            return web.json_response(text=json.dumps(answer) + "\n", status=status)
        for rule in self._rules:
            if not rule.takes(request):
                continue
            if rule.status:
                return web.json_response(_status(rule.status, "Injected"), status=rule.status)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(rule.lifted.wait(), rule.seconds)
        headers = {n: incoming.headers[n] for n in _FORWARDED_HEADERS if n in incoming.headers}
        try:
            async with self._upstream.request(
                incoming.method, incoming.rel_url, headers=headers, data=body or None
            ) as reply:
                if request.verb == "watch" and reply.ok:
                    return await self._relay_watch(request, incoming, reply)
                content_type = {"Content-Type": reply.headers.get("Content-Type", "text/plain")}
                return web.Response(status=reply.status, body=await reply.read(), headers=content_type)
        except aiohttp.ClientError:
            return web.json_response(_status(502, "BadGateway"), status=502)

    async def _relay_watch(self, request, incoming, reply):
        watch = _Watch(request.resource, incoming.transport)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(incoming)
        self._watches.add(watch)
        reading = asyncio.create_task(_read_events(reply, watch))
        try:
            while line := await watch.lines.get():
                await response.write(line)
        finally:
            reading.cancel()
            self._watches.discard(watch)
        return response


async def _read_events(reply, watch):
    with contextlib.suppress(aiohttp.ClientError):
        async for line in reply.content:
            watch.send(line)
    watch.send(None)


def _describe(incoming):
    target = found.groupdict() if (found := _PATH.fullmatch(incoming.path)) else {}
    if incoming.query.get("watch", "").lower() in ("true", "1"):
        verb = "watch"
    else:
        verb = _VERBS.get(incoming.method, "list" if target and not target["name"] else "get")
    token = incoming.headers.get("Authorization", "").removeprefix("Bearer ")
    return Request(verb, incoming.path, dict(incoming.query), token, **target)


def _status(code, reason):
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": f"{reason} by the sandbox",
    }
