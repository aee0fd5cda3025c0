"""docs/guides/migration.md, followed as written: from real KIC to Fleetgate and back, under traffic."""

import asyncio
import contextlib
import itertools
from collections import Counter
from typing import NamedTuple

import aiohttp
import pytest

from tests.support import objects as o
from tests.support.guide_reader import Reader, section
from tests.support.kong_charts import NAMESPACE
from tests.support.kong_node import Node
from tests.support.kube_client import running
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.keeper import events
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

pytestmark = [pytest.mark.kong, pytest.mark.kic, pytest.mark.upstream_crds, pytest.mark.timeout(600)]

PAGE = (REPOSITORY / "docs/guides/migration.md").read_text()
CLIENTS, PAUSE = 2, 0.02


class Probe(NamedTuple):
    host: str
    path: str = "/"
    header: tuple[str, str] | None = None
    tls: bool = False


KEY = ("apikey", "open-sesame")
# The status, then the backend and the path that it got, or else the location.
ANSWERS = {
    Probe("shop.test"): (200, "a", "/"),
    Probe("shop.test", tls=True): (200, "a", "/"),
    Probe("shop.test", "/admin/users"): (401, None),
    Probe("shop.test", "/admin/users", KEY): (200, "b", "/admin/users"),
    Probe("shop.test", "/v2/cart"): (200, "b", "/cart"),
    Probe("shop.test", "/files/12"): (401, None),
    Probe("deep.down.wild.test"): (200, "b", "/"),  # By the specs, a wildcard stands for one label.
    Probe("secure.test"): (308, "https://secure.test/"),
    Probe("secure.test", tls=True): (200, "a", "/"),
    Probe("api.test"): (200, "a", "/"),
    Probe("api.test", "/", ("x-beta", "yes")): (200, "b", "/"),
    Probe("api.test", "/old"): (301, "https://shop.test/old"),
    Probe("private.test"): (401, None),
    Probe("private.test", "/", KEY): (200, "b", "/"),
    Probe("nobody.test"): (404, None),
}


def estate(a, b):
    moved = {"hostname": "shop.test", "scheme": "https", "statusCode": 301}
    rules = [
        {"backendRefs": [{"name": "a", "port": 80}]},
        {
            "matches": [{"headers": [{"name": "x-beta", "value": "yes"}]}],
            "backendRefs": [{"name": "b", "port": 80}],
        },
        {
            "matches": [{"path": {"value": "/old"}}],
            "filters": [{"type": "RequestRedirect", "requestRedirect": moved}],
        },
    ]
    return [
        *(
            m.backend("a", a),
            m.backend("b", b),
            m.gateway_class(),
            m.gateway(),
            m.tls_secret("tls", "shop.test"),
        ),
        *(
            o.plugin("auth", "key-auth"),
            o.credential("key", "key-auth", key=KEY[1]),
            o.consumer("kim", "key"),
        ),
        o.ingress("shop", host="shop.test", tls="tls"),
        o.ingress("admin", "/admin", to="b", host="shop.test", plugins="auth"),
        o.ingress("v2", "/v2", to="b", host="shop.test", strip_path="true"),
        o.regex_ingress("files", r"/files/\d+$", to="b", host="shop.test", plugins="auth"),
        o.ingress("wild", to="b", host="*.wild.test"),
        o.ingress("secure", host="secure.test", protocols="https", https_redirect_status_code="308"),
        m.httproute("api", hostnames=["api.test"], rules=rules),
        m.httproute("private", "b", hostnames=["private.test"], annotations=o.annotated({"plugins": "auth"})),
    ]


