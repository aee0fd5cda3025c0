"""A DB-less Kong's Admin API and beacon over real sockets, with faults. It routes no traffic."""

import asyncio
import collections
import contextlib
import functools
import hashlib
import itertools
import json
import re
import ssl
import uuid
from typing import NamedTuple
from urllib.parse import parse_qsl

from dataplane_client import beacon
from tests.support.sandbox import network, pki
from tests.support.sandbox.simulated_http import Response, Server
from tests.support.sandbox.simulated_plugin import applied

NO_CONFIG = "0" * 32
BUNDLED_PLUGINS = """
    acl acme ai-prompt-decorator ai-prompt-guard ai-prompt-template ai-proxy ai-request-transformer
    ai-response-transformer aws-lambda azure-functions basic-auth bot-detection correlation-id cors datadog
    file-log grpc-gateway grpc-web hmac-auth http-log ip-restriction jwt key-auth ldap-auth loggly oauth2
    opentelemetry post-function pre-function prometheus proxy-cache rate-limiting redirect
    request-size-limiting request-termination request-transformer response-ratelimiting response-transformer
    session standard-webhooks statsd syslog tcp-log udp-log zipkin
"""
# By path, the section of a config that each lists.
LISTINGS = {
    **{name: name for name in ("routes", "services", "plugins", "upstreams", "consumers", "vaults", "acls")},
    **{name: name for name in ("certificates", "ca_certificates")},
    **{f"{kind}-auths": f"{kind}auth_credentials" for kind in ("key", "basic", "hmac")},
    "jwts": "jwt_secrets",
    "oauth2": "oauth2_credentials",
}
NOT_FOUND = Response(404, {"message": "Not found"})
CRASH = Response(500, {"message": "An unexpected error occurred"})
REFUSALS = {
    413: Response(413, "<html><head><title>413 Request Entity Too Large</title></head></html>"),
    429: Response(429, {"message": "Currently loading previous configuration"}, {"Retry-After": 10}),
    500: CRASH,
    503: Response(503, {"message": "Kong currently exiting"}),
}
DELTA_REFUSALS = {
    reason: Response(status, {"reason": reason, "message": f"refused: {reason}"}, headers)
    for reason, status, headers in (
        ("base", 409, {}),
        ("busy", 503, {"Retry-After": 1}),
        ("invalid", 400, {}),
        ("protocol", 400, {}),
        ("size", 413, {}),
    )
}
NO_CLIENT_CERTIFICATE = Response(
    400, "<html><head><title>400 No required SSL certificate was sent</title></head></html>"
)

_numbers = itertools.count()


class Push(NamedTuple):
    time: float  # The event loop's, once the last byte had come.
    hash: str
    size: int


class Config(NamedTuple):
    body: bytes = b""
    hash: str = NO_CONFIG
    digest: str | None = None


