from urllib.parse import quote

import pytest

from controlplane.model.origin import Sensitive
from controlplane.model.routes import FieldMatch, Host, Path
from controlplane.model.tls import Certificate, Listener, Sni
from tests.support.caddy_entities import ORIGIN, ask, backend, route, serve
from tests.support.sandbox import pki

ROUTES = [
    route("paths.test", "/a", name="prefix"),
    route("paths.test", "/a/b", name="longer"),
    route("paths.test", Path("exact", "/a/b/c"), name="exact"),
    route("paths.test", Path("regex", r"/a/\d+$"), name="regex"),
    route("paths.test", Path("starts_with", "/a/b/st"), name="starts"),
    route("paths.test", "/a/f(1)", name="brackets"),
    route("paths.test", "/a/é b", name="encoded"),
    route(Host("*.one.test", one_label=True), name="one"),
    route("*.many.test", name="many", match={"except_hosts": (Host("*.x.many.test"), Host("y.many.test"))}),
    route("*.deep.many.test", name="deep"),
    route("exact.many.test", "/only", name="host"),
    route(None, "/any", name="any"),
    route("resort.test", name="resort", last_resort=True),
    route("f.test", name="plain"),
    route("f.test", name="method", match={"methods": ("PUT", "PATCH")}),
    route("f.test", name="header", match={"headers": (FieldMatch("x-a", ("*", "One")),)}),
    route(
        "f.test",
        name="both",
        match={"headers": (FieldMatch("x-a", ("1",)), FieldMatch("x-b", ("^b+",), True))},
    ),
    route("f.test", name="query", match={"query": (FieldMatch("q", ("a b",)), FieldMatch("r", ("*",)))}),
    route("f.test", name="present", match={"query": (FieldMatch("s", (".*",), True),)}),
    route("s.test", "/secure", name="secure", match={"schemes": ("https",)}),
    route("s.test", "/plain", name="http", match={"schemes": ("http",)}),
    route("s.test", "/port", name="port", match={"ports": ((8080, 8001),)}),
    route(None, "/sni", name="sni", match={"snis": ("s.test",)}),
]
# Enough to split every level of the table.
CROWD = [
    *(route(f"h{number}.test", name=f"h{number}") for number in range(600)),
    *(route(f"*.w{number}.test", name=f"w{number}") for number in range(60)),
    *(route("paths.test", f"/{number:03}", name=f"p{number}") for number in range(600)),
]


@pytest.fixture(scope="module", params=[[], CROWD], ids=["few", "many"])
async def crowd(request, caddy, a):
    issued = pki.issue("s.test")
    certificate = Certificate("c", ORIGIN, issued.cert_pem, Sensitive(issued.key_pem))
    listeners = [Listener(8000, "http"), Listener(8001, "http"), Listener(8443, "https")]
    await serve(caddy, ROUTES, request.param, backend("a", a), listeners, certificate, Sni("*", "c"))
    return request.param


async def winner(caddy, target, host, **options):
    answer = await ask(caddy, target, host, **options)
    assert answer.status == (200 if "route" in answer.headers else 404)
    return answer.headers.get("route")


async def test_paths(caddy, crowd):
    expected = {
        "/a": "prefix",
        "/a/": "prefix",
        "/a/bc": "prefix",
        "/ab": None,
        "/A": None,
        "/a/b?c": "longer",
        "/a/b/c": "exact",
        "/a/b/c/": "longer",
        "/a/b/C": "longer",
        "/a/12": "regex",
        "/a/12x": "prefix",
        "/x/a/12": None,
        "/a/b/stop": "starts",
        "/a/f(1)": "brackets",
        "/a//f(1)": "brackets",
        quote("/a/é b"): "encoded",
        quote("/a/é b").lower(): "encoded",
        "/a%2Fb": None,
        "/a/b/..%2F..%2Fany": "longer",
    }
    assert {path: await winner(caddy, path, "paths.test") for path in expected} == expected


async def test_the_path_that_is_matched_is_the_one_forwarded(caddy, crowd):
    for sent, forwarded in {
        "/any/../a//b/%63?x=/../%63": "/a/b/c?x=/../%63",
        "/any/%2e%2E/a/b/.": "/a/b/",
        "/a/x%2fy%25%32%46": "/a/x%2Fy%252F",
        "/a/f(1)/.hidden": "/a/f(1)/.hidden",
    }.items():
        assert (await ask(caddy, sent, "paths.test")).json()["path"] == forwarded


async def test_hosts(caddy, crowd):
    expected = {
        ("a.one.test", "/"): "one",
        ("A.ONE.test:80", "/"): "one",
        ("a.b.one.test", "/"): None,
        ("one.test", "/"): None,
        ("a.b.many.test", "/any"): "many",
        ("many.test", "/"): None,
        ("a.deep.many.test", "/"): "deep",
        ("a.x.many.test", "/"): None,
        ("y.many.test", "/any"): "any",
        ("EXACT.many.test:8000", "/only"): "host",
        ("exact.many.test", "/other"): "many",
        ("resort.test", "/any"): "any",
        ("resort.test", "/"): "resort",
    }
    assert {(host, path): await winner(caddy, path, host) for host, path in expected} == expected


async def test_methods_headers_and_queries(caddy, crowd):
    for name, target, options in [
        ("method", "/", {"method": "PATCH", "headers": [("x-a", "One")]}),
        ("header", "/", {"headers": [("X-A", "One")]}),
        ("header", "/", {"headers": [("x-a", "*")]}),
        ("plain", "/", {"headers": [("x-a", "one")]}),
        ("both", "/", {"headers": [("x-a", "1"), ("x-b", "bbc")]}),
        ("plain", "/", {"headers": [("x-a", "1"), ("x-b", "abb")]}),
        ("query", "/?r=*&q=a%20b", {}),
        ("plain", "/?r=x&q=a%20b", {}),
        ("plain", "/?r=*", {}),
        ("present", "/?s=", {}),
    ]:
        assert await winner(caddy, target, "f.test", **options) == name, (target, options)


async def test_schemes_ports_and_server_names(caddy, crowd):
    tls = pki.unverified_context()
    for path, over_http, over_https in [("/secure", None, "secure"), ("/plain", "http", None)]:
        assert await winner(caddy, path, "s.test") == over_http
        assert await winner(caddy, path, "s.test", tls=tls) == over_https
    assert await winner(caddy, "/port", "s.test", port=8001) == "port"
    assert await winner(caddy, "/port", "s.test:8080") is None
    assert await winner(caddy, "/sni", "s.test", tls=tls) == "sni"
    assert await winner(caddy, "/sni", "other.test", tls=tls) is None


async def test_each_of_many_routes_is_found(caddy, crowd):
    for wanted in crowd[::7] or ROUTES[:2]:
        host = wanted.match.host.name.replace("*", "x.Y")
        assert await winner(caddy, f"{wanted.match.path.value}/x", host) == wanted.name
