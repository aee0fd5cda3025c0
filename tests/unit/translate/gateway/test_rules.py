from dataclasses import replace

import pytest

from controlplane.model.backends import Service, Upstream
from controlplane.model.routes import Path, Redirect
from controlplane.translate.core.outcome import Effect
from tests.support.gateway_api import CADDY, KONG, TRADITIONAL, Translated, route, to
from tests.support.sandbox import manifests as m

BASE = [m.gateway(), m.backend("a", "10.0.0.1"), m.backend("b", "10.0.0.2")]
PREFIX_REWRITE = {
    "type": "URLRewrite",
    "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/b"}},
}


def at(path, type_="PathPrefix", **more):
    return {"path": {"type": type_, "value": path}, **more}


def set_header(name, value):
    return {
        "type": "RequestHeaderModifier",
        "requestHeaderModifier": {"set": [{"name": name, "value": value}]},
    }


def extension(name, kind="KongPlugin"):
    return {
        "type": "ExtensionRef",
        "extensionRef": {"group": "configuration.konghq.com", "kind": kind, "name": name},
    }


def test_a_route_with_no_rules_has_the_specs_default_rule():
    bare = m.resource(m.GATEWAY_API, "HTTPRoute", "r", spec={"parentRefs": [{"name": "gw"}]})
    (served,) = Translated(BASE, bare).routes
    assert (served.match.path, served.service) == (Path("prefix", "/"), None)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (to("a", filters=[{"type": "RequestMirror"}]), "RequestMirror"),
        (to("a", filters=[{"type": "ExternalAuth"}]), "ExternalAuth"),
        (to("a", filters=[set_header("a", "b\r\nc: d")]), "control character"),
        (to("a", filters=[set_header("a", "1"), set_header("b", "2")]), "more than one"),
        (to("a", filters=[{"type": "RequestRedirect", "requestRedirect": {}}]), "backendRefs"),
        (to("a", filters=[PREFIX_REWRITE], matches=[at("/a", "Exact")]), "PathPrefix"),
        (to("a", {"name": "b", "port": 80, "filters": [set_header("a", "b")]}), "differ"),
        (to("a", matches=[at("/a"), at("/(", "RegularExpression")]), "/("),
        (to("a", retry={"attempts": 2}), "retry"),
        (to("a", sessionPersistence={}), "sessionPersistence"),
        (to("a", timeouts={"request": "1.5s"}), "duration"),
    ],
)
def test_what_cannot_be_done_is_refused_and_its_requests_get_500(rule, cause):
    result = Translated(BASE, route("HTTPRoute", "r", rule))
    assert result.reasons("HTTPRoute", "r")["Accepted"] == "!UnsupportedValue"
    (fault,) = result.outcome("HTTPRoute", "r").faults
    assert fault.effect is Effect.BROKEN and cause in fault.message
    assert [each.service for each in result.routes] == [None]


def test_a_guarded_rule_with_an_invalid_regex_refuses_the_paths_that_it_starts_with():
    rule = to("a", matches=[at("/admin/(", "RegularExpression")], filters=[extension("auth")])
    (served,) = Translated(BASE, route("HTTPRoute", "r", rule)).routes
    assert (served.match.path, served.service) == (Path("starts_with", "/admin/"), None)


@pytest.mark.parametrize(("router", "served"), [("traditional", True), ("expressions", False)])
def test_look_around_is_for_the_router_that_runs_it(router, served):
    rule = to("a", matches=[at("/a/(?!private)", "RegularExpression")])
    result = Translated(BASE, route("HTTPRoute", "r", rule), dialect=replace(KONG, router=router))
    assert any(each.service for each in result.routes) == served


def test_on_caddy_each_backend_can_have_its_own_filters():
    refs = (
        {"name": n, "port": 80, "weight": w, "filters": [set_header("To", n)]}
        for n, w in (("a", 1), ("b", 3))
    )
    result = Translated(BASE, route("HTTPRoute", "r", to(*refs)), dialect=CADDY)
    upstreams = {each.name: each.upstream for each in result.entities(Service)}
    assert [
        (each.share, each.handling.request_headers.set, upstreams[each.service])
        for each in sorted(result.routes, key=lambda each: each.precedence)
    ] == [(0.25, (("To", "a"),), "a.app.80.svc"), (1, (("To", "b"),), "b.app.80.svc")]


def test_an_invalid_backend_keeps_its_share_of_requests():
    weights = {"a": 1, "b": 2, "absent": 1}
    rule = to(*({"name": name, "port": 80, "weight": weight} for name, weight in weights.items()))
    result = Translated(BASE, route("HTTPRoute", "r", rule))
    assert result.reasons("HTTPRoute", "r") == {"Accepted": "Accepted", "ResolvedRefs": "!BackendNotFound"}
    assert result.routes[0].failing_share == 0.25
    first, second = result.entities(Upstream)[0].targets
    assert second.weight == 2 * first.weight


@pytest.mark.parametrize(
    ("reference", "reason"),
    [(extension("absent"), "!ExtensionRefNotFound"), (extension("x", "Other"), "!InvalidKind")],
)
def test_an_unresolved_extension_closes_its_rule_alone(reference, reason):
    plugin = m.resource("configuration.konghq.com/v1", "KongPlugin", "auth", plugin="key-auth")
    rules = [
        to("a", matches=[at(f"/{n}")], filters=f)
        for n, f in enumerate([[], [reference], [extension("auth")]])
    ]
    result = Translated(BASE, plugin, route("HTTPRoute", "r", *rules))
    assert result.reasons("HTTPRoute", "r")["ResolvedRefs"] == reason
    assert [(bool(each.service), [p.name for p in each.plugins]) for each in result.routes] == [
        (True, []),
        (False, []),
        (True, ["key-auth"]),
    ]


