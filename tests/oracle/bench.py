"""One Kong that is given config after config and asked probes. Its nginx plays the backends too."""

import contextlib
import itertools
import json
import sys

import aiohttp
import httpx
import yarl

from controlplane.model.dialect import Dialect, Listen
from tests.oracle.furniture import PLAIN_PORT, TLS_PORT
from tests.oracle.probes import Probe
from tests.oracle.recording import GRPC_REFUSAL, Answer
from tests.support.sandbox import pki
from tests.support.sandbox.kong import UNDER_TEST, Kong
from tests.support.sandbox.process import Running

ROUTERS = ("traditional", "traditional_compatible", "expressions")
LISTINGS = ("services", "routes", "plugins", "upstreams", "consumers", "key-auths", "certificates", "snis")
MARKER = "oracle-marker"
DEBUG = {"Kong-Debug": "1"}
# Every bench in a sandbox listens on these ports, and any of them may answer.
BACKENDS = """server {{
    listen {plain} reuseport;
    listen {tls} ssl reuseport;
    http2 on;
    ssl_certificate {identity.cert_file};
    ssl_certificate_key {identity.key_file};
    access_log off;
    add_header Echo-Address $server_addr;
    add_header Echo-Path $request_uri;
    add_header Echo-Host $http_host;
    return 200;
}}"""


class Rejected(Exception):
    """Kong refused a config. The argument is its reply."""