class Traffic:
    """Sends the probes in turn to the ready endpoints of the proxy Service, each on a new connection."""

    def __init__(self, kube, http):
        self.sent, self.wrong = 0, Counter()
        self._kube, self._http = kube, http
        self._ready, self._in_flight = {}, Counter()

    @property
    def addresses(self):
        return sorted(itertools.chain(*self._ready.values()))

    def uses(self, address):
        return address in self.addresses or self._in_flight[address] > 0

    async def follow_endpoints(self):
        async for event in events(self._kube, "EndpointSlice"):
            metadata = event["object"]["metadata"]
            if metadata["namespace"] == NAMESPACE and "-proxy-" in metadata["name"]:
                listed = event["object"]["endpoints"] or () if event["type"] != "DELETED" else ()
                self._ready[metadata["name"]] = [
                    it["addresses"][0] for it in listed if it["conditions"]["ready"]
                ]

    async def send(self):
        for turn in itertools.count():
            for probe, expected in ANSWERS.items():
                addresses = self.addresses
                answer = (
                    await self.ask(addresses[turn % len(addresses)], probe) if addresses else "no endpoint"
                )
                self.sent += 1
                if answer != expected:
                    self.wrong[probe, answer] += 1
                await asyncio.sleep(PAUSE)

    async def all_answer(self, answers):
        async def they_do():
            assert self.addresses
            for address in self.addresses:
                assert {probe: await self.ask(address, probe) for probe in answers} == answers

        await eventually(they_do, asserts=True, interval=0.2)

    async def ask(self, address, probe):
        url = f"https://{address}:8443" if probe.tls else f"http://{address}:8000"
        headers = dict(filter(None, [("Host", probe.host), probe.header]))
        name = {"server_hostname": probe.host} if probe.tls else {}
        self._in_flight[address] += 1
        try:
            async with self._http.get(
                url + probe.path, headers=headers, allow_redirects=False, **name
            ) as reply:
                if reply.status != 200:
                    return reply.status, reply.headers.get("Location")
                seen = await reply.json()
                return 200, seen["name"], seen["path"]
        except aiohttp.ClientError as error:
            return repr(error)
        finally:
            self._in_flight[address] -= 1


@pytest.fixture
async def traffic(kube):
    connector = aiohttp.TCPConnector(force_close=True, ssl=pki.unverified_context())
    async with aiohttp.ClientSession(connector=connector) as http:
        traffic = Traffic(kube, http)
        async with running(traffic.follow_endpoints()):
            yield traffic


@pytest.fixture
async def node(kube, traffic):
    await kube.cluster.start_controllers()
    node = Node(kube, traffic.uses)
    async with running(node.run()):
        yield node


async def serves_an_edit(kube, traffic, host):
    """The route is made under Fleetgate, with a parentRef that names no namespace, and edited under KIC."""
    await kube.apply(m.httproute("late", "a", hostnames=[host]))
    await kube.wait_for("HTTPRoute", "late", "Programmed")
    await traffic.all_answer({Probe(host): (200, "a", "/")})


@pytest.mark.parametrize(("chart", "values"), [("ingress", {"gateway": {"replicaCount": 2}}), ("kong", {})])
async def test_no_request_fails_or_changes_its_answer_there_and_back(
    kube, node, traffic, start_echo, chart, values
):
    await kube.apply(estate(await start_echo("a"), await start_echo("b")))
    steps, sent = f"The `{chart}` chart", {}
    async with Reader(kube, node, chart) as reader, contextlib.AsyncExitStack() as clients:
        await reader.install(values)
        await traffic.all_answer(ANSWERS)
        for _ in range(CLIENTS):
            await clients.enter_async_context(running(traffic.send()))

        await reader.follow(section(PAGE) + section(PAGE, steps, "Switch"))
        await serves_an_edit(kube, traffic, "under-fleetgate.test")
        await traffic.all_answer(ANSWERS)
        sent["there"] = traffic.sent

        await reader.follow(section(PAGE, "Going back") + section(PAGE, steps, "Return"))
        await eventually(lambda: not any(each.running and "fleetgate" in each.image for each in node.started))
        await serves_an_edit(kube, traffic, "under-kic.test")
        await traffic.all_answer(ANSWERS)
        sent["back"] = traffic.sent - sent["there"]

    print(f"{chart}: requests {sent}, of which {traffic.wrong.total()} failed or changed")
    assert traffic.wrong == {}
    assert min(sent.values()) > len(ANSWERS)
    assert [each.name for each in node.started if "panic" in each.logs] == []
    assert kube.audit.requests(code=403) == []
