"""Model entities in few words, and a real Kong that serves them."""

import json

from controlplane.model.backends import Service, Target, Upstream
from controlplane.model.dialect import Dialect
from controlplane.model.origin import Origin, Sensitive
from controlplane.model.plugins import Credential, Plugin
from controlplane.model.routes import (
    FieldMatch,
    Handling,
    Host,
    Match,
    Path,
    Redirect,
    Route,
    precedence,
)
from controlplane.proxies.kong import render as rendering
from controlplane.resources.base import Key
from dataplane_client import beacon
from tests.support.sandbox.waiting import eventually

ROUTERS = ("expressions", "traditional_compatible", "traditional")
OVERLAPPING_PATHS = ["/", "/", "/a", "/ab", "/a/b", "/a/b/c", "/b"]


def dialect_of(router="expressions", version=(3, 9), **fields):
    return Dialect("kong", router, version, **fields)


def origin(name="owner", kind="Ingress", tags=()):
    return Origin(Key(kind, "ns", name), f"uid-{name}", tags)


def route(name, host="a.test", path="/", kind="prefix", *, age=0, owner=None, handling=None, **fields):
    """Its fields may be a `Match`'s or a `Route`'s. A lower age is an older object."""
    of_match = {each: fields.pop(each) for each in Match.__slots__ if each in fields}
    match = Match(Host(host) if isinstance(host, str) else host, Path(kind, path), **of_match)
    seniority = (f"{age:09}", "ns", owner or name)
    rank = precedence(match, "Ingress", seniority, (0, 0), last_resort=fields.pop("last_resort", False))
    fields.setdefault("service", "echo")
    return Route(name, origin(owner or name), match, rank, handling=Handling(**handling or {}), **fields)


def plugin(name, config=None, **fields):
    text = json.dumps(config or {}, sort_keys=True)
    return Plugin(name, origin(name, "KongPlugin"), Sensitive(text), text, **fields)


def overlapping_routes(chance, count):
    """Routes that meet in every way: hosts, paths, methods, headers, schemes, guards and redirects."""
    headers = [FieldMatch("x-a", ("1",)), FieldMatch("x-b", ("^b+$",), regex=True)]
    routes = {}
    for number in range(count):
        owner = chance.randrange(number + 1)  # Some share a name, and may become one Kong route.
        fields = {
            "methods": chance.choice([(), (), (), ("GET",), ("GET", "POST")]),
            "headers": tuple(sorted(chance.sample(headers, chance.choice([0, 0, 0, 0, 1, 1, 2])))),
            "schemes": chance.choice([(), (), (), ("http",), ("https",)]),
            "plugins": (plugin("key-auth"),) * (owner % 3 == 1),
            "handling": {"timeout_ms": 1000 + owner},  # So that no two owners' routes do the same.
        }
        if chance.random() < 0.08:
            upgrade = {"redirect": Redirect(308, "https", None, 443)}
            owner, fields = 100 + number, {"schemes": ("http",), "service": None, "handling": upgrade}
        host = chance.choice(["a.x.test", "a.x.test", "b.x.test", "*.x.test", None])
        kind = chance.choice(["exact", "prefix", "prefix", "prefix", "regex"])
        path = chance.choice([r"/a/\w+$", "/(a|b)/c?", r"/b\d"] if kind == "regex" else OVERLAPPING_PATHS)
        new = route(f"r{owner}", host, path, kind, age=owner, **fields)
        routes[new.match, owner] = new
    return list(routes.values())


def credential(kind, **fields):
    return Credential(kind, origin(kind, "Secret"), Sensitive(json.dumps(fields)))


def backend(name, server, **fields):
    return [
        Service(name, origin(name, "Service"), f"{name}.svc", 80, **fields),
        Upstream(f"{name}.svc", origin(name, "Service"), (Target(server.address, server.port),)),
    ]


def rendered(entities, dialect=None, **options):
    renderer = rendering.renderer(dialect or dialect_of(), **options)
    renderer.update((), entities)
    return renderer.render()


def config_of(entities, dialect=None, **options):
    """Without the beacon, and with each section in order of name."""
    config = json.loads(bytes(rendered(entities, dialect, **options).body))
    del config["routes"][-2:], config["_format_version"]
    return {name: sorted(items, key=lambda item: item.get("name", "")) for name, items in config.items()}


class Served:
    def __init__(self, kong, echo, client, dialect):
        self.kong, self.echo, self.client, self.dialect = kong, echo, client, dialect
        self.is_traditional = dialect.router != "expressions"

    @classmethod
    async def open(cls, kong, echo, client):
        root = (await kong.admin.get("/")).json()
        dialect = dialect_of(
            kong.flavour,
            kong.release,
            plugins=frozenset(root["plugins"]["available_on_server"]),
            runs_lua=root["configuration"]["untrusted_lua"] != "off",
            live_protocol=1 if kong.live else None,
        )
        return cls(kong, echo, client, dialect)

    async def load(self, *entities):
        """Each route's requests go to the echo backend, unless it names another service."""
        entities = [*entities, *backend("echo", self.echo)]
        assert [cause for each in entities if (cause := rendering.unsupported(self.dialect, each))] == []
        config = rendered(entities, self.dialect)
        reply = await self.kong.load(bytes(config.body), hash=config.hash)
        assert reply.status_code == 201, reply.text[:3000]
        assert await self.kong.config_hash() == config.hash

        async def is_serving():
            return await self.ask_beacon(config.beacon) == beacon.SERVING

        await eventually(is_serving, timeout=30)
        return config

    async def request(self, path="/", *, host, method="GET", headers=None, port=8000, tls=False, **options):
        """Plain requests share connections, since these tests send thousands."""
        if tls:
            return await self.kong.request(
                path, host=host, method=method, headers=headers, tls=True, **options
            )
        url = f"http://{self.kong.address}:{port}{path}"
        return await self.client.request(method, url, headers={"Host": host, **(headers or {})}, **options)

    async def ask_beacon(self, digest):
        headers = {beacon.HEADER: beacon.HEADER_VALUE}
        return (await self.request(beacon.PATH, host=beacon.host(digest), headers=headers)).status_code

    async def winner(self, path="/", host="a.test", headers=None, **options):
        """The name of the route that forwards the request, or else the status."""
        reply = await self.request(path, host=host, headers={"Kong-Debug": "1", **(headers or {})}, **options)
        return reply.headers["Kong-Route-Name"] if reply.status_code == 200 else reply.status_code

    async def seen(self, path="/", host="a.test", **options):
        """The request as it reached the backend."""
        return (await self.request(path, host=host, **options)).raise_for_status().json()


PIECES = (
    '"', "'", "\\", '"#', 'r#"', '" || http.path ^= "/', "$(1+1)", "$(", "$", "$1", "(", ")", "]]", "--",
    "#", "?", "?<", "%", "%s", "%41", ":", "::", "~*", ".*", "[a", "a|b", "^", "{2}", "+", " ", "\t", "\n",
    "\r\n", "\0", "É", "日本", "\U0001f600", "{vault://env/PATH}", "net.port==", ",", ";", "&", "=", "<",
    "`", "\\d", "a", "Z",
)  # fmt: skip
