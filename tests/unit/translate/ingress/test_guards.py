"""Guards that must hold, and manifests that must mean what they do to KIC, in the less common places."""

import json

import pytest

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route, StreamRoute
from controlplane.proxies.drivers import ASSUMED
from tests.support.objects import (
    annotated,
    backend,
    cluster_plugin,
    ingress,
    plugin,
    regex_ingress,
    tcp_ingress,
)
from tests.support.sandbox import manifests as m
from tests.support.world import World

TRADITIONAL = Dialect("kong", "traditional", (3, 9))


def served(world):
    return {tuple(each.match.path): each.service for each in world.entities(Route)}


@pytest.mark.parametrize(
    ("dialect", "pattern"),
    [(TRADITIONAL, "/admin/\\d+%"), (ASSUMED["kong"], "/admin/\\Q1\\E"), (ASSUMED["caddy"], "/admin/\\C")],
)
def test_a_guarded_regex_that_only_the_proxy_cannot_run_closes_its_start(dialect, pattern):
    objects = [backend(), plugin("auth", "key-auth"), ingress("root")]
    root = {("prefix", "/"): "default.a.80"}
    guarded = World(objects, regex_ingress("web", pattern, plugins="auth"), dialect=dialect)
    assert served(guarded) == root | {("starts_with", "/admin/"): None}
    assert min(guarded.entities(Route), key=lambda each: each.precedence).service is None
    assert served(World(objects, regex_ingress("web", pattern), dialect=dialect)) == root


def test_a_header_regex_may_look_around_on_the_traditional_router():
    objects = [backend(), ingress(**{"konghq.com/headers.x-tier": "~*^(?!free)"})]
    assert World(objects, dialect=TRADITIONAL).problems() == ""
    assert World(objects).is_closed


def test_a_stream_under_a_plugin_that_authenticates_http_is_closed():
    def upstream(world):
        (route,) = world.entities(StreamRoute)
        return next(each.upstream for each in world.entities(Service) if each.name == route.service)

    objects = [backend(), plugin("auth", "key-auth"), plugin("ips", "ip-restriction", {"allow": ["::1"]})]
    assert upstream(World(objects, tcp_ingress("ips"))) == "a.default.80.svc"
    world = World(objects, tcp_ingress("auth"))
    assert upstream(world) == "no-backends.invalid"
    assert "cannot guard a stream" in world.problems(kind="TCPIngress")


@pytest.mark.parametrize(("given", "loaded"), [([], ["http", "https"]), (["tcp"], ["tcp"])])
def test_a_global_plugin_runs_on_streams_only_if_it_says_so(given, loaded):
    world = World(
        cluster_plugin("ips", "ip-restriction", {"allow": ["::1"]}, is_global=True, protocols=given)
    )
    assert [each["protocols"] for each in json.loads(world.series.config.body)["plugins"]] == [loaded]


@pytest.mark.parametrize("dialect", [TRADITIONAL, ASSUMED["kong"]])
def test_the_redirect_status_holds_for_a_route_that_its_listener_limits_to_https(dialect):
    world = World(
        backend(),
        m.gateway_class(),
        m.gateway(listeners=[m.listener("https", 443, "HTTPS", secret="tls")]),
        m.tls_secret("tls", "a.test"),
        m.httproute("web", "a", annotations={"konghq.com/https-redirect-status-code": "308"}),
        dialect=dialect,
    )
    (route,) = (each for each in json.loads(world.series.config.body)["routes"] if "service" in each)
    assert (route["protocols"], route["https_redirect_status_code"]) == (["https"], 308)
    assert "net.protocol" not in route.get("expression", "")


@pytest.mark.parametrize(("path", "path_type"), [("/~/admin/\\d", "Prefix"), ("/admin/.*", "Exact")])
def test_a_guarded_path_that_kic_reads_as_a_regex_does_not_fall_through(path, path_type):
    objects = [backend(), plugin("auth", "key-auth"), ingress("root")]
    literal = dict.fromkeys([("prefix", "/"), (path_type.lower(), path)], "default.a.80")
    guarded = World(objects, ingress("web", path, path_type, plugins="auth"))
    assert served(guarded) == literal | {("starts_with", "/admin/"): None}
    unguarded = World(objects, ingress("web", path, path_type))
    assert served(unguarded) == literal
    assert "needs ImplementationSpecific" in unguarded.problems()


def regex_route(pattern, **annotations):
    rule = {
        "matches": [{"path": {"type": "RegularExpression", "value": pattern}}],
        "backendRefs": [{"name": "a", "port": 80}],
    }
    route = m.httproute("web", rules=[rule], annotations=annotated(annotations))
    return [backend(), plugin("auth", "key-auth"), m.gateway_class(), m.gateway(), route]


def test_an_httproute_may_look_around_on_the_traditional_router():
    world = World(regex_route("/api/(?!internal)"), dialect=TRADITIONAL)
    assert served(world) == {("regex", "/api/(?!internal)"): "httproute.default.web.0"}


def test_a_guarded_httproute_with_a_bad_regex_closes_its_start():
    assert served(World(regex_route("^/admin/(", plugins="auth"))) == {("starts_with", "/admin/"): None}
    assert served(World(regex_route("^/admin/("), backend(plugins="auth"))) == {
        ("starts_with", "/admin/"): None
    }
    assert served(World(regex_route("^/admin/("))) == {}
