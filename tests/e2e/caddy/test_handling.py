import asyncio

import pytest

from controlplane.model.routes import Cors, HeaderChanges, Path, PathChange, Redirect
from tests.support.caddy_entities import PLUGIN, ask, backend, route, serve

CHANGES = HeaderChanges(
    set=(("x-set", "new"), ("X-Forwarded-Proto", "mine")),
    add=(("x-add", "more"), ("x-anew", "anew")),
    remove=("x-remove", "x-anew"),
)
CORS = Cors(("https://app.test", "https://*.cors.test:8443"), ("PUT",), ("*",), ("x-seen",), True, 60)


def prefix(text):
    return PathChange("prefix", (text,))


REWRITES = [
    ({"path": "/a", "rewrite_path": PathChange("full", ("/b $1",))}, {"/a/x?q=1": "/b%20$1?q=1"}),
    ({"path": "/a", "rewrite_path": prefix("/b/")}, {"/a": "/b", "/a/": "/b/", "/a/x%2Fy": "/b/x%2Fy"}),
    ({"path": "/a", "rewrite_path": prefix("/")}, {"/a": "/", "/a/": "/", "/a/a": "/a"}),
    ({"path": "/", "rewrite_path": prefix("/b")}, {"/x": "/b/x"}),
    (
        {"path": Path("regex", r"/(\w+)/(\d+)"), "rewrite_path": PathChange("template", (2, "x/", 1))},
        {"/item/12/rest": "/12x/item"},
    ),
    ({"path": "/a", "strip_path": True}, {"/a": "/", "/a/x/": "/x/"}),
    ({"path": Path("starts_with", "/a"), "strip_path": True}, {"/ax": "/x"}),
    ({"path": "/a", "strip_path": True, "service": "based"}, {"/a": "/base", "/a/x": "/base/x"}),
    ({"path": "/a", "service": "based"}, {"/a": "/base/a"}),
    ({"path": "/a", "service": "based", "rewrite_path": prefix("/b")}, {"/a": "/b"}),
]
REDIRECTS = [
    (Redirect(302), {}, "http://{host}:81/a/x?q"),
    (Redirect(301, scheme="https"), {}, "https://{host}/a/x?q"),
    (Redirect(303, host="to.test"), {"ports": ((8080, 8000), (443, 8443))}, "http://to.test:8080/a/x?q"),
    (Redirect(307, "https", port=443, path=prefix("/b")), {}, "https://{host}/b/x?q"),
    (Redirect(308, port=443, path=PathChange("full", ("/b",))), {}, "http://{host}:443/b?q"),
]
HTTPS = {"schemes": ("https",)}


@pytest.fixture(scope="module", autouse=True)
async def config(caddy, a):
    await serve(
        caddy,
        backend("a", a),
        backend("based", a, path="/base"),
        backend("named", a, host_header="upstream.test"),
        backend("guarded", a, plugins=(PLUGIN,)),
        backend("slow", a, read_timeout_ms=200),
        backend("empty"),
        [route(f"rewrite{number}.test", **fields) for number, (fields, _) in enumerate(REWRITES)],
        [
            route(f"redirect{number}.test", "/a", None, redirect=redirect, match=match)
            for number, (redirect, match, _) in enumerate(REDIRECTS)
        ],
        route("t.test"),
        route("t.test", "/headers", request_headers=CHANGES, response_headers=CHANGES),
        route("t.test", "/host", rewrite_host="new.test"),
        route("t.test", "/named", "named", preserve_host=False),
        route("t.test", "/address", preserve_host=False),
        route("t.test", "/cors", cors=CORS),
        route("t.test", "/moved", match=HTTPS, https_redirect_status=308),
        route("t.test", "/upgrade", match=HTTPS, https_redirect_status=426),
        route("t.test", "/timeout", timeout_ms=200),
        route("t.test", "/slow", "slow"),
        route("t.test", "/failing", failing_share=0.3),
        route("t.test", "/split", name="1", share=0),
        route("t.test", "/split", name="2", share=0.3),
        route("t.test", "/split", name="3"),
        route("t.test", "/empty", "empty"),
        route("t.test", "/closed").closed(),
        route("t.test", "/grpc", grpc=True).closed(),
        route("t.test", "/dangling", "absent"),
        route("t.test", "/plugin", plugins=(PLUGIN,)),
        route("t.test", "/service-plugin", "guarded"),
    )


