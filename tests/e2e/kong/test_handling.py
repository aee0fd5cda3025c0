"""What a real Kong does with a request once it has matched."""

import copy
from dataclasses import replace

import pytest

from controlplane.model.routes import Cors, HeaderChanges, Host, PathChange, Redirect
from tests.support.kong_entities import backend, plugin, route


def adds(header):
    return {"add": {"headers": [f"{header}:yes"]}}


async def test_header_changes(served):
    changes = HeaderChanges(set=(("X-Set", "new"),), add=(("X-Add", "second"),), remove=("X-Gone",))
    response = changes._replace(
        set=(("Content-Type", "text/x; charset=ascii"), ("X-Set", "new")), remove=("Date", "Server")
    )
    await served.load(route("r", handling={"request_headers": changes, "response_headers": response}))

    reply = await served.request(host="a.test", headers={"x-set": "old", "x-add": "first", "x-gone": "1"})
    seen = reply.json()["headers"]
    assert (seen["x-set"], seen["x-add"], seen.get("x-gone")) == ("new", "first,second", None)
    assert [reply.headers.get(name) for name in ("Content-Type", "X-Set", "X-Add")] == [
        "text/x; charset=ascii",
        "new",
        "second",
    ]
    assert "aiohttp" not in reply.headers.get("Server", "")
    assert (await served.seen())["headers"]["x-set"] == "new"


async def test_header_changes_keep_the_users_own_transformer_wherever_it_is_attached(served):
    ours = {"request_headers": HeaderChanges(set=(("ours", "yes"),))}
    await served.load(
        plugin("request-transformer", adds("global")),
        *backend("own", served.echo, plugins=(plugin("request-transformer", adds("service")),)),
        route("global", path="/global", handling=ours),
        route("service", path="/service", handling=ours, service="own"),
        route("route", path="/route", handling=ours, plugins=(plugin("request-transformer", adds("route")),)),
    )
    for place in ("global", "service", "route"):
        seen = (await served.seen(f"/{place}"))["headers"]
        assert {name for name, value in seen.items() if value == "yes"} == {"ours", place}


async def test_rewrites(served):
    def rewriting(host, path, kind, *parts, match="prefix"):
        return route(host, host, path, match, handling={"rewrite_path": PathChange(kind, parts)})

    await served.load(
        rewriting("swap", "/old", "prefix", "/new/"),
        rewriting("strip", "/old", "prefix", "/"),
        rewriting("root", "/", "prefix", "/new"),
        rewriting("full", "/old", "full", "/$(1+1)"),
        rewriting("groups", r"/v(\d)/(x)?(.*)", "template", "/", 3, 2, "/$", 1, match="regex"),
        route("host", "host", handling={"rewrite_host": "inner.test"}),
        route("stripped", "stripped", "/old", handling={"strip_path": True}),
    )
    expected = {
        ("/old", "swap"): "/new", ("/old/", "swap"): "/new/",
        ("/old/a%20b%2F?q=1", "swap"): "/new/a%20b%2F?q=1",
        ("/old", "strip"): "/", ("/old/", "strip"): "/", ("/old/a", "strip"): "/a",
        ("/", "root"): "/new", ("/a/b", "root"): "/new/a/b",
        ("/old/a?q", "full"): "/$(1+1)?q",
        ("/v2/abc", "groups"): "/abc/$2",
        ("/old/a", "stripped"): "/a", ("/old", "stripped"): "/",
    }  # fmt: skip
    assert {request: (await served.seen(*request))["path"] for request in expected} == expected
    assert (await served.seen(host="host"))["headers"]["host"] == "inner.test"