class Bench(Running):
    def __init__(self, router):
        self.router = router
        # A kept connection to a backend would be reused by a service of another protocol.
        settings = {"KONG_ALLOW_DEBUG_HEADER": "on", "KONG_UPSTREAM_KEEPALIVE_POOL_SIZE": "0"}
        self.kong = Kong(router, admin_tls=False, env=settings, **UNDER_TEST)
        backends = self.kong.folder / "backends.conf"
        backends.write_text(
            BACKENDS.format(plain=PLAIN_PORT, tls=TLS_PORT, identity=pki.issue("backend.test"))
        )
        self.kong.env["KONG_NGINX_HTTP_INCLUDE"] = backends
        self._tls = pki.unverified_context()
        self._clients = {}
        self._open = contextlib.AsyncExitStack()
        self._loads = itertools.count()
        self._owners = {}

    async def start(self):
        await self._open.enter_async_context(self.kong)
        admin = aiohttp.ClientSession(self.kong.admin_url, connector=aiohttp.TCPConnector(force_close=True))
        self.admin = await self._open.enter_async_context(admin)
        root = await self._get("/")
        self.dialect = Dialect(
            "kong",
            self.router,
            tuple(map(int, root["version"].split(".")[:2])),
            frozenset(root["plugins"]["available_on_server"]),
            (Listen(self.kong.http_port, "http"), Listen(self.kong.https_port, "https")),
            runs_lua=root["configuration"]["untrusted_lua"] != "off",
            live_protocol=1 if self.kong.live else None,
        )
        return self

    async def stop(self):
        await self._close_clients()
        await self._open.aclose()

    async def load(self, config):
        """Return once the config is served, as a marker route that no probe matches shows."""
        marker = self._marker(f"{MARKER}-{next(self._loads)}")
        body = json.dumps(config | {"routes": [*(config.get("routes") or ()), marker]})
        async with self.admin.post("/config", data=body, headers={"Content-Type": "text/yaml"}) as reply:
            loaded = await reply.json()
            if reply.status != 201:
                raise Rejected(loaded)
        self._owners = {each["name"]: _owner(each) for each in loaded["routes"].values()}
        tls = self.router == "traditional"
        probe = Probe(MARKER, f"/{MARKER}", "PATCH", tls=tls, sni=MARKER if tls else None)

        async def is_served():
            _, headers = await self._send(probe)
            return headers.get("Kong-Route-Name") == marker["name"] or self._is_stuck()

        # Kong edits its router in place and answers in between, so one answer may come too early.
        for _ in range(3):
            await self.kong.until(is_served)
        if self._is_stuck():
            print(f"Kong can no longer rebuild its {self.router} router; restarting it", file=sys.stderr)
            await self._close_clients()
            self.kong.log_file.write_text("")
            await self.kong.restart()
            await self.load(config)

    async def listed(self):
        listings = {kind: (await self._get(f"/{kind}?size=1000"))["data"] or [] for kind in LISTINGS}
        listings["routes"] = [each for each in listings["routes"] if not each["name"].startswith(MARKER)]
        listings["targets"] = (await self._get("/targets?size=1000")).get("data") or []
        return listings

    async def ask_all(self, probes, manifests):
        backends = {
            address: "{namespace}/{labels[kubernetes.io/service-name]}".format(**each["metadata"])
            for each in manifests
            if each["kind"] == "EndpointSlice"
            for endpoint in each["endpoints"]
            for address in endpoint["addresses"]
        }
        return [await self._ask(probe, backends) for probe in probes]

    async def _ask(self, probe, backends):
        status, headers = await self._send(probe)
        if status == 503 or headers.get("grpc-status") == "14":
            # Kong swaps its router a moment before its balancers.
            await self._get("/status")
            status, headers = await self._send(probe)
        if refusal := int(headers.get("grpc-status", 0)):
            status = GRPC_REFUSAL + refusal
        address, route = headers.get("Echo-Address"), headers.get("Kong-Route-Name")
        seen = (headers.get(name) for name in ("Echo-Path", "Echo-Host", "Location"))
        return Answer(status, backends.get(address, address), *seen, route, self._owners.get(route))

    async def _send(self, probe):
        port = self.kong.https_port if probe.tls else self.kong.http_port
        url = f"{'https' if probe.tls else 'http'}://{self.kong.address}:{port}{probe.path}"
        headers = {"Host": probe.host, **DEBUG, **dict(probe.headers)}
        client = await self._client(probe.sni, probe.grpc)
        if probe.grpc:
            headers |= {"Content-Type": "application/grpc", "TE": "trailers"}
            reply = await client.post(url, headers=headers, extensions={"sni_hostname": probe.sni})
            return reply.status_code, reply.headers
        options = {"headers": headers, "server_hostname": probe.sni, "allow_redirects": False}
        async with client.request(probe.method, yarl.URL(url, encoded=True), **options) as reply:
            await reply.read()
            return reply.status, reply.headers

    async def _client(self, sni, grpc):
        """A connection keeps the name that it was opened with, so each name has a pool of its own."""
        if (sni, grpc) not in self._clients:
            if grpc:
                client = httpx.AsyncClient(
                    http1=False, http2=True, verify=pki.unverified_context(), timeout=60
                )
            else:
                client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._tls))
            self._clients[sni, grpc] = client
        return self._clients[sni, grpc]

    async def _close_clients(self):
        while self._clients:
            (_, grpc), client = self._clients.popitem()
            await (client.aclose() if grpc else client.close())

    def _is_stuck(self):
        """For good, once it has failed to remove a route whose priority overflowed. See `ties`."""
        with self.kong.log_file.open("rb") as log:
            log.seek(max(0, self.kong.log_file.stat().st_size - 4096))
            return b"declarative reconfigure failed" in log.read()

    async def _get(self, path):
        async with self.admin.get(path) as reply:
            return await reply.json()

    def _marker(self, name):
        route = {"name": name, "protocols": ["https"]}
        if self.router == "expressions":
            # Kong caches a match whatever its scheme, so an answer would depend on the probes before it.
            # Naming the port puts it in the cache's key.
            return route | {
                "expression": f'http.host == "{MARKER}" && net.dst.port > 0',
                "priority": 2**46 - 1,
            }
        route |= {"hosts": [MARKER], "methods": ["PATCH"], "paths": [f"~/{MARKER}$"]}
        # `traditional` starts its search at the routes that have a request's own kinds of match, if any do.
        # With a server name among its kinds, the marker makes it skip no route that could have matched.
        return route | {"snis": [MARKER]} if self.router == "traditional" else route


def _owner(route):
    tags = dict(tag.partition(":")[::2] for tag in route.get("tags") or ())
    return "{k8s-kind} {k8s-namespace}/{k8s-name}".format_map(tags) if "k8s-kind" in tags else None
