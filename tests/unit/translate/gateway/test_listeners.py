import pytest

from controlplane.model.dialect import Dialect, Listen
from controlplane.model.tls import Certificate, Listener, Sni
from controlplane.resources.base import Key
from tests.support.gateway_api import CADDY, PUBLISHED, Translated, listener_set, reference_grant, with_spec
from tests.support.sandbox import manifests as m

PROXY = m.service("proxy", [m.port("http", 80, 8000), m.port("https", 443, 8443), m.port("db", 5432, 9000)])
LISTENING = Dialect(
    "kong", "expressions", (3, 9), listens=(Listen(8000, "http"), Listen(8443, "https"), Listen(9000, "tcp"))
)
SETS_ALLOWED = {"allowedListeners": {"namespaces": {"from": "Same"}}}


@pytest.mark.parametrize(
    ("port", "protocol", "reason"),
    [
        (80, "HTTP", "Accepted"),
        (5432, "TCP", "Accepted"),
        (81, "HTTP", "!PortUnavailable"),
        (80, "UDP", "!PortUnavailable"),
        (443, "HTTP", "!UnsupportedProtocol"),
        (80, "SCTP", "!UnsupportedProtocol"),
    ],
)
def test_a_listener_needs_a_published_port_that_speaks_its_protocol(port, protocol, reason):
    gateway = m.gateway(listeners=[m.listener("l", port, protocol)])
    result = Translated(PROXY, gateway, dialect=LISTENING, default_fleet=PUBLISHED)
    assert result.reasons("Gateway", "gw", "l")["Accepted"] == reason


def test_caddy_listens_on_the_publish_services_target_ports_named_ones_too():
    service = m.service("proxy", [m.port("web", 80, "web"), m.port("proxy-tls", 9443, 8443)])
    pods = m.endpoint_slice("proxy", ["10.0.0.1"], ports=[{"name": "web", "port": 8000}])
    result = Translated(service, pods, dialect=CADDY, default_fleet=PUBLISHED)
    assert result.entities(Listener) == [Listener(8000, "http"), Listener(8443, "https")]


def test_a_gateway_cannot_change_what_a_shared_caddy_port_speaks():
    gateway = m.gateway(listeners=[m.listener("l", 80, "HTTPS")])
    result = Translated(PROXY, gateway, dialect=CADDY, default_fleet=PUBLISHED)
    assert result.reasons("Gateway", "gw", "l")["Accepted"] == "!UnsupportedProtocol"
    assert Listener(8000, "http") in result.entities(Listener)


def test_no_listener_wins_a_conflict_within_a_gateway():
    listeners = [
        m.listener("a", 80, hostname="same.test"),
        m.listener("b", 80, hostname="same.test"),
        m.listener("c", 81),
        m.listener("d", 81, "TCP"),
        m.listener("e", 80, "UDP"),
    ]
    result = Translated(m.gateway(listeners=listeners))
    assert [result.reasons("Gateway", "gw", name)["Conflicted"] for name in "abcde"] == [
        *["HostnameConflict"] * 2,
        *["ProtocolConflict"] * 2,
        "!NoConflicts",
    ]
    assert result.reasons("Gateway", "gw")["Accepted"] == "ListenersNotValid"


def test_the_gateway_then_the_older_listener_set_wins_a_conflict():
    shared = m.listener("shared", hostname="shared.test")
    result = Translated(
        with_spec(m.gateway(), **SETS_ALLOWED),
        listener_set("older", shared, m.listener("tcp", 80, "TCP")),
        listener_set("newer", shared),
        listener_set(
            "foreign", m.listener(port=81), gateway={"name": "gw", "namespace": "app"}, namespace="b"
        ),
    )
    assert result.reasons("ListenerSet", "older", "shared")["Accepted"] == "Accepted"
    assert result.reasons("ListenerSet", "older", "tcp")["Accepted"] == "!ProtocolConflict"
    assert result.reasons("ListenerSet", "newer", "shared")["Accepted"] == "!HostnameConflict"
    assert result.reasons("ListenerSet", "newer")["Accepted"] == "!ListenersNotValid"
    assert result.reasons("ListenerSet", "foreign")["Accepted"] == "!NotAllowed"
    assert result.outcome("Gateway", "gw").report.attached_listener_sets == 1


def test_an_unusable_certificate_stops_only_its_own_listener():
    listeners = [
        m.listener(),
        m.listener("good", 443, "HTTPS", "good.test", secret="good"),
        m.listener("bad", 443, "HTTPS", "bad.test", secret="absent"),
    ]
    result = Translated(m.gateway(listeners=listeners), m.tls_secret("good", "good.test"), m.httproute("r"))
    assert result.reasons("Gateway", "gw", "bad")["ResolvedRefs"] == "!InvalidCertificateRef"
    assert result.reasons("Gateway", "gw", "bad")["Programmed"] == "!Invalid"
    assert [sni.name for sni in result.entities(Sni)] == ["good.test"]
    assert {(each.match.host and each.match.host.name, each.match.schemes) for each in result.routes} == {
        (None, ("http",)),
        ("good.test", ("https",)),
    }


@pytest.mark.parametrize(
    ("grant", "granted"),
    [
        (reference_grant("Gateway", "app", "Secret", "vault"), True),
        (reference_grant("Gateway", "app", "Secret", "vault", "cert"), True),
        (reference_grant("Gateway", "app", "Secret", "vault", "other"), False),
        (reference_grant("Gateway", "other", "Secret", "vault"), False),
        (reference_grant("ListenerSet", "app", "Secret", "vault"), False),
        (reference_grant("Gateway", "app", "Service", "vault"), False),
        (reference_grant("Gateway", "app", "Secret", "app"), False),
    ],
)
def test_another_namespaces_certificate_needs_exactly_its_grant(grant, granted):
    tls = {"certificateRefs": [{"name": "cert", "namespace": "vault"}]}
    gateway = m.gateway(listeners=[m.listener("l", 443, "HTTPS", tls=tls)])
    result = Translated(gateway, m.tls_secret("cert", "a.test", namespace="vault"), grant)
    assert result.reasons("Gateway", "gw", "l")["ResolvedRefs"] == (
        "ResolvedRefs" if granted else "!RefNotPermitted"
    )
    assert len(result.entities(Certificate)) == granted


@pytest.mark.parametrize(("address", "programmed"), [("192.0.2.1", None), ("192.0.2.2", "!AddressNotUsable")])
def test_a_gateway_can_ask_only_for_an_address_that_its_fleet_has(address, programmed):
    proxy = PROXY | {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    result = Translated(
        proxy, with_spec(m.gateway(), addresses=[{"value": address}]), default_fleet=PUBLISHED
    )
    assert result.reasons("Gateway", "gw").get("Programmed") == programmed


def test_other_gateways_and_their_routes_are_left_alone():
    result = Translated(
        m.gateway_class("theirs", controller="example.com/other"),
        [m.gateway("chosen"), m.gateway("skipped"), m.gateway("foreign", class_name="theirs")],
        [m.httproute(name, gateway=name) for name in ("chosen", "skipped", "foreign", "absent")],
        gateway_to_reconcile=Key("Gateway", "app", "chosen"),
    )
    assert [key.name for key in result.build.outcomes] == ["chosen", "kong", "chosen"]