class SimulatedKong:
    dialect = "kong"
    https_port = 8443

    def __init__(
        self,
        flavour="traditional_compatible",
        workers=1,
        *,
        version="3.9.3",
        database="off",
        plugins=None,
        address=None,
        admin_address=None,
        admin_tls=True,
        identity=None,
        client_ca=None,
        http_port=8000,
        load_time=0.0,
        lag=0.0,
        echo=True,
        live=False,
        stands_aside="",
        protocol=1,
    ):
        self.flavour, self.workers, self.version, self.database = flavour, workers, version, database
        self.plugins = set(BUNDLED_PLUGINS.split() if plugins is None else plugins)
        # `live` gives it the plugin, which the other two keep from being used.
        self.live, self.stands_aside, self.protocol = live, stands_aside, protocol
        self.deltas, self._next_deltas, self._news = [], collections.deque(), asyncio.Event()
        self.address, self.http_port = address or network.address(), http_port
        self.admin_port = 8444 if admin_tls else 8001
        admin_address = admin_address or self.address
        self.admin_url = f"http{'s' * admin_tls}://{network.authority(admin_address, self.admin_port)}"
        self.uid, self.name = str(uuid.uuid4()), f"simulated-kong-{next(_numbers)}"
        self.identity, self.client_ca = identity or _shared_identity(), client_ca
        self.load_time, self.lag, self.echo = load_time, lag, echo
        self.max_body_size = None
        self.deaths, self._fatal = 0, set()
        self.pushes, self.loads, self.most_in_flight, self.in_flight = [], 0, 0, 0
        self.requests, self.last_headers = collections.Counter(), {}
        self.on_push = None
        self._rejected, self._crashing, self._next_pushes = {}, set(), collections.deque()
        self._turns = itertools.count()
        self._changed = asyncio.Event()
        self.admin_server = Server(
            admin_address, self.admin_port, self._admin, self._tls if admin_tls else None
        )
        self.proxy_server = Server(self.address, http_port, self._proxy)
        self._servers = [self.admin_server, self.proxy_server] if http_port else [self.admin_server]
        self.wipe()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        self.node_id = str(uuid.uuid4())
        for server in self._servers:
            await server.start()
        return self

    async def stop(self):
        for server in self._servers:
            await server.stop()

    kill = stop

    async def restart(self, keep_config=False, **settings):
        await self.stop()
        vars(self).update(settings)
        if not keep_config:
            self.wipe()
        self.recover()
        await self.start()

    # What it holds

    @property
    def hash(self):
        return self._config.hash

    @property
    def body(self):
        return self._config.body

    def holds(self, text):
        return text.encode() in self.body

    def serves(self, text):
        """Whether every worker routes by a config that has this text."""
        return all(text.encode() in config.body for config in self._routers.values())

    async def wait_for_push(self, number):
        """Return the Push with this number, counted from 1, the moment that it arrives."""
        while len(self.pushes) < number:
            self._changed.clear()
            await self._changed.wait()
        return self.pushes[number - 1]

    # Faults

    def wipe(self):
        self._config = Config()
        self._routers = dict.fromkeys(range(self.workers), self._config)
        self._announce()

    def load(self, config):
        self._store(_parse(json.dumps(config).encode() if isinstance(config, dict) else config))

    def hang(self):
        for server in self._servers:
            server.hang()

    def black_hole(self):
        for server in self._servers:
            server.lose_everything()

    def reject(self, text, message="invalid value", field=None):
        self._rejected[text] = (field, message)

    def crash_on(self, text):
        self._crashing.add(text)

    def die_on(self, text):
        """A worker is killed by each config that has this text, and is replaced."""
        self._fatal.add(text)

    def refuse(self, status, times=1, retry_after=None):
        response = REFUSALS[status]
        if retry_after is not None:
            response = Response(status, response.body, {"Retry-After": retry_after})
        self._next_pushes += [response] * times

    def lose_reply(self, times=1):
        self._next_pushes += ["lose reply"] * times

    def lose_push(self, times=1):
        self._next_pushes += ["lose push"] * times

    def fail_deltas(self, *faults):
        """Each is "lose reply", "lose push", or a key of DELTA_REFUSALS."""
        self._next_deltas += faults

    def recover(self):
        for faults in (self._rejected, self._crashing, self._fatal, self._next_pushes, self._next_deltas):
            faults.clear()
        for server in self._servers:
            server.recover()

    freeze, thaw = hang, recover

    # Answers

    def _tls(self):
        return _server_context(self.identity, self.client_ca)

    async def _proxy(self, request):
        self.requests["beacon"] += 1
        digest = self._routers[next(self._turns) % len(self._routers)].digest
        asked = (request.method, request.path, request.headers.get(beacon.HEADER))
        host = request.headers.get("host", "")
        is_probe = asked == (beacon.METHOD, beacon.PATH, beacon.HEADER_VALUE) and host.endswith(
            beacon.HOST_SUFFIX
        )
        if not (digest and is_probe):
            return Response(404, {"message": "no Route matched with those values"})
        if host == beacon.host(digest) and (digest != self.hash or self._state()["served"]):
            return Response(beacon.SERVING, "", {"Location": f"https://{host}{request.path}"})
        return Response(beacon.NOT_SERVING, {"message": "Please use HTTPS protocol"})

    async def _admin(self, request):
        self.requests[f"{request.method} {request.path}"] += 1
        self.last_headers = request.headers
        if self.client_ca and not request.has_client_certificate:
            return NO_CLIENT_CERTIFICATE
        match request.method, request.path.strip("/").split("/"):
            case "GET", [""]:
                return Response(200, self._root())
            case "GET", ["status"]:
                return Response(200, self._status())
            case "GET", ["config"]:
                return Response(200, {"config": self.body.decode()})
            case "POST", ["config"]:
                return await self._push(lambda: _parse(request.body), "check_hash=1" not in request.query)
            case _, ["fleetgate", endpoint] if self.live:
                return await self._plugin(endpoint, request)
            case "POST", ["schemas", collection, "validate"]:
                return self._validate(collection, json.loads(request.body))
            case "GET", ["routes", name] if self.holds(f'"name":"{name}"'):
                return Response(200, {"name": name})
            case "GET", [collection] if collection in LISTINGS:
                return Response(200, {"data": self._listed(LISTINGS[collection])})
            case "GET", ["upstreams", upstream, "targets", *_]:
                return Response(
                    200, {"data": [each for each in self._listed("targets") if each["upstream"] == upstream]}
                )
        return NOT_FOUND

    def _listed(self, collection):
        return json.loads(self.body or b"{}").get(collection, [])

    def _root(self):
        ports = [(self.http_port, False), (self.https_port, True)]
        ip = f"[{self.address}]" if ":" in self.address else self.address
        return {
            "version": self.version,
            "edition": "community",
            "hostname": self.name,
            "node_id": self.node_id,
            "pids": {"master": 1, "workers": [2 + self.deaths + each for each in range(self.workers)]},
            "plugins": {
                "available_on_server": {name: {"version": self.version} for name in self._all_plugins()}
            },
            "configuration": {
                "database": self.database,
                "role": "traditional",
                "router_flavor": self.flavour,
                "nginx_worker_processes": str(self.workers),
                "proxy_listeners": [{"ip": ip, "port": port, "ssl": tls} for port, tls in ports if port],
                "stream_listeners": {},
            },
        }

    def _status(self):
        dicts = {f"kong_{n}": {"capacity": "5.00 MiB", "allocated_slabs": "0.04 MiB"} for n in range(11)}
        status = {"memory": {"lua_shared_dicts": dicts}, "server": {"total_requests": self.requests.total()}}
        return status | ({"configuration_hash": self.hash} if self.database == "off" else {})

    def _all_plugins(self):
        return self.plugins | {"fleetgate"} if self.live else self.plugins

    async def _plugin(self, endpoint, request):
        query = dict(parse_qsl(request.query))
        if self.stands_aside:
            aside = {"protocol": self.protocol, "live": False, "cause": self.stands_aside}
            return Response(200 if endpoint == "state" else 501, aside)
        match request.method, endpoint:
            case "GET", "state":
                await self._until(
                    lambda state: state["revision"] != query.get("after"), float(query.get("wait", 0))
                )
                return Response(200, self._state())
            case "POST", "config":
                return await self._push(lambda: _named(request.body, query["hash"]), "force" in query)
            case "POST", "delta":
                return await self._delta(request.body)
        return NOT_FOUND

    def _state(self):
        lagging = [
            f"http worker {worker}" for worker, each in self._routers.items() if each is not self._config
        ]
        return {
            "protocol": self.protocol,
            "live": True,
            "hash": None if self.hash == NO_CONFIG else self.hash,
            "served": not lagging,
            "lagging": lagging or {},
            "revision": f"{self.node_id} {self.deaths} {self.hash} {not lagging}",
        }

    def _announce(self):
        self._news.set()
        self._news = asyncio.Event()

    async def _until(self, holds, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds(self._state()):
                    await self._news.wait()

    async def _delta(self, body):
        delta = json.loads(body)
        self.deltas.append(Push(asyncio.get_running_loop().time(), delta["hash"], len(body)))
        fault = self._next_deltas.popleft() if self._next_deltas else None
        if fault in DELTA_REFUSALS or fault == "lose push":
            return DELTA_REFUSALS.get(fault)
        if delta["hash"] != self.hash:
            if self.in_flight or not self._state()["served"]:
                return DELTA_REFUSALS["busy"]
            if delta["base"] != self.hash:
                return DELTA_REFUSALS["base"]
            if any(text.encode() in body for text in self._fatal):
                self._lose_a_worker()
                return None
            if self._judge(json.dumps(delta["upserts"]).encode()) or not (result := applied(self.body, body)):
                return DELTA_REFUSALS["invalid"]
            self._store(_named(result, delta["hash"]))
        await self._until(lambda state: state["served"], 1)
        return None if fault == "lose reply" else Response(200, self._state())

    def _lose_a_worker(self):
        self.deaths += 1
        self._announce()

    async def _push(self, read_config, force):
        arrived = asyncio.get_running_loop().time()  # Reading takes milliseconds, which are not the sender's.
        config = read_config()
        self.pushes.append(Push(arrived, config.hash, len(config.body)))
        self._changed.set()
        if self.on_push:
            self.on_push(self)
        fault = self._next_pushes.popleft() if self._next_pushes else None
        if fault == "lose push":
            return None
        if isinstance(fault, Response):
            return fault
        if self.max_body_size and len(config.body) > self.max_body_size:
            return REFUSALS[413]
        if any(text.encode() in config.body for text in self._fatal):
            self._lose_a_worker()
            return None
        if not force and config.hash == self.hash != NO_CONFIG:
            return Response(304, [])
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.load_time)
        finally:
            self.in_flight -= 1
        if refusal := self._judge(config.body):
            return refusal
        self._store(config)
        self.loads += 1
        if fault == "lose reply":
            return None
        if config.digest == config.hash:
            return Response(201, {})
        # Like Kong's, the reply is four times the config and repeats its secrets.
        return Response(201, [b'{"entities":[', *[config.body, b","] * 4 * self.echo, b"{}]}"])

    def _store(self, config):
        self._config, routers = config, self._routers
        lags = self.lag if isinstance(self.lag, list | tuple) else [self.lag] * self.workers
        for worker, lag in enumerate(lags):
            if lag:
                asyncio.get_running_loop().call_later(lag, self._swap_router, routers, worker, config)
            else:
                routers[worker] = config
        self._announce()

    def _swap_router(self, routers, worker, config):
        routers[worker] = config
        self._announce()

    def _judge(self, body):
        if any(text.encode() in body for text in self._crashing):
            return CRASH
        if not self._rejected and not _has_others_plugins(body) and not self._wrong_router(body):
            return None
        blamed = [
            {
                "entity_type": collection.removesuffix("s"),
                **{f"entity_{key}": entity[key] for key in ("id", "name", "tags") if key in entity},
                "entity": entity,
                "errors": [
                    {"type": "field", "field": field, "message": text}
                    if field
                    else {"type": "entity", "message": text}
                    for field, text in errors
                ],
            }
            for collection, entity in _entities(json.loads(body))
            if (errors := self._errors(collection, entity))
        ]
        reply = {"code": 14, "name": "invalid declarative configuration", "fields": {}}
        message = "declarative config is invalid: {}"
        return Response(400, reply | {"message": message, "flattened_errors": blamed}) if blamed else None

    def _wrong_router(self, body):
        return self.flavour != "expressions" and b'"expression"' in body

    def _errors(self, collection, entity):
        errors = [error for text, error in self._rejected.items() if text in json.dumps(entity)]
        if collection == "plugins" and (name := entity.get("name")) not in self._all_plugins():
            errors.append(
                ("name", f"plugin '{name}' not enabled; add it to the 'plugins' configuration property")
            )
        if collection == "routes" and "expression" in entity and self.flavour != "expressions":
            errors.append(("expression", "unknown field"))
        return errors

    def _validate(self, collection, entity):
        if any(text in json.dumps(entity) for text in self._crashing):
            return CRASH
        if not (errors := self._errors(collection, entity)):
            return Response(200, {"message": "schema validation successful"})
        fields = {field or "@entity": text if field else [text] for field, text in errors}
        return Response(
            400, {"code": 2, "name": "schema violation", "message": "schema violation", "fields": fields}
        )


