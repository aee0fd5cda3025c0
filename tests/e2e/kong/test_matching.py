"""Which route a real Kong gives a request to."""

import random

import httpx
import pytest

from controlplane.model.routes import FieldMatch, Host, Redirect
from controlplane.proxies.kong.render import unsupported
from dataplane_client import beacon
from tests.support.kong_entities import config_of, plugin, route


async def test_ready_with_no_routes_and_the_beacon_tells_configs_apart(served):
    empty = await served.load()
    async with httpx.AsyncClient() as client:
        ready = await client.get(f"http://{served.kong.address}:{served.kong.status_port}/status/ready")
    assert ready.status_code == 200

    header = FieldMatch(beacon.HEADER, (beacon.HEADER_VALUE,))
    rival = route("rival", None, beacon.PATH, "exact", methods=("GET",), headers=(header,))
    await served.load(rival, plugin("key-auth"))
    assert await served.ask_beacon(empty.beacon) == beacon.NOT_SERVING


async def test_path_types(served):
    await served.load(
        route("exact", path="/e.x", kind="exact"),
        route("prefix", path="/p"),
        route("starts", path="/s", kind="starts_with"),
        route("regex", path=r"/r/\d+$|/alt", kind="regex"),
        route("encoded", path="/caf%C3%A9 x"),
    )
    expected = {
        "/e.x": "exact", "/eyx": 404, "/e.x/": 404, "/e.x%0A": 404,
        "/p": "prefix", "/p/": "prefix", "/p/q": "prefix", "/pq": 404,
        "/s": "starts", "/st": "starts",
        "/r/12": "regex", "/r/12x": 404, "/alt": "regex", "/x/alt": 404,
        "/caf%c3%a9%20x/y": "encoded",
    }  # fmt: skip
    assert {path: await served.winner(path) for path in expected} == expected


async def test_hosts(served):
    await served.load(
        route("exact", "www.apps.test"),
        route("one", Host("*.apps.test", one_label=True), "/"),
        route("any", "*.deep.test", except_hosts=(Host("own.deep.test"), Host("*.own.deep.test"))),
        route("longer", "*.b.deep.test"),
    )
    expected = {
        "www.apps.test": "exact", "x.apps.test": "one", "x.apps.test:8000": "one",
        "apps.test": 404, "a.b.apps.test": 404,
        "a.c.deep.test": "any", "a.b.deep.test": "longer",
    }  # fmt: skip
    expected |= dict.fromkeys(["own.deep.test", "x.y.own.deep.test"], "any" if served.is_traditional else 404)
    assert {host: await served.winner(host=host) for host in expected} == expected


async def test_methods_headers_and_server_names(served):
    await served.load(
        route("rest"),
        route("post", methods=("POST", "PUT")),
        route("header", headers=(FieldMatch("x-team", ("a", "b")),)),
        route("pattern", headers=(FieldMatch("x-id", (r"^\d+$", "^new$"), regex=True),)),
        route("sni", "sni.test", snis=("sni.test",)),
        route("other-sni", "b.test", snis=("sni.test",)),
    )
    assert await served.winner(method="PUT") == "post"
    assert await served.winner(headers={"X-Team": "b"}) == "header"
    assert await served.winner(headers={"X-Team": "c"}) == "rest"
    assert await served.winner(headers={"X-Id": "12"}) == "pattern"
    assert await served.winner(headers={"X-Id": "1x"}) == "rest"
    assert await served.winner(host="sni.test", tls=True) == "sni"
    assert await served.winner(host="b.test", tls=True) == 404


async def test_a_header_value_with_capitals(served):
    await served.load(
        route("rest"),
        route("exact", headers=(FieldMatch("x-track", ("Canary",)),)),
        route("pattern", headers=(FieldMatch("x-id", (r"^V\d$",), regex=True),)),
    )
    assert await served.winner(headers={"X-Track": "Canary"}) == "exact"
    assert await served.winner(headers={"X-Id": "V2"}) == "pattern"
    ignores_case = served.is_traditional or served.dialect.is_before(3, 6)
    assert await served.winner(headers={"X-Track": "CANARY"}) == ("exact" if ignores_case else "rest")


async def test_query_scheme_and_port_on_the_expressions_router(served):
    query = route("query", query=(FieldMatch("Animal", ("blue whale",)),))
    if served.is_traditional:
        assert "query parameters" in unsupported(served.dialect, query)
        return
    await served.load(
        query,
        route("plain", "s.test", schemes=("http",)),
        route("secure", "s.test", schemes=("https",)),
        route("eighty", "p.test", ports=((80, 8000),)),
        route("other", "p.test", ports=((81, 8080),), age=1),
    )
    assert [await served.winner(path) for path in ("/?Animal=blue%20whale", "/?animal=blue%20whale")] == [
        "query",
        404,
    ]
    assert [await served.winner(host="s.test", tls=tls) for tls in (False, True, False)] == [
        "plain",
        "secure",
        "plain",
    ]
    assert await served.winner(host="A.Test", path="/?Animal=blue+whale") == "query"
    assert await served.winner(host="p.test") == "eighty"
    # Before 3.6 the first route wins on every port, and turns away what is not its own.
    other = 404 if served.dialect.is_before(3, 6) else "other"
    assert await served.winner(host="p.test", port=8080) == other
    assert await served.winner(host="p.test:81", port=8080) == other


