"""Everyday manifests that Kong's traditional routers would order wrongly if left to themselves."""

import pytest

from tests.support import objects
from tests.support.gateway_api import Translated, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

GUARDED = {"konghq.com/plugins": "key"}
LISTENERS = [m.listener(), m.listener("https", 443, "HTTPS", hostname="*.shop.test", secret="tls")]
PLAIN, SECURE = ([{"name": "gw", "sectionName": name}] for name in ("http", "https"))
BETA = {"x-beta": "on"}


def redirect(**fields):
    return {"filters": [{"type": "RequestRedirect", "requestRedirect": fields}]}


def under(path, **conditions):
    return [{"path": {"type": "PathPrefix", "value": path}, **conditions}]


def on_host(name, host, *rules, parents=({"name": "gw"},)):
    return route("HTTPRoute", name, *rules, parents=parents, hostnames=[f"{host}.shop.test"] if host else [])


async def serve(served, *manifests):
    """Each Service has a path that tells who got the request. Returns the warnings, by object."""
    services = [
        m.backend(name, served.echo, annotations={"konghq.com/path": f"/{name}/"})
        for name in ("main", "beta", "api")
    ]
    furniture = m.gateway(listeners=LISTENERS), m.tls_secret("tls", "*.shop.test"), m.ingress_class()
    translated = Translated(
        *furniture, objects.plugin("key", "key-auth"), *services, *manifests, dialect=served.dialect
    )
    await served.load(*translated.entities(object))
    outcomes = translated.build.outcomes
    return {key.name: [each.message for each in it.problems] for key, it in outcomes.items() if it.problems}


async def answer(served, url, headers=None, method="GET"):
    scheme, _, host, path = url.split("/", 3)
    reply = await served.request(
        f"/{path}", host=host, method=method, headers=headers, tls=scheme == "https:"
    )
    if reply.status_code == 200:
        return reply.json()["path"].split("/")[1]
    return (reply.status_code, reply.headers["Location"]) if reply.is_redirect else reply.status_code


@pytest.mark.parametrize(
    "conditions",
    [{"konghq.com/methods": "GET"}, {"konghq.com/headers.x-beta": "on"}],
    ids=["method", "header"],
)
async def test_an_open_root_with_a_condition_stays_below_guarded_paths(served, conditions):
    warnings = await serve(
        served,
        m.ingress("open", "main", "a.test", annotations=conditions),
        m.ingress("report", "api", "a.test", "/report", "Exact", annotations=GUARDED),
        m.ingress(
            "pay", "api", "a.test", r"/~/orders/(\d+)/pay", "ImplementationSpecific", annotations=GUARDED
        ),
    )
    expected = {"/report": 401, "/orders/7/pay": 401, "/report/x": "main", "/orders/new": "main", "/": "main"}
    assert {path: await answer(served, f"http://a.test{path}", BETA) for path in expected} == expected
    assert warnings == {}


async def test_an_open_root_with_two_kinds_of_condition_gives_way_to_a_guarded_regex(served):
    conditions = {
        "konghq.com/methods": "GET",
        "konghq.com/headers.x-beta": "on",
        "konghq.com/strip-path": "true",
    }
    warnings = await serve(
        served,
        m.ingress("open", "beta", "a.test", annotations=conditions),
        m.ingress("rest", "main", "a.test"),
        m.ingress("report", "api", "a.test", "/report", "Exact", annotations=GUARDED),
        m.ingress(
            "pay", "api", "a.test", r"/~/orders/\d+/pay", "ImplementationSpecific", annotations=GUARDED
        ),
    )
    is_inexact = served.dialect.router == "traditional_compatible"
    expected = {"/report": 401, "/orders/7/pay": 401, "/reports": "beta", "/": "beta"}
    expected["/orders/new"] = "main" if is_inexact else "beta"
    assert {path: await answer(served, f"http://a.test{path}", BETA) for path in expected} == expected
    warning = (
        "Kong's traditional_compatible router cannot put Ingress app/pay before Ingress app/open "
        "for requests such as GET http://a.test/orders/1/pay with x-beta: on: "
        "the latter lacks a guard, so it is not served on /orders/. The expressions router can"
    )
    assert warnings == ({"open": [warning], "pay": [warning]} if is_inexact else {})


