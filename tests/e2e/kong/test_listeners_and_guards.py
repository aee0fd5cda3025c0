"""Everyday manifests that Kong's traditional routers would order wrongly if left to themselves."""

from copy import copy
from dataclasses import replace

import grpc
import pytest

from controlplane.model.dialect import Listen
from controlplane.proxies.kong.render.expressions import is_early
from tests.support import objects
from tests.support.gateway_api import PUBLISHED, Translated, route, to
from tests.support.kong_versions import skip_before
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

GUARDED = {"konghq.com/plugins": "key"}
LISTENERS = [m.listener(), m.listener("https", 443, "HTTPS", hostname="*.shop.test", secret="tls")]
PLAIN, SECURE = ([{"name": "gw", "sectionName": name}] for name in ("http", "https"))
BETA = {"x-beta": "on"}
PUSHY = {"konghq.com/methods": "GET", "konghq.com/headers.x-beta": "on"}
# The proxy Service's ports, and where each leads.
PORTS = {80: Listen(8000, "http"), 81: Listen(8080, "http"), 443: Listen(8443, "https")}
INNER = [{"name": "gw", "sectionName": "inner"}]


def redirect(**fields):
    return {"filters": [{"type": "RequestRedirect", "requestRedirect": fields}]}


def under(path, **conditions):
    return [{"path": {"type": "PathPrefix", "value": path}, **conditions}]


def on_host(name, host, *rules, parents=({"name": "gw"},), kind="HTTPRoute", **meta):
    return route(kind, name, *rules, parents=parents, hostnames=[f"{host}.shop.test"] if host else [], **meta)


async def serve(served, *manifests, listeners=LISTENERS, **options):
    """Each Service has a path that tells who got the request. Returns the warnings, by object."""
    services = [
        m.backend(name, served.echo, annotations={"konghq.com/path": f"/{name}/"})
        for name in ("main", "beta", "api")
    ]
    furniture = m.gateway(listeners=listeners), m.tls_secret("tls", "*.shop.test"), m.ingress_class()
    translated = Translated(
        *furniture,
        objects.plugin("key", "key-auth"),
        *services,
        *manifests,
        dialect=served.dialect,
        **options,
    )
    await served.load(*translated.entities(object))
    outcomes = translated.build.outcomes
    return {key.name: [each.message for each in it.problems] for key, it in outcomes.items() if it.problems}


async def serve_on_two_ports(served, *manifests, listeners=(), **dialect):
    ports = [{"name": f"p{port}", "port": port, "targetPort": each.port} for port, each in PORTS.items()]
    listeners = [*LISTENERS, m.listener("inner", 81), *listeners]
    proxy = copy(served)
    proxy.dialect = replace(served.dialect, listens=tuple(PORTS.values()), **dialect)
    service = m.service("proxy", ports)
    return await serve(proxy, service, *manifests, listeners=listeners, default_fleet=PUBLISHED)


