"""A canary with no endpoints, and one that cannot be served beside the stable backend."""

from dataclasses import replace

import pytest

from controlplane.model.backends import Service
from controlplane.model.routes import Route
from controlplane.translate.core.outcome import Effect
from tests.support import objects
from tests.support.filters import backend_ref, request_headers, under
from tests.support.gateway_api import CADDY, KONG, route, to
from tests.support.sandbox import manifests as m
from tests.support.world import World

LIVE = replace(KONG, live_protocol=1)
DIALECTS = {"stock": KONG, "plugin": LIVE, "caddy": CADDY}
LANE = request_headers(set={"Lane": "b"})
H2C = [m.service("b", [m.port("http", 80, 8080, app_protocol="kubernetes.io/h2c")])]
KEY = objects.plugin("key", "key-auth")


def canary(weight, *filters, annotations=None, **fields):
    rule = to(backend_ref("a", 100 - weight), backend_ref("b", weight, *filters), **fields)
    return route("HTTPRoute", "web", rule, annotations=annotations)


def world_of(dialect, *manifests):
    base = [m.gateway_class(), m.gateway(), objects.backend("a"), objects.backend("b")]
    return World(base, manifests, dialect=DIALECTS[dialect])


def outcome(world):
    return world.outcome("web", "HTTPRoute")


def said(world):
    return world.problems("web", "HTTPRoute")


def unmet(world):
    return {each.type: each.reason for each in outcome(world).report.parents[0].conditions if not each.status}


@pytest.mark.parametrize("filters", [(), (LANE,)], ids=["alike", "apart"])
@pytest.mark.parametrize("dialect", ["plugin", "caddy"])
def test_a_route_names_the_backend_that_is_passed_over_for_as_long_as_it_is(dialect, filters):
    world = world_of(dialect, canary(25, *filters), m.backend("b"))
    version = outcome(world).version
    assert unmet(world) == {"BackendsAvailable": "NoEndpoints"}
    assert said(world).startswith("warning: Service default/b has no ready endpoint for port 80")
    assert [each.share for each in world.entities(Route)] == [1]

    world.apply(objects.backend("b"))
    assert (unmet(world), said(world), outcome(world).version) == ({}, "", version)


@pytest.mark.parametrize(("weight", "emptied"), [(0, "b"), (100, "a"), (25, "ab")])
def test_nothing_is_said_where_no_share_goes_elsewhere(weight, emptied):
    world = world_of("stock", canary(weight), map(m.backend, emptied))
    assert (unmet(world), said(world)) == ({}, "")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_only_the_first_and_last_endpoint_have_the_route_translated_again(dialect):
    def steps(*addresses):
        return world.apply(m.endpoint_slice("b", addresses))

    world = world_of(dialect, canary(25))
    before = outcome(world)
    moved = steps("10.0.0.8", "10.0.0.9")
    assert outcome(world) is before
    assert steps() > moved


def test_timeouts_and_retries_that_differ_are_served_with_the_most_cautious():
    tuned = objects.backend("a", read_timeout="120000", connect_timeout="100", retries="9")
    world = world_of("stock", canary(0), tuned, objects.backend("b", retries="1"))
    assert said(world) == ""
    world.apply(canary(10))
    (service,) = world.entities(Service)
    assert (service.read_timeout_ms, service.connect_timeout_ms, service.retries) == (120_000, 60_000, 1)
    assert not outcome(world).faults and "longest timeouts" in said(world)


@pytest.mark.parametrize(
    ("dialect", "filters", "more"),
    [
        ("stock", [], objects.backend("b", path="/v2")),
        ("stock", [], [objects.backend("b", plugins="key"), KEY]),
        ("stock", [], H2C),
        ("stock", [LANE], []),
        ("plugin", [], objects.backend("b", plugins="missing")),
        ("caddy", [], [objects.backend("b", plugins="key"), KEY]),
    ],
)
def test_a_canary_that_cannot_be_served_is_warned_of_and_then_leaves_the_route_as_it_was(
    dialect, filters, more
):
    world = world_of(dialect, canary(0, *filters), more).accept()
    served = world.entities(Route)
    assert "b cannot be given a weight" in said(world) and not outcome(world).faults
    for weight in (10, 20):
        world.apply(canary(weight, *filters))
        assert world.accept().entities(Route) == served and served[0].service
        assert {each.effect for each in outcome(world).faults} == {Effect.BROKEN}


def test_a_backend_that_joins_a_rule_is_a_raise_but_one_in_a_new_rule_is_closed():
    world = world_of("stock", route("HTTPRoute", "web", to("a")), objects.backend("b", plugins="missing"))
    served = world.accept().entities(Route)
    world.apply(canary(10))
    assert world.entities(Route) == served and outcome(world).fallback
    world.apply(route("HTTPRoute", "web", to("a"), to("b", matches=under("/admin"))))
    assert len(world.entities(Route)) > len(served) and not outcome(world).fallback


def test_a_stream_route_is_kept_too():
    def stream(weight):
        return route("TCPRoute", "db", to(backend_ref("a", 100 - weight), backend_ref("b", weight)))

    gateway = m.gateway(listeners=[m.listener("db", 9000, "TCP")])
    world = world_of("plugin", gateway, stream(0), objects.backend("b", protocol="tls")).accept()
    assert "b cannot be given a weight" in world.problems("db", "TCPRoute")
    world.apply(stream(10))
    assert world.outcome("db", "TCPRoute").fallback


MISSING = {"group": "configuration.konghq.com", "kind": "KongPlugin", "name": "missing"}


@pytest.mark.parametrize(
    "edit",
    [
        canary(10, annotations=objects.annotated({"plugins": "missing"})),
        canary(10, filters=[{"type": "ExtensionRef", "extensionRef": MISSING}]),
        [canary(10), objects.backend("a", plugins="missing")],
    ],
    ids=["annotation", "filter", "service"],
)
def test_a_guard_that_comes_with_the_raise_still_closes_the_route(edit):
    world = world_of("plugin", canary(0)).accept()
    world.apply(edit)
    assert world.is_closed