class SimulatedKongs(list):
    """`async with SimulatedKongs(20) as kongs`. Those that `add` starts later are stopped with the rest."""

    def __init__(self, count=0, **settings):
        super().__init__(SimulatedKong(**settings) for _ in range(count))

    async def __aenter__(self):
        for kong in self:
            await kong.start()
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(kong.stop() for kong in self))

    async def add(self, **settings):
        self.append(await SimulatedKong(**settings).start())
        return self[-1]


@functools.lru_cache(maxsize=8)
def _parse(body):
    """Cached, so that a thousand proxies share one copy."""
    if not re.search(rb"\[\s*\{", body):
        return Config(body)  # Kong counts a config without entities as none.
    suffix = beacon.HOST_SUFFIX.encode()
    starts = (
        body[max(0, found.start() - 64) : found.start()] for found in re.finditer(re.escape(suffix), body)
    )
    # Server names under that suffix are no beacons.
    labels = (re.search(rb"[a-z0-9-]*$", start)[0].decode() for start in starts if b'"snis":' not in start)
    # The beacon comes last, and other routes may name hosts of the same domain.
    return Config(body, hashlib.md5(body).hexdigest(), next(filter(None, reversed(list(labels))), None))


@functools.lru_cache(maxsize=8)
def _named(body, hash):
    return Config(body, hash, hash)


def _has_plugins(body):
    return re.search(rb'"plugins":\s*\[\s*\{', body)


@functools.lru_cache(maxsize=8)
def _has_others_plugins(body):
    return _has_plugins(body) and [each.get("name") for each in _plugins_in(body)] != ["fleetgate"]


def _plugins_in(body):
    return (entity for collection, entity in _entities(json.loads(body)) if collection == "plugins")


def _entities(parent):
    for collection, children in parent.items():
        for child in children if _is_collection(collection, children) else ():
            yield collection, {key: value for key, value in child.items() if not _is_collection(key, value)}
            yield from _entities(child)


def _is_collection(key, value):
    is_nested = isinstance(value, list) and value and isinstance(value[0], dict)
    return is_nested and key not in ("sources", "destinations")


@functools.cache
def _shared_identity():
    return pki.issue(pki.ADMIN_SERVER_NAME)


@functools.cache
def _server_context(identity, client_ca):
    context = identity.server_context()
    if client_ca:
        client_ca.configure_trust(context)
        context.verify_mode = ssl.CERT_OPTIONAL
    return context