async def answer(served, url, headers=None, method="GET", port=8000):
    scheme, _, host, path = url.split("/", 3)
    reply = await served.request(
        f"/{path}", host=host, method=method, headers=headers, tls=scheme == "https:", port=port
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


@pytest.mark.parametrize("host", ["www", "*", None])
async def test_an_older_open_route_does_not_answer_on_a_guarded_routes_port(served, host):
    warnings = await serve_on_two_ports(
        served,
        on_host("open", "www", to("main"), parents=PLAIN),
        on_host("guarded", host, to("api"), parents=INNER, annotations=GUARDED),
    )
    router = served.dialect.router
    if served.dialect.is_live:
        is_exact = router != "traditional"
        for named in ("", ":80", ":81", ":30080"):
            got = [await answer(served, f"http://www.shop.test{named}/", port=port) for port in (8000, 8080)]
            assert got == ["main", 401 if is_exact else 404]
        assert set(warnings) == (set() if is_exact else {"open", "guarded"})
        return
    is_exact = router == "expressions" or (router, host) == ("traditional_compatible", "www")
    is_exact &= not served.dialect.is_before(3, 6)
    for named in ("", ":81"):
        got = await answer(served, f"http://www.shop.test{named}/", port=8080)
        assert got == (401 if is_exact else 404)
    for named in ("", ":80"):
        assert await answer(served, f"http://www.shop.test{named}/") == "main"
    if not served.is_traditional:
        assert warnings == {}
        return
    assert await answer(served, "http://www.shop.test:80/", port=8080) == 404
    assert await answer(served, "http://www.shop.test:30080/") == (401 if is_exact else "main")
    how = "is served on port 80 only" if is_exact else "answers 404 on every port but 80"
    warning = (
        f"Kong's {router} router cannot put HTTPRoute app/guarded before HTTPRoute app/open for requests "
        f"such as GET http://www.shop.test:81/: the latter lacks a guard, so it {how}. "
        "The expressions router can"
    )
    assert warnings == {"open": [warning], "guarded": [warning]}


@pytest.mark.parametrize("runs_lua", [True, False])
async def test_no_open_route_behind_the_first_answers_on_a_guarded_ingresss_port(served, runs_lua):
    await serve_on_two_ports(
        served,
        on_host("first", "www", to("main", matches=under("/a")), parents=PLAIN),
        on_host("second", "www", to("beta", matches=under("/a")), parents=PLAIN),
        m.ingress("guarded", "api", "www.shop.test", annotations=GUARDED),
        runs_lua=runs_lua,
    )
    on_own, on_other = [await answer(served, "http://www.shop.test/a", port=port) for port in (8000, 8080)]
    if is_early(served.dialect):
        assert (on_own, on_other) == (("main", 404) if runs_lua else (500, 500))
    elif served.dialect.router == "traditional" or served.dialect.is_before(3, 6):
        assert (on_own, on_other) == (("main", 404) if runs_lua or served.dialect.is_live else (401, 401))
    else:
        assert (on_own, on_other) == ("main", 401)


async def test_a_guarded_route_is_not_cut_for_a_better_open_one_on_another_port(served):
    canary = to("api", matches=under("/", method="GET", headers=[{"name": "x-beta", "value": "on"}]))
    warnings = await serve_on_two_ports(
        served,
        on_host("open", "www", to("main", matches=under("/a")), parents=PLAIN),
        on_host("guarded", "www", canary, parents=PLAIN + INNER, annotations=GUARDED),
    )
    refusal = 404 if is_early(served.dialect) else 401
    assert await answer(served, "http://www.shop.test/a", BETA, port=8080) == refusal
    assert set(warnings) == ({"open", "guarded"} if served.is_traditional else set())


@pytest.mark.parametrize("runs_lua", [True, False])
async def test_an_open_route_does_not_answer_for_a_host_that_its_listener_leaves_out(served, runs_lua):
    warnings = await serve_on_two_ports(
        served,
        on_host("open", "*", to("main", matches=under("/a")), parents=PLAIN + INNER),
        m.ingress("guarded", "api", annotations=GUARDED),
        listeners=[m.listener(f"own-{port}", port, hostname="own.shop.test") for port in (80, 81)],
        runs_lua=runs_lua,
    )
    got = [await answer(served, f"http://{host}.shop.test/a") for host in ("www", "own")]
    if served.is_traditional:
        assert got == (["main", 404] if runs_lua or served.dialect.is_live else [401, 401])
        assert all("GET http://own.shop.test/a: " in "".join(warnings[name]) for name in ("open", "guarded"))
    elif is_early(served.dialect):
        assert (got, set(warnings)) == ((["main", 404], set()) if runs_lua else ([500, 500], {"open"}))
    else:
        assert (got, warnings) == (["main", 401], {})


@pytest.mark.parametrize("annotations", [GUARDED, None], ids=["guarded", "open"])
async def test_an_older_route_on_a_wide_listener_beside_one_on_its_hosts_own_listener(served, annotations):
    own = [{"name": "gw", "sectionName": "own"}]
    warnings = await serve(
        served,
        on_host("wide", "own", to("main"), parents=PLAIN),
        on_host("own", None, to("api"), parents=own, annotations=annotations),
        listeners=[m.listener(), m.listener("own", hostname="own.shop.test")],
    )
    unguarded = "main" if served.is_traditional else "api"
    assert await answer(served, "http://own.shop.test/") == (401 if annotations else unguarded)
    told = {name for name in warnings if "such as GET http://own.shop.test/: " in warnings[name][0]}
    assert told == ({"wide", "own"} if served.is_traditional else set())


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/", "Prefix"), ("/pay", "Prefix"), ("/pay", "Exact"), ("/~/pa[y]", "ImplementationSpecific")],
)
async def test_a_guard_on_one_host_takes_nothing_from_a_wildcards_other_hosts(served, path, kind):
    await serve(
        served,
        m.ingress("canary", "beta", "*.shop.test", annotations=PUSHY),
        m.ingress("guarded", "api", "own.shop.test", path, kind, annotations=GUARDED),
    )
    assert await answer(served, "http://www.shop.test/pay", BETA) == "beta"
    assert await answer(served, "http://own.shop.test/pay") == 401
    for spelling in ("/pay", "//p%61y"):
        got = await answer(served, f"http://own.shop.test{spelling}", BETA)
        assert got == (404 if served.is_traditional else 401)
    if kind != "ImplementationSpecific" and path != "/":
        assert await answer(served, "http://own.shop.test/payroll", BETA) == "beta"