async def test_paths_are_rewritten(caddy):
    for number, (fields, expected) in enumerate(REWRITES):
        seen = {path: (await ask(caddy, path, f"rewrite{number}.test")).json()["path"] for path in expected}
        assert seen == expected, fields


async def test_redirects(caddy):
    for number, (redirect, _, location) in enumerate(REDIRECTS):
        host = f"redirect{number}.test"
        answer = await ask(caddy, "/a/x?q", f"{host}:81")
        assert (answer.status, answer.headers["location"]) == (redirect.status, location.format(host=host))


async def test_plain_http_is_told_to_use_https(caddy):
    moved = await ask(caddy, "/moved?q", "t.test:8000")
    assert (moved.status, moved.headers["location"]) == (308, "https://t.test/moved?q")
    assert (await ask(caddy, "/upgrade", "t.test")).status == 426


async def test_headers_are_changed(caddy):
    sent = [(name, "old") for name in ("x-set", "x-add", "x-remove", "x-anew")]
    answer = await ask(caddy, "/headers", "t.test", headers=[*sent, ("Connection", "x-set")])
    seen = answer.json()["headers"]
    names = ("x-set", "x-add", "x-remove", "x-anew", "x-forwarded-proto", "accept-encoding")
    assert [seen.get(name) for name in names] == ["new", "old,more", None, "anew", "mine", None]
    assert (answer.headers["x-set"], answer.headers["x-add"]) == ("new", "more")


async def test_the_host_that_the_backend_sees(caddy, a):
    expected = {
        "/": "t.test:80",
        "/host": "new.test",
        "/named": "upstream.test",
        "/address": f"{a.address}:8080",
    }
    seen = {path: (await ask(caddy, path, "t.test:80")).json()["headers"]["host"] for path in expected}
    assert seen == expected


async def test_cors(caddy):
    async def granted(origin, method="GET", *headers):
        answer = await ask(caddy, "/cors", "t.test", method=method, headers=[("Origin", origin), *headers])
        start = "access-control-"
        found = {name.removeprefix(start): value for name, value in answer.headers.items() if start in name}
        return answer.status, found

    asking = [("Access-Control-Request-Method", "PUT"), ("Access-Control-Request-Headers", "x-a, x-b")]
    for origin in ("https://app.test", "https://app.test:443", "https://a.b.cors.test:8443"):
        actual = {"allow-origin": origin, "allow-credentials": "true", "expose-headers": "x-seen"}
        preflight = actual | {"allow-methods": "PUT", "allow-headers": "x-a, x-b", "max-age": "60"}
        assert await granted(origin) == (200, actual)
        assert await granted(origin, "OPTIONS") == (200, actual)
        assert await granted(origin, "OPTIONS", *asking) == (204, preflight)
    for origin in ("http://app.test", "https://app.test.other", "https://a.cors.test", "https://appxtest"):
        assert await granted(origin) == (200, {})
        assert await granted(origin, "OPTIONS", *asking) == (204, {})


@pytest.mark.parametrize("path", ["/timeout", "/slow"])
async def test_a_timeout_answers_504_and_is_not_retried(caddy, a, path):
    before = a.hits
    assert (await ask(caddy, f"{path}?delay=30", "t.test")).status == 504
    assert a.hits - before <= 1


async def test_the_share_of_an_invalid_backend_fails(caddy):
    answers = await asyncio.gather(*(ask(caddy, "/failing", "t.test") for _ in range(300)))
    statuses = [answer.status for answer in answers]
    assert set(statuses) == {200, 500}
    assert 45 < statuses.count(500) < 135  # More than five standard deviations.


async def test_routes_split_a_match_by_their_shares(caddy):
    answers = await asyncio.gather(*(ask(caddy, "/split", "t.test") for _ in range(300)))
    winners = [answer.headers["route"] for answer in answers]
    assert set(winners) == {"2", "3"}
    assert 45 < winners.count("2") < 135


async def test_what_cannot_be_served_does_not_fall_through(caddy):
    expected = {"/empty": 503, "/grpc": 503} | dict.fromkeys(
        ("/closed", "/dangling", "/plugin", "/service-plugin"), 500
    )
    assert {path: (await ask(caddy, path, "t.test")).status for path in expected} == expected


async def test_a_global_plugin_closes_everything(start_caddy, a):
    caddy = await start_caddy()
    await serve(caddy, route("t.test"), backend("a", a), PLUGIN)
    assert (await ask(caddy, "/", "t.test")).status == 500
