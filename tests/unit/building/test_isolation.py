"""What one object holds, or a bug that it brings on, stays with that object."""

import json

import pytest

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.proxies.kong import lowering as kong
from controlplane.resources.base import Key
from tests.support.gateway_api import Translated, route, to
from tests.support.sandbox import manifests as m

KONG = "configuration.konghq.com/v1"
OURS = {"kubernetes.io/ingress.class": "kong"}


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


def causes(result, key):
    return " ".join(problem.message for problem in result.build.outcomes[key].faults)


@pytest.mark.parametrize("kind", ["KongPlugin", "KongClusterPlugin"])
def test_a_config_of_any_depth_is_refused_and_closes_its_routes(kind):
    meta = {"annotations": OURS, "labels": {"global": "true"}} if kind == "KongClusterPlugin" else {}
    plugin = m.resource(KONG, kind, "p", plugin="cors", config=nested(300), **meta)
    result = Translated(plugin, m.service("s"), m.ingress("i", "s", annotations={"konghq.com/plugins": "p"}))
    assert "nested more than 32 deep" in causes(result, Key("Ingress", "app", "i"))
    assert [each.service for each in result.routes] == [None]


def test_a_vault_of_any_depth_is_refused():
    spec = {"backend": "env", "prefix": "mine", "config": nested(300)}
    result = Translated(m.resource(f"{KONG}alpha1", "KongVault", "v", annotations=OURS, spec=spec))
    assert "nested more than 32 deep" in causes(result, Key("KongVault", "", "v"))


def test_a_bug_in_checking_one_route_closes_it_and_quotes_nothing(monkeypatch):
    def unsupported(_dialect, entity):
        if isinstance(entity, Route) and entity.origin.key.name == "bad" and entity.service:
            raise ValueError("hunter2")

    monkeypatch.setattr(kong, "unsupported", unsupported)
    result = Translated(m.service("s"), m.ingress("bad", "s", path="/bad"), m.ingress("good", "s"))
    cause = causes(result, Key("Ingress", "app", "bad"))
    assert "Fleetgate failed on it (ValueError" in cause
    assert "hunter2" not in cause
    assert {each.origin.key.name: bool(each.service) for each in result.routes} == {
        "bad": False,
        "good": True,
    }


@pytest.mark.parametrize("router", ["traditional", "traditional_compatible"])
def test_a_tls_route_may_have_several_hostnames_on_the_traditional_routers(router):
    listener = {"name": "tls", "port": 9443, "protocol": "TLS", "tls": {"mode": "Passthrough"}}
    secure = route("TLSRoute", "r", to("s"), hostnames=["a.test", "b.test"])
    result = Translated(
        m.gateway("gw", [listener]), m.service("s"), secure, dialect=Dialect("kong", router, (3, 9))
    )
    routes = [each for each in json.loads(result.build.body())["routes"] if "snis" in each]
    assert sorted(each["snis"] for each in routes) == [["a.test"], ["b.test"]]
    assert len({each["name"] for each in routes}) == len({each["id"] for each in routes}) == 2
