"""`explain` against real proxies, on generated Ingresses, HTTPRoutes and requests."""

import os
import random
from dataclasses import replace

import pytest

from controlplane.app.offline import build
from controlplane.cli.manifests import resource_of
from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.matching import Request
from controlplane.resources.base import Key
from controlplane.translate.core.options import Options
from tests.support.caddy_entities import ask
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.waiting import eventually

SEEDS = range(int(os.environ.get("FLEETGATE_SEEDS", 3)))
OBJECTS, REQUESTS = 40, 200

HOSTS = [None, "a.test", "b.test", "x.a.test", "*.a.test", "*.x.a.test", "*.b.test", "*.l.test", "x.l.test"]
ASKED_HOSTS = [
    "a.test",
    "B.test",
    "x.a.test",
    "y.a.test",
    "y.x.a.test",
    "y.z.b.test",
    "x.l.test",
    "y.l.test",
    "c.test",
]
PATHS = ["/", "/a", "/a/", "/ab", "/a/b", "/A", "/a.b", "/a/b/c", "/a%20b", "/1"]
REGEXES = ["/a.*", r"/a/\w+$", r"/\d+", "/(a|b)/c?"]
ASKED_PATHS = [
    *PATHS,
    "/abc",
    "/axb",
    "/a/bc",
    "/a/b/",
    "/a//b",
    "/b/../a",
    "/%61/b",
    "/a%2Fb",
    "/12",
    "/b/c",
]
LISTENERS = [
    m.listener("http", 80, "HTTP"),
    m.listener("wild", 80, "HTTP", hostname="*.l.test"),
    m.listener("exact", 80, "HTTP", hostname="x.l.test"),
    m.listener("other", 8080, "HTTP"),
    m.listener("https", 443, "HTTPS", secret="tls"),
]
PORTS = {80: 8000, 8080: 8001, 443: 8443}
DIALECTS = [
    pytest.param(Dialect("caddy"), id="caddy"),
    *(
        pytest.param(Dialect("kong", router, (3, 9)), id=router, marks=pytest.mark.kong)
        for router in ("expressions", "traditional_compatible", "traditional")
    ),
]


def sometimes(rng, chance, value):
    return value if rng.random() < chance else None


def present(fields):
    return {name: value for name, value in fields.items() if value}


def ingress(rng, name):
    path_type, path = rng.choice(
        [(kind, rng.choice(PATHS)) for kind in ("Prefix", "Exact", "ImplementationSpecific")]
        + [("ImplementationSpecific", f"/~{rng.choice(REGEXES)}")]
    )
    annotations = {
        "konghq.com/methods": sometimes(rng, 0.2, rng.choice(["POST", "GET,PUT"])),
        "konghq.com/headers.x-a": sometimes(rng, 0.2, rng.choice(["one", "one,two"])),
        "konghq.com/protocols": sometimes(rng, 0.15, rng.choice(["http", "https"])),
        "konghq.com/snis": sometimes(rng, 0.1, "a.test"),
        "konghq.com/regex-priority": sometimes(rng, 0.2, str(rng.randrange(3))),
    }
    made = m.ingress(name, name, rng.choice(HOSTS), path, path_type, annotations=present(annotations))
    if rng.random() < 0.03:
        made["spec"]["defaultBackend"] = made["spec"].pop("rules")[0]["http"]["paths"][0]["backend"]
    return made


def httproute(rng, name):
    def match():
        kind = rng.choice(["PathPrefix", "PathPrefix", "Exact", "RegularExpression"])
        headers = [
            {"name": "X-A", "value": rng.choice(["one", "two"])},
            {"name": "x-b", "type": "RegularExpression", "value": "^b+$"},
        ]
        return present(
            {
                "path": {
                    "type": kind,
                    "value": rng.choice(REGEXES if kind == "RegularExpression" else PATHS),
                },
                "method": sometimes(rng, 0.2, rng.choice(["GET", "POST"])),
                "headers": sometimes(rng, 0.3, rng.sample(headers, rng.randint(1, 2))),
                "queryParams": sometimes(rng, 0.07, [{"name": "q", "value": rng.choice(["1", "a b"])}]),
            }
        )

    parent = present({"name": "gw", "sectionName": sometimes(rng, 0.4, rng.choice(LISTENERS)["name"])})
    rule = {
        "matches": [match() for _ in range(rng.randint(1, 3))],
        "backendRefs": [{"name": name, "port": 80}],
    }
    hostnames = filter(None, rng.sample(HOSTS, rng.randint(1, 2)))
    return m.httproute(name, gateway=parent, hostnames=list(hostnames), rules=[rule])


