"""The backends of one rule need not agree."""

import grpc

from tests.support import objects
from tests.support.filters import backend_ref, new_prefix, request_headers, response_headers, under
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo

ENOUGH = 30  # To reach each of two equal backends.


def annotated(name, server, **annotations):
    return m.backend(name, server, annotations=objects.annotated(annotations))


async def test_each_backend_has_its_share_and_its_own_filters_after_the_rules(site):
    own = (
        request_headers(set={"Lane": "canary", "Both": "backend"}, add={"List": "b"}, remove=["Gone"]),
        response_headers(add={"Set-Cookie": "lane=abc; Max-Age=600"}),
    )
    rule = to(
        backend_ref("primary", 3),
        backend_ref("canary", 1, *own),
        filters=[request_headers(set={"Both": "rule"})],
    )
    backends = [m.backend(name, await site.start(name)) for name in ("primary", "canary")]
    await site.serve(backends, route("HTTPRoute", "web", rule))

    replies = await site.replies(120, headers={"List": "a", "Gone": "1"})

    def summary(reply):
        headers = map(reply.json()["headers"].get, ("lane", "both", "list", "gone"))
        return reply.json()["name"], reply.headers.get("Set-Cookie"), *headers

    assert set(map(summary, replies)) == {
        ("primary", None, None, "rule", "a", "1"),
        ("canary", "lane=abc; Max-Age=600", "canary", "backend", "a,b", None),
    }
    assert 8 <= [each.json()["name"] for each in replies].count("canary") <= 55


async def test_a_backend_rewrites_the_prefix_that_matched(site):
    rewriting = backend_ref("a", 1, new_prefix("/new", hostname="inner.test"))
    rule = to(rewriting, backend_ref("b", 0), matches=under("/v1", "/longer/", "/"))
    await site.serve(m.backend("a", await site.start("a")), m.backend("b"), route("HTTPRoute", "web", rule))

    paths = {
        "/v1": "/new",
        "/v1/a%20b?c=d": "/new/a%20b?c=d",
        "/longer/x/": "/new/x/",
        "/": "/new",
        "/z": "/new/z",
    }
    seen = {path: (await site.request(path)).json() for path in paths}

    assert {path: each["path"] for path, each in seen.items()} == paths
    assert {each["headers"]["host"] for each in seen.values()} == {"inner.test"}


async def test_each_service_keeps_its_annotations_and_its_guards(site):
    await site.serve(
        annotated("open", await site.start("open"), path="/base", read_timeout="100"),
        annotated("shut", await site.start("shut"), plugins="key"),
        objects.plugin("key", "key-auth"),
        route("HTTPRoute", "web", to("open", "shut")),
    )

    replies = await site.replies(ENOUGH, "/x")

    assert {each.json()["path"] if each.is_success else each.status_code for each in replies} == {
        "/base/x",
        401,
    }


async def test_a_rules_filter_does_not_switch_off_a_services_plugin(site):
    await site.serve(
        annotated("a", await site.start("a"), plugins="stamp"),
        m.backend("b", await site.start("b")),
        objects.plugin("stamp", "request-transformer", objects.stamp("own")),
        route("HTTPRoute", "web", to("a", "b", filters=[request_headers(set={"Rule": "1"})])),
    )

    seen = [each.json() for each in await site.replies(ENOUGH)]

    found = {(each["name"], each["headers"].get("x-stamp"), each["headers"]["rule"]) for each in seen}
    assert found == {("a", "own", "1"), ("b", None, "1")}


async def test_the_share_of_a_backend_with_no_endpoints_goes_to_the_others(site):
    rule = to(backend_ref("a", 1), backend_ref("empty", 9, request_headers(set={"A": "1"})))
    await site.serve(
        m.backend("a", await site.start("a")), m.backend("empty"), route("HTTPRoute", "web", rule)
    )

    assert await site.answers(10) == {"a": 10}


async def test_tls_plain_text_and_http2_share_a_rule_and_plugins_run_once(site):
    server, address = grpc.aio.server(), network.address()
    server.add_insecure_port(f"{address}:8080")
    await server.start()
    h2c = m.backend("h2c", address)
    h2c[0]["spec"]["ports"][0]["appProtocol"] = "kubernetes.io/h2c"
    await site.serve(
        [
            m.backend("a", await site.start(Echo("a", tls=pki.issue("a.test")))),
            BACKEND_CA,
            backend_tls_policy("p"),
        ],
        [m.backend("plain", await site.start("plain")), h2c],
        objects.plugin("limit", "rate-limiting", {"year": 1000, "policy": "local"}),
        route(
            "HTTPRoute", "web", to("a", "plain", "h2c"), annotations=objects.annotated({"plugins": "limit"})
        ),
    )

    try:
        headers = {"Content-Type": "application/grpc", "TE": "trailers"}
        replies = await site.replies(45, "/a.B/C", method="POST", headers=headers)
    finally:
        await server.stop(None)

    reached = {"h2c" if "grpc-status" in each.headers else each.json()["name"] for each in replies}
    assert reached == {"a", "plain", "h2c"}
    assert replies[-1].headers["RateLimit-Remaining"] == "955"