@pytest.mark.parametrize("rule", [to("beta"), redirect(hostname="new.test")], ids=["backend", "redirect"])
async def test_a_guarded_wildcard_for_https_leaves_a_hosts_plain_http_alone(served, rule):
    by_header = rule | {"matches": under("/", headers=[{"name": "x-beta", "value": "on"}])}
    await serve(
        served,
        on_host("canary", "www", by_header, parents=PLAIN),
        on_host("guarded", "*", to("api"), parents=SECURE, annotations=GUARDED),
    )
    expected = "beta" if "backendRefs" in rule else (302, "http://new.test/")
    assert await answer(served, "http://www.shop.test/", BETA) == expected
    assert await answer(served, "https://www.shop.test/", BETA) != "beta"
    assert await answer(served, "https://www.shop.test/") == 401


TOKEN = "/.well-known/acme-challenge/t0k"
SOLVERS = {
    "Ingress": m.ingress("solver", "beta", "www.shop.test", TOKEN, "ImplementationSpecific"),
    "HTTPRoute": on_host(
        "solver", "www", to("beta", matches=[{"path": {"type": "Exact", "value": TOKEN}}]), parents=PLAIN
    ),
}
TLS_ONLY = {"konghq.com/protocols": "https", "konghq.com/https-redirect-status-code": "301"}
SITES = {
    "Ingress": [m.ingress("site", "api", "www.shop.test", annotations=GUARDED | TLS_ONLY)],
    "HTTPRoute": [
        on_host("site", "www", to("api"), parents=SECURE, annotations=GUARDED),
        on_host("upgrade", "*", redirect(scheme="https", statusCode=301), parents=PLAIN),
    ],
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("site", SITES)
async def test_cert_managers_solver_beside_a_guarded_site_for_https(served, solver, site):
    warnings = await serve_on_two_ports(served, *SITES[site], SOLVERS[solver])
    assert await answer(served, f"http://www.shop.test{TOKEN}") == "beta"
    assert await answer(served, "http://www.shop.test/x") == (301, "https://www.shop.test/x")
    assert await answer(served, "https://www.shop.test/x") == 401
    # That router serves an HTTPRoute for plain HTTP over TLS too.
    is_told = served.dialect.router == "traditional" and solver == "HTTPRoute"
    assert set(warnings) == ({"solver", "site"} if is_told else set())


async def test_a_guarded_grpc_service_beside_an_open_canary_for_http(served):
    skip_before(3, 6, "gRPC beside HTTP/1 on a plain port")
    canary = to("beta", matches=under("/", headers=[{"name": "x-beta", "value": "on"}]))
    calls = to("api", matches=[{"method": {"service": "shop.Orders"}}])
    warnings = await serve(
        served,
        on_host("web", "www", to("main"), canary),
        on_host("orders", "www", calls, kind="GRPCRoute", annotations=GUARDED),
    )
    async with grpc.aio.insecure_channel(
        f"{served.kong.address}:8000", options=[("grpc.default_authority", "www.shop.test")]
    ) as channel:
        for metadata in ((), tuple(BETA.items())):
            call = channel.unary_unary("/shop.Orders/Get")(b"", metadata=metadata)
            assert await call.code() is grpc.StatusCode.UNAUTHENTICATED
    assert [await answer(served, "http://www.shop.test/", each) for each in (None, BETA)] == ["main", "beta"]
    assert warnings == {}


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