def manifests(rng, echo):
    """Each object has a Service whose path tells the backend who won."""
    yield from (
        m.ingress_class(),
        m.gateway_class(),
        m.gateway("gw", LISTENERS),
        m.tls_secret("tls", "a.test"),
    )
    yield m.service("proxy", [m.port(f"port-{port}", port, target) for port, target in PORTS.items()])
    for number in range(OBJECTS):
        name = f"n{number}"
        made = rng.choice([ingress, httproute])(rng, name)
        made["metadata"]["creationTimestamp"] = f"2026-01-0{rng.randint(1, 3)}T00:00:00Z"
        yield made
        yield from m.backend(name, echo, annotations={"konghq.com/path": f"/{name}/"})


def request(rng):
    port = rng.choice([80, 80, 8080, 443])
    headers = {
        "x-a": sometimes(rng, 0.5, rng.choice(["one", "two", "One"])),
        "X-B": sometimes(rng, 0.4, "bb"),
    }
    return Request(
        "https" if port == 443 else "http",
        rng.choice(ASKED_HOSTS),
        port,
        rng.choice(ASKED_PATHS),
        rng.choice(["", "", "", "q=1", "q=a+b", "q=a%20b", "q=2", "q=2&q=1", "q=1&r=;"]),
        rng.choice(["GET", "GET", "POST", "PUT"]),
        tuple(present(headers).items()),
    )


async def observed(proxy, asked):
    answer = await ask(
        proxy,
        f"{asked.path}?{asked.query}",
        asked.host,
        method=asked.method,
        headers=asked.headers,
        port=PORTS[asked.port],
        tls=pki.unverified_context() if asked.scheme == "https" else None,
    )
    return answer.json()["path"].split("/")[1] if answer.status == 200 else answer.status


def predicted(verdict, services):
    if verdict.winner is None:
        return 404
    if verdict.demands_https:
        return verdict.winner.handling.https_redirect_status or 426
    return services[verdict.winner.service].path.strip("/") if verdict.winner.service else 500


async def load(proxy, dialect, rng, echo):
    marker = f"ready-{rng.getrandbits(32)}.test"
    headers = {"konghq.com/headers.x-ready": "1", "konghq.com/methods": "GET"}
    made = [*manifests(rng, echo), m.ingress("ready", "ready", marker, annotations=headers)]
    made += m.backend("ready", echo, annotations={"konghq.com/path": "/ready/"})
    fleet = FleetSpec(DEFAULT_FLEET, dialect.proxy, publish_service=Key("Service", "default", "proxy"))
    built = build(map(resource_of, made), Options(default_fleet=fleet), dialect)
    response = await proxy.load(built.body())
    assert response.is_success, response.text

    async def is_served():
        assert await observed(proxy, Request("http", marker, 80, headers=(("x-ready", "1"),))) == "ready"

    await eventually(is_served, asserts=True)
    return list(built.all_series[DEFAULT_FLEET].entities())


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_explain_agrees_with_the_proxy(dialect, start_caddy, start_kong, start_echo):
    echo = await start_echo()
    if dialect.proxy == "caddy":
        proxy = await start_caddy()
    else:
        proxy = await start_kong(flavour=dialect.router, http_ports=[8000, 8001])
        dialect = replace(dialect, version=proxy.release)
    disagreements, contested, doubted = [], 0, 0
    for seed in SEEDS:
        rng = random.Random(seed)
        entities = await load(proxy, dialect, rng, echo)
        services = {entity.name: entity for entity in entities if isinstance(entity, Service)}
        for asked in (request(rng) for _ in range(REQUESTS)):
            verdict = driver_of(dialect).explain(dialect, entities, asked)
            contested += bool(verdict.beaten)
            doubted += bool(verdict.doubt)
            possible = {predicted(verdict, services)}
            for rival, _ in verdict.beaten if verdict.doubt else ():
                possible.add(predicted(driver_of(dialect).explain(dialect, [rival], asked), services))
            if (seen := await observed(proxy, asked)) not in possible:
                rivals = [
                    (route.name, route.match) for route, _ in verdict.beaten if f".{seen}." in route.name
                ]
                winner = verdict.winner and (verdict.winner.name, verdict.winner.match)
                disagreements.append(f"seed {seed}: {asked}\n saw {seen} {rivals}\n not {winner}")
    assert not disagreements, f"{len(disagreements)} disagreements:\n" + "\n".join(disagreements[:6])
    assert contested > len(SEEDS) * REQUESTS / 4
    assert doubted <= (0 if dialect.router in (None, "expressions") else len(SEEDS) * REQUESTS / 10)
