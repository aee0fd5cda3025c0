"""Short ways to write entities and to have a real Caddy serve them."""

import asyncio
import json
from typing import NamedTuple

from controlplane.model.backends import Service, Target, Upstream
from controlplane.model.origin import Origin, Sensitive
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Handling, HeaderChanges, Host, Match, Path, Route, precedence
from controlplane.proxies.caddy.render import renderer
from controlplane.proxies.drivers import ASSUMED
from controlplane.resources.base import Key

DIALECT = ASSUMED["caddy"]
ORIGIN = Origin(Key("HTTPRoute", "app", "route"), "uid")
PLUGIN = Plugin("key-auth", ORIGIN, Sensitive("{}"), "{}")


def route(host=None, path="/", service="a", *, name=None, match=None, last_resort=False, **fields):
    """`fields` go to the route or to its handling. One with a `name` says so in a response header."""
    host = Host(host) if isinstance(host, str) else host
    match = Match(host, Path("prefix", path) if isinstance(path, str) else path, **(match or {}))
    own = {
        field: fields.pop(field) for field in ("plugins", "grpc", "failing_share", "share") if field in fields
    }
    if name:
        fields["response_headers"] = HeaderChanges(set=(("route", name),))
    rank = precedence(match, "HTTPRoute", ("", "app", name or ""), (0, 0), last_resort=last_resort)
    return Route(name or "route", ORIGIN, match, rank, service, Handling(**fields), **own)


def backend(name, *servers, weights=None, balancing=None, host_header=None, **fields):
    weights = weights or [None] * len(servers)
    targets = (Target(at.address, at.port, weight) for at, weight in zip(servers, weights, strict=True))
    policy = json.dumps(balancing) if balancing else None
    return [
        Service(name, ORIGIN, name, 80, **fields),
        Upstream(name, ORIGIN, tuple(sorted(targets)), host_header, policy),
    ]


def render(entities, **options):
    fresh = renderer(DIALECT, **options)
    fresh.update([], entities)
    return fresh.render()


async def serve(caddy, *entities):
    flat = [entity for item in entities for entity in (item if isinstance(item, list) else [item])]
    rendered = render(flat)
    response = await caddy.load(rendered.body)
    assert response.status_code == 200, response.text
    # For a moment the old config still accepts connections.
    await caddy.until(lambda: _has_one_listener_for_each_port(caddy))
    return rendered


def _has_one_listener_for_each_port(caddy):
    with open(f"/proc/{caddy.pid}/net/tcp6") as v6, open(f"/proc/{caddy.pid}/net/tcp") as v4:  # noqa: PTH123
        sockets = [line.split() for line in (*v6, *v4)]
    listening = [columns[1] for columns in sockets if columns[3] == "0A"]
    return len(listening) == len(set(listening))


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


async def ask(proxy, target, host, *, method="GET", headers=(), port=None, tls=None):
    """Send the request as it is written: HTTP clients normalise paths and refuse odd headers."""
    port = port or (proxy.https_port if tls else proxy.http_port)
    options = {"ssl": tls, "server_hostname": host.partition(":")[0]} if tls else {}
    reader, writer = await asyncio.open_connection(proxy.address, port, **options)
    lines = [f"{method} {target} HTTP/1.0", f"Host: {host}", *(f"{name}: {value}" for name, value in headers)]
    writer.write("\r\n".join([*lines, "", ""]).encode())
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    status, *fields = head.decode().split("\r\n")
    pairs = (field.partition(":") for field in fields)
    return Answer(
        int(status.split()[1]), {name.lower(): value.strip(" \t") for name, _, value in pairs}, body
    )