async def test_redirects(served):
    def redirecting(host, path, *fields, change=None):
        redirect = Redirect(*fields, path=change and PathChange(change[0], change[1:]))
        return route(host.strip("*."), host, path, service=None, handling={"redirect": redirect})

    await served.load(
        redirecting("fixed", "/", 301, "https", "new.test", 443),
        redirecting("*.own", "/", 307, "https", None, 8443),
        redirecting("same", "/", 302),
        redirecting("full", "/a", 303, "http", None, 80, change=("full", "/to")),
        redirecting("prefix", "/a", 308, "http", None, 80, change=("prefix", "/to")),
        redirecting("strip", "/a", 302, "http", None, 80, change=("prefix", "/")),
        redirecting("root", "/", 302, "http", None, 80, change=("prefix", "/to")),
    )
    expected = {
        ("/a?q=1", "fixed"): "301 https://new.test/a?q=1",
        ("/a%20b?q=1", "x.own:80"): "307 https://x.own:8443/a%20b?q=1",
        ("/a", "same:81"): "302 http://same:81/a",
        ("/a/b?q=1", "full"): "303 http://full/to?q=1",
        ("/a/b%20c%0D%0A", "prefix"): "308 http://prefix/to/b%20c%0D%0A",
        ("/a", "strip"): "302 http://strip/",
        ("/", "root"): "302 http://root/to",
        ("/b", "root"): "302 http://root/to/b",
    }
    replies = {request: await served.request(request[0], host=request[1]) for request in expected}
    assert {
        key: f"{each.status_code} {each.headers.get('Location')}" for key, each in replies.items()
    } == expected


async def test_what_stands_in_on_an_older_kong(served):
    if served.dialect.is_live:
        pytest.skip("the plugin runs on no older Kong")
    older = copy.copy(served)
    older.dialect = replace(served.dialect, version=(3, 4))
    moved = {"redirect": Redirect(301, "https", "new.test", 443)}
    await older.load(route("r", "*.test", service=None, handling=moved, except_hosts=(Host("*.own.test"),)))
    assert (await older.request("/a?q", host="a.test")).headers["Location"] == "https://new.test/a?q"
    # The traditional routers isolate a listener only where a guard is at stake.
    assert await older.winner(host="a.own.test") == (301 if served.is_traditional else 404)


async def test_cors(served):
    listed = Cors(("https://one.test", "https://*.any.test"), ("PUT",), ("x-a",), ("x-b",), True, 60)
    await served.load(
        route("listed", "listed", handling={"cors": listed}),
        route("lone", "lone", handling={"cors": Cors(("https://one.test",), ("*",))}),
        route("open", "open", handling={"cors": Cors(("*",), ("*",), ("*",), credentials=True)}),
    )

    async def preflight(host, origin):
        asked = {
            "Origin": origin,
            "Access-Control-Request-Method": "PUT",
            "Access-Control-Request-Headers": "x-z",
        }
        headers = (await served.request(host=host, method="OPTIONS", headers=asked)).headers
        return {name[15:]: value for name, value in headers.items() if name.startswith("access-control-")}

    assert await preflight("listed", "https://a.b.any.test") == {
        "allow-origin": "https://a.b.any.test", "allow-methods": "PUT", "allow-headers": "x-a",
        "expose-headers": "x-b", "allow-credentials": "true", "max-age": "60",
    }  # fmt: skip
    assert await preflight("lone", "https://one.test") == {
        "allow-origin": "https://one.test", "allow-methods": "*", "max-age": "5",
    }  # fmt: skip
    assert await preflight("open", "https://x.test") == {
        "allow-origin": "https://x.test", "allow-methods": "PUT", "allow-headers": "x-z",
        "allow-credentials": "true", "max-age": "5",
    }  # fmt: skip
    for host, origin in (("listed", "https://oneXtest"), ("lone", "https://one.test.example")):
        assert "allow-origin" not in await preflight(host, origin)


async def test_a_share_of_requests_fails(served):
    await served.load(route("half", failing_share=0.5))
    assert {await served.winner() for _ in range(30)} == {"half", 500}


async def test_a_slow_backend_times_out(served):
    await served.load(
        route("r", service="slow"), *backend("slow", served.echo, read_timeout_ms=100, retries=0)
    )
    assert await served.winner("/?delay=30") == 504


async def test_a_closed_route_answers_500_whatever_is_global(served):
    closed, broader = route("closed", path="/closed").closed(), route("broader")
    teapot = plugin("request-termination", {"status_code": 418})
    for global_plugins, others_get in (((), "broader"), ((plugin("key-auth"), teapot), 401)):
        await served.load(closed, broader, *global_plugins)
        assert [await served.winner("/closed"), await served.winner("/")] == [500, others_get]


async def test_a_route_without_a_backend_may_answer_by_its_own_plugin(served):
    await served.load(
        route("r", service=None, plugins=(plugin("request-termination", {"status_code": 410}),))
    )
    assert await served.winner() == 410
