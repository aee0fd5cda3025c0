import pytest

from controlplane.model.backends import Service
from controlplane.model.tls import Certificate
from tests.support.gateway_api import (
    BACKEND_CA,
    CADDY,
    Translated,
    backend_tls_policy,
    own_fleet_class,
    route,
    to,
    with_spec,
)
from tests.support.sandbox import manifests as m

BASE = [m.gateway(), m.service("a"), m.httproute("r", "a"), BACKEND_CA]


def test_the_policy_for_a_port_wins_then_the_older():
    policies = (
        backend_tls_policy("whole", "whole.test"),
        backend_tls_policy("old", "old.test", "http"),
        backend_tls_policy("new", "new.test", "http"),
    )
    result = Translated(BASE, policies, dialect=CADDY)
    (service,) = result.entities(Service)
    assert (service.protocol, service.tls_verify, service.tls_server_name) == ("https", True, "old.test")
    assert [result.reasons("BackendTLSPolicy", name)["Accepted"] for name in ("whole", "old", "new")] == [
        "Accepted",
        "Accepted",
        "!Conflicted",
    ]


@pytest.mark.parametrize(
    ("broken", "accepted", "resolved"),
    [
        (backend_tls_policy("p", ca="absent"), "!NoValidCACertificate", "!InvalidCACertificateRef"),
        (backend_tls_policy("p", kind="Pod"), "!NoValidCACertificate", "!InvalidKind"),
        (
            backend_tls_policy("p", subjectAltNames=[{"type": "URI", "uri": "spiffe://a"}]),
            "!Invalid",
            "ResolvedRefs",
        ),
    ],
)
def test_nothing_is_sent_in_the_clear_under_a_policy_that_cannot_be_applied(broken, accepted, resolved):
    result = Translated(BASE, broken)
    assert result.reasons("BackendTLSPolicy", "p") == {"Accepted": accepted, "ResolvedRefs": resolved}
    assert [each.service for each in result.routes] == [None]


def test_a_route_cannot_have_kong_verify_another_name():
    rewrite = {"type": "URLRewrite", "urlRewrite": {"hostname": "other.test"}}
    result = Translated(BASE, backend_tls_policy("p"), route("HTTPRoute", "r", to("a", filters=[rewrite])))
    assert result.reasons("HTTPRoute", "r")["Accepted"] == "!UnsupportedValue"
    assert [each.service for each in result.routes] == [None]


def test_a_policy_that_no_route_of_ours_reaches_is_left_alone():
    assert (
        Translated(m.gateway(), m.service("a"), BACKEND_CA, backend_tls_policy("p")).outcome(
            "BackendTLSPolicy", "p"
        )
        is None
    )


def test_a_gateways_client_certificate_goes_to_its_own_fleet_alone():
    result = Translated(
        own_fleet_class(),
        m.gateway("plain"),
        with_spec(
            m.gateway("mutual", class_name="own"), tls={"backend": {"clientCertificateRef": {"name": "id"}}}
        ),
        [m.tls_secret("id", "client.test"), m.service("a"), BACKEND_CA, backend_tls_policy("p")],
        route("HTTPRoute", "r", to("a"), parents=[{"name": "mutual"}, {"name": "plain"}]),
        gateway_fleet_namespaces=frozenset(["app"]),
    )
    (certificate,) = result.entities(Certificate, "app/mutual")
    assert [each.client_certificate for each in result.entities(Service, "app/mutual")] == [certificate.name]
    assert result.entities(Certificate) == []