async def test_https_only(served):
    to_https = {"redirect": Redirect(301, "https", None, 443)}
    await served.load(
        route("moved", schemes=("https",), handling={"https_redirect_status": 308}),
        route("to-https", "b.test", schemes=("http",), service=None, handling=to_https, age=1),
        route("app", "b.test", schemes=("https",), age=2),
    )
    reply = await served.request("/x?y", host="a.test")
    assert (reply.status_code, reply.headers["Location"]) == (308, "https://a.test/x?y")
    assert await served.winner(tls=True) == "moved"
    assert await served.winner(host="b.test", tls=True) == "app"
    assert await served.winner(host="b.test") == 301


def _matches(route, host, path, method, team):
    match = route.match
    kind, value = match.path
    by_path = {
        "exact": path == value,
        "prefix": value == "/" or f"{path}/".startswith(f"{value}/"),
        "starts_with": path.startswith(value),
        "regex": path.startswith(value),
    }
    name = match.host.name if match.host else "*"
    return (
        by_path[kind]
        and (host.endswith(name[1:]) if name.startswith("*") else host == name)
        and (not match.methods or method in match.methods)
        and all(team in header.values for header in match.headers)
    )


@pytest.mark.parametrize("seed", range(2))
async def test_precedence_holds_among_random_routes_that_share_names(served, seed):
    chance = random.Random(seed)
    paths = ["/", "/a", "/ab", "/a/b", "/a/b/c", "/b", "/b/c"]
    routes = {}
    for _ in range(90):
        owner = chance.randrange(8)
        conditions = {}
        if served.dialect.router != "traditional" and chance.random() < 0.3:
            conditions = chance.choice([{"methods": ("POST",)}, {"headers": (FieldMatch("x-team", ("a",)),)}])
        host = chance.choice(["a.x.test", "b.x.test", "c.x.test", "*.x.test", "*.test", None])
        kind = chance.choice(["exact", "prefix", "prefix", "prefix", "starts_with"] + ["regex"] * seed)
        path = chance.choice(paths[kind in ("regex", "starts_with") :])
        new = route(f"r{owner}", host, path, kind, age=owner, **conditions)
        routes[new.match, owner] = new
    await served.load(*routes.values())
    assert len(config_of(routes.values(), served.dialect)["routes"]) < len(routes)

    for host in ("a.x.test", "b.x.test", "c.x.test", "z.x.test", "z.test", "elsewhere"):
        for path in (*paths, "/a/x", "/abc", "/a/b/c/d"):
            method, team = chance.choice(["GET", "POST"]), chance.choice("ab")
            rivals = [each for each in routes.values() if _matches(each, host, path, method, team)]
            best = min(rivals, key=lambda each: each.precedence).name if rivals else "404"
            won = await served.winner(path, host, {"x-team": team}, method=method)
            assert str(won).partition("~")[0] == best, (host, path, method, team)


async def test_the_longer_wildcard_wins_though_the_shorter_has_a_header_route(served):
    await served.load(
        route(
            "header", "*.test", "/h", headers=(FieldMatch("x-team", ("a",)),), plugins=(plugin("key-auth"),)
        ),
        route("open", "*.test"),
        route("guarded", "*.deep.test", plugins=(plugin("key-auth"),)),
    )
    assert [await served.winner(host=host) for host in ("a.deep.test", "a.test")] == [401, "open"]


async def test_plain_http_reaches_no_open_route_past_a_guarded_one_with_server_names(served):
    await served.load(
        route("named", path="/private", snis=("a.test",), plugins=(plugin("key-auth"),)),
        route("site", "b.test", snis=("b.test",), plugins=(plugin("key-auth"),)),
        route("open", plugins=(plugin("correlation-id"),)),
        route("default", None, last_resort=True),
    )
    refusals = {await served.winner("/private"), await served.winner(host="b.test")}
    assert refusals <= ({401, 404} if served.dialect.router == "traditional" else {401})
    assert [await served.winner(host=host) for host in ("a.test", "c.test")] == ["open", "default"]


@pytest.mark.parametrize("kinds", [("prefix", "starts_with"), ("starts_with", "prefix")])
async def test_the_older_has_a_path_that_two_write_differently(served, kinds):
    others = [route(f"other{n}", f"h{n}.test", "/p", kinds[1]) for n in range(8)]
    await served.load(*others, *(route(f"r{age}", path="/p", kind=kinds[age], age=age) for age in (0, 1)))
    assert await served.winner("/p/x") == "r0"


async def test_the_default_backend_is_the_last_resort(served):
    await served.load(
        route("default", None, last_resort=True), route("hostless", None, "/x", age=5), route("host")
    )
    requests = [("/x", "a.test"), ("/x", "b.test"), ("/y", "b.test")]
    assert [await served.winner(*request) for request in requests] == ["host", "hostless", "default"]
