import pytest

from controlplane.model.routes import Host
from controlplane.proxies.drivers import DRIVERS
from controlplane.resources.base import Key
from controlplane.translate import judge
from controlplane.translate.core.options import Options
from controlplane.translate.translator import Translator
from tests.support.gateway_api import (
    CADDY,
    FROM_ALL,
    KONG,
    PUBLISHED,
    TRADITIONAL,
    Translated,
    resources,
    route,
)
from tests.support.sandbox import manifests as m


@pytest.mark.parametrize(
    ("listener", "hostnames", "served"),
    [
        (None, [], [None]),
        ("a.test", [], ["a.test"]),
        ("a.test", ["*.test"], ["a.test"]),
        ("*.test", ["a.b.test", "test", "a.other"], ["a.b.test"]),
        ("*.a.test", ["*.test"], ["*.a.test"]),
        ("*.a.test", ["a.test", "ba.test"], []),
    ],
)
def test_a_route_serves_the_hostnames_that_it_shares_with_a_listener(listener, hostnames, served):
    result = Translated(
        m.gateway(listeners=[m.listener(hostname=listener)]), m.httproute("r", hostnames=hostnames)
    )
    assert [each.match.host and each.match.host.name for each in result.routes] == served
    assert result.reasons("HTTPRoute", "r")["Accepted"] == (
        "Accepted" if served else "!NoMatchingListenerHostname"
    )


def selector(operator, *values):
    requirement = {"key": "team", "operator": operator, "values": list(values)}
    return {"namespaces": {"from": "Selector", "selector": {"matchExpressions": [requirement]}}}


@pytest.mark.parametrize(
    ("allowed", "reference", "reason"),
    [
        ({}, {}, "!NotAllowedByListeners"),
        (FROM_ALL["allowedRoutes"], {}, "Accepted"),
        (FROM_ALL["allowedRoutes"], {"sectionName": "http", "port": 81}, "!NoMatchingParent"),
        (FROM_ALL["allowedRoutes"] | {"kinds": [{"kind": "GRPCRoute"}]}, {}, "!NotAllowedByListeners"),
        (selector("In", "red"), {}, "Accepted"),
        (selector("NotIn", "red"), {}, "!NotAllowedByListeners"),
        (selector("Exists"), {}, "Accepted"),
        (selector("DoesNotExist"), {}, "!NotAllowedByListeners"),
    ],
)
def test_a_listener_says_which_routes_may_attach(allowed, reference, reason):
    result = Translated(
        m.resource("v1", "Namespace", "team", labels={"team": "red"}),
        m.gateway(listeners=[m.listener(allowedRoutes=allowed)]),
        m.httproute("r", gateway={"name": "gw", "namespace": "app"} | reference, namespace="team"),
    )
    assert result.reasons("HTTPRoute", "r")["Accepted"] == reason
    (parent,) = result.outcome("HTTPRoute", "r").report.parents
    assert len(parent.listeners) == len(result.routes) == (reason == "Accepted")


@pytest.mark.parametrize(
    ("dialect", "hosts"),
    [
        (CADDY, {(Host("*.test"), (Host("a.test"),))}),
        # It serves both, and needs to know what it should have left out.
        (TRADITIONAL, {(Host(name), (Host("a.test"),)) for name in ("*.test", "a.test")}),
    ],
)
def test_a_more_specific_listener_keeps_its_hosts_where_the_router_can_leave_them_out(dialect, hosts):
    gateway = m.gateway(listeners=[m.listener("any"), m.listener("a", hostname="a.test")])
    wide = m.httproute("r", gateway={"name": "gw", "sectionName": "any"}, hostnames=["*.test", "a.test"])
    result = Translated(gateway, wide, dialect=dialect)
    assert {(each.match.host, each.match.except_hosts) for each in result.routes} == hosts


def test_ports_are_matched_only_by_a_route_that_is_not_on_all_of_them():
    result = Translated(
        m.service("proxy", [m.port("a", 80, 8000), m.port("b", 8080, 8001)]),
        m.gateway(listeners=[m.listener("a", 80), m.listener("b", 8080)]),
        m.httproute("both"),
        m.httproute("one", gateway={"name": "gw", "port": 8080}),
        default_fleet=PUBLISHED,
    )
    assert [each.match.ports for each in result.routes] == [(), ((8080, 8001),)]


def test_caddy_refuses_stream_listeners_and_so_their_routes():
    gateway = m.gateway(listeners=[m.listener("tcp", 9000, "TCP")])
    result = Translated(gateway, route("TCPRoute", "r", {}), dialect=CADDY)
    assert result.reasons("Gateway", "gw", "tcp")["Accepted"] == "!UnsupportedProtocol"
    assert result.reasons("TCPRoute", "r")["Accepted"] == "!NotAllowedByListeners"


def test_a_change_translates_only_the_objects_that_it_concerns(monkeypatch):
    translated = []
    for kind, translate in judge.TRANSLATORS.items():

        def spy(view, resource, translate=translate):
            translated.append(resource.key)
            return translate(view, resource)

        monkeypatch.setitem(judge.TRANSLATORS, kind, spy)
    translator = Translator(Options(), DRIVERS["kong"].lowering(KONG))

    def apply(*manifests):
        translated.clear()
        translator.apply({each.key: each for each in resources(manifests)})
        list(translator.view.settle())
        return [key for key in translated if key.kind != "Secret"]

    gateway = m.gateway(listeners=[m.listener("https", 443, "HTTPS", secret="cert")])
    apply(m.gateway_class(), gateway, m.tls_secret("cert", "a.test"), m.service("a"), m.httproute("old", "a"))
    assert apply(m.httproute("new", "a")) == [Key("HTTPRoute", "app", "new")]
    assert apply(m.tls_secret("cert", "a.test")) == [Key("Gateway", "app", "gw")]