async def test_a_canary_by_header_on_the_root_leaves_a_longer_path_alone(served):
    canary = to("beta", matches=under("/", headers=[{"name": "X-Beta", "value": "on"}]))
    warnings = await serve(served, on_host("web", "www", to("main"), to("api", matches=under("/v2")), canary))
    for scheme in ("http", "https"):
        asked = [("/", None), ("/", BETA), ("/v2", BETA), ("/v2/x", BETA), ("/v22", BETA)]
        got = [await answer(served, f"{scheme}://www.shop.test{path}", headers) for path, headers in asked]
        assert got == ["main", "beta", "api", "api", "beta"]
    assert warnings == {}


@pytest.mark.parametrize("host", ["www", "*", None])
@pytest.mark.parametrize("path", ["/", "/cart"])
@pytest.mark.parametrize("is_redirect_older", [True, False])
async def test_a_redirect_to_https_beside_a_backend(served, host, path, is_redirect_older):
    pair = [
        on_host("app", "www", to("main", matches=under(path)), parents=SECURE),
        on_host("upgrade", host, redirect(scheme="https", statusCode=301), parents=PLAIN),
    ]
    challenge = on_host("challenge", "www", to("api", matches=under("/.well-known")), parents=PLAIN)
    warnings = await serve(served, *(reversed(pair) if is_redirect_older else pair), challenge)
    for _ in range(2):  # Kong caches matches.
        for asked in ("/cart?a=1", "/x"):
            moved = (301, f"https://www.shop.test{asked}")
            assert await answer(served, f"http://www.shop.test{asked}") == moved
        assert await answer(served, "https://www.shop.test/cart") == "main"
        assert await answer(served, "https://www.shop.test/x") == ("main" if path == "/" else 404)
        assert await answer(served, "http://www.shop.test/.well-known/token") == "api"
    # That router serves the challenge over TLS too.
    is_told = served.dialect.router == "traditional" and path == "/"
    assert set(warnings) == ({"app", "challenge"} if is_told else set())


async def test_a_redirect_that_names_no_scheme_keeps_each_listeners(served):
    moved = redirect(hostname="new.test", path={"type": "ReplaceFullPath", "replaceFullPath": "/home"})
    assert await serve(served, on_host("moved", "old", moved)) == {}
    for scheme in ("http", "https"):
        assert await answer(served, f"{scheme}://old.shop.test/") == (302, f"{scheme}://new.test/home")


async def test_a_route_on_listeners_with_different_hostnames_serves_both_schemes(served):
    assert await serve(served, on_host("any", None, to("main"))) == {}
    for url in ("http://a.shop.test/", "https://a.shop.test/", "http://other.test/"):
        assert await answer(served, url) == "main"


async def test_each_scheme_can_have_a_backend_of_its_own(served):
    warnings = await serve(
        served,
        on_host("secure", "www", to("api", matches=under("/cart")), parents=SECURE),
        on_host("plain", "www", to("main"), parents=PLAIN),
    )
    urls = ("http://www.shop.test/cart", "https://www.shop.test/cart", "https://www.shop.test/")
    got = [await answer(served, url) for url in urls]
    if served.dialect.router == "traditional":
        assert (got, set(warnings)) == ([426, "api", "main"], {"secure", "plain"})
        assert "GET http://www.shop.test/cart: they get 426" in warnings["plain"][0]
    else:
        assert (got, warnings) == (["main", "api", 404], {})


@pytest.mark.kong
async def test_both_owners_get_an_event_when_the_second_arrives(
    kube, fleet, start_kong, start_echo, start_fleetgate
):
    await fleet.publish(await start_kong(flavour="traditional_compatible"))
    rule = to("main", matches=under("/", method="GET", headers=[{"name": "x-beta", "value": "on"}]))
    regex = to("main", matches=[{"path": {"type": "RegularExpression", "value": r"/orders/\d+"}}])
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("main", await start_echo()))
    await kube.apply(on_host("beta", "www", rule))
    await start_fleetgate(*fleet.flags)
    await kube.wait_for("HTTPRoute", "beta", "Programmed")
    await kube.apply(on_host("orders", "www", regex))

    async def both_are_told():
        events = [each for each in await kube.list("Event") if "/orders/1 with x-beta: on" in each["message"]]
        assert {each["involvedObject"]["name"] for each in events} == {"beta", "orders"}

    await eventually(both_are_told, asserts=True)
    await kube.wait_for("HTTPRoute", "orders", "Programmed")