def test_a_redirect_takes_its_scheme_and_port_from_each_listener():
    gateway = m.gateway(listeners=[m.listener(port=8080), m.listener("https", 443, "HTTPS")])
    rule = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"hostname": "b.test"}}]}
    result = Translated(gateway, route("HTTPRoute", "r", rule))
    assert {(each.match.schemes, each.handling.redirect) for each in result.routes} == {
        (("http",), Redirect(302, "http", "b.test", 8080)),
        (("https",), Redirect(302, "https", "b.test", 443)),
    }


@pytest.mark.parametrize(
    ("dialect", "whole", "attempt", "retries"), [(KONG, None, 1500, 0), (CADDY, 1500, 60_000, None)]
)
def test_timeouts_belong_to_their_rule(dialect, whole, attempt, retries):
    timed = to("a", timeouts={"request": "1s500ms", "backendRequest": "1m"})
    result = Translated(BASE, route("HTTPRoute", "r", timed, to("a", matches=[at("/b")])), dialect=dialect)
    assert [each.handling.timeout_ms for each in result.routes] == [whole, None]
    assert [(each.read_timeout_ms, each.retries) for each in result.entities(Service)] == [
        (attempt, retries),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("dialect", "names"),
    [(KONG, ["_.test.0.0", "_.test.0.1", "_.test.1.0"]), (TRADITIONAL, ["0.0", "0.1", "0.0"])],
)
def test_routes_have_kics_names_for_the_router(dialect, names):
    rules = to("a", matches=[at("/a"), at("/b", method="GET")]), to("a", matches=[at("/c")])
    result = Translated(BASE, route("HTTPRoute", "r", *rules, hostnames=["*.test"]), dialect=dialect)
    by_path = sorted(result.routes, key=lambda each: each.match.path)
    assert [each.name for each in by_path] == [f"httproute.app.r.{name}" for name in names]
    assert [each.name for each in result.entities(Service)] == ["httproute.app.r.0"]


@pytest.mark.parametrize(
    ("combined", "names"),
    [
        (False, ["httproute.app.x.0", "httproute.app.y.0"]),
        (True, ["httproute.app.svc.app.a.80.1_app.b.80.1"]),
    ],
)
def test_routes_to_the_same_backends_share_a_service_and_its_upstream_on_request(combined, names):
    routes = route("HTTPRoute", "x", to("a", "b")), route("HTTPRoute", "y", to("b", "a"))
    result = Translated(BASE, routes, combined_services=combined)
    assert [each.name for each in result.entities(Service)] == names
    assert len(result.entities(Upstream)) == len(names)


def split(stable, canary, path="/"):
    weights = (("a", stable), ("b", canary))
    return to(*({"name": name, "port": 80, "weight": each} for name, each in weights), matches=[at(path)])


@pytest.mark.parametrize("kind", ["HTTPRoute", "GRPCRoute"])
def test_a_canary_step_keeps_the_upstreams_name(kind):
    steps = [(100, 0), (90, 10), (50, 50), (0, 100)]
    routes = (route(kind, "r", split(*step) | {"matches": []}) for step in steps)
    upstreams = [each for it in routes for each in Translated(BASE, it).entities(Upstream)]
    assert len({each.name for each in upstreams}) == 1
    assert len({each.targets for each in upstreams}) == len(steps)


def test_rules_that_weigh_the_same_backends_differently_keep_their_own_shares():
    def upstreams(*rules):
        result = Translated(BASE, route("HTTPRoute", "r", *rules))
        by_name = {each.name: each for each in result.entities(Upstream)}
        by_service = {each.name: by_name[each.upstream] for each in result.entities(Service)}
        return {each.match.path.value: by_service[each.service] for each in result.routes}

    before = upstreams(split(9, 1, "/x"), split(1, 3, "/y"), split(9, 1, "/z"))
    shares = {path: [target.weight for target in each.targets] for path, each in before.items()}
    assert shares == {"/x": [9, 1], "/y": [1, 3], "/z": [9, 1]}
    after = upstreams(to("a", matches=[at("/new")]), split(4, 1, "/x"), split(1, 1, "/y"))
    assert [after[path].name for path in ("/x", "/y")] == [before[path].name for path in ("/x", "/y")]


def test_a_grpc_service_outranks_a_method_which_outranks_nothing():
    methods = [{}, {"method": "LongMethodName"}, {"service": "s"}, {"service": "s", "method": "M"}]
    rules = [to("a", matches=[{"method": method}]) for method in methods]
    ranked = sorted(
        Translated(BASE, route("GRPCRoute", "r", *rules)).routes, key=lambda each: each.precedence
    )
    assert [each.match.path.value for each in ranked] == ["/s/M", "/s/", "/[^/]+/LongMethodName$", "/"]


def test_one_route_cannot_fill_a_fleets_config():
    rule = to("a", matches=[at(f"/{n}") for n in range(64)])
    result = Translated(BASE, route("HTTPRoute", "r", rule, hostnames=[f"h{n}.test" for n in range(200)]))
    assert "the limit is" in result.outcome("HTTPRoute", "r").faults[0].message
    assert result.routes == []
