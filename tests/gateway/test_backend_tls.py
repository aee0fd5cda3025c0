import pytest

from controlplane.model.backends import Service
from controlplane.model.tls import Certificate
from tests.gateway.support import CADDY, KONG, Translated, own_fleet_class, route, to, with_spec
from tests.sandbox import manifests as m
from tests.sandbox import pki
from tests.sandbox.waiting import eventually

CA = m.resource("v1", "ConfigMap", "ca", data={"ca.crt": pki.CA.cert_pem.bytes().decode()})
BASE = [m.gateway(), m.service("a"), m.httproute("r", "a"), CA]


def policy(name, hostname="a.test", section=None, ca="ca", kind="ConfigMap", **validation):
    target = {"group": "", "kind": "Service", "name": "a"} | ({"sectionName": section} if section else {})
    validation |= {"hostname": hostname, "caCertificateRefs": [{"group": "", "kind": kind, "name": ca}]}
    return m.resource(
        m.GATEWAY_API, "BackendTLSPolicy", name, spec={"targetRefs": [target], "validation": validation}
    )


def test_the_policy_for_a_port_wins_then_the_older():
    policies = (
        policy("whole", "whole.test"),
        policy("old", "old.test", "http"),
        policy("new", "new.test", "http"),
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
        (policy("p", ca="absent"), "!NoValidCACertificate", "!InvalidCACertificateRef"),
        (policy("p", kind="Pod"), "!NoValidCACertificate", "!InvalidKind"),
        (policy("p", subjectAltNames=[{"type": "URI", "uri": "spiffe://a"}]), "!Invalid", "ResolvedRefs"),
    ],
)
def test_nothing_is_sent_in_the_clear_under_a_policy_that_cannot_be_applied(broken, accepted, resolved):
    result = Translated(BASE, broken)
    assert result.reasons("BackendTLSPolicy", "p") == {"Accepted": accepted, "ResolvedRefs": resolved}
    assert [each.service for each in result.routes] == [None]


def test_a_route_cannot_have_kong_verify_another_name():
    rewrite = {"type": "URLRewrite", "urlRewrite": {"hostname": "other.test"}}
    result = Translated(BASE, policy("p"), route("HTTPRoute", "r", to("a", filters=[rewrite])))
    assert result.reasons("HTTPRoute", "r")["Accepted"] == "!UnsupportedValue"
    assert [each.service for each in result.routes] == [None]


def test_a_policy_that_no_route_of_ours_reaches_is_left_alone():
    assert Translated(m.gateway(), m.service("a"), CA, policy("p")).outcome("BackendTLSPolicy", "p") is None


def test_a_gateways_client_certificate_goes_to_its_own_fleet_alone():
    result = Translated(
        own_fleet_class(),
        m.gateway("plain"),
        with_spec(
            m.gateway("mutual", class_name="own"), tls={"backend": {"clientCertificateRef": {"name": "id"}}}
        ),
        [m.tls_secret("id", "client.test"), m.service("a"), CA, policy("p")],
        route("HTTPRoute", "r", to("a"), parents=[{"name": "mutual"}, {"name": "plain"}]),
        gateway_fleet_namespaces=frozenset(["app"]),
    )
    (certificate,) = result.entities(Certificate, "app/mutual")
    assert [each.client_certificate for each in result.entities(Service, "app/mutual")] == [certificate.name]
    assert result.entities(Certificate) == []


@pytest.mark.parametrize("proxy", [pytest.param("kong", marks=pytest.mark.kong), "caddy"])
async def test_a_real_proxy_verifies_the_backend(proxy, start_kong, start_caddy, start_echo):
    started = await (start_kong(flavour="expressions") if proxy == "kong" else start_caddy())
    echo = await start_echo("a", tls=pki.issue("a.test"))
    for hostname, status in (("a.test", 200), ("other.test", 502)):
        result = Translated(
            m.gateway(listeners=[m.listener(port=started.http_port)]),
            [m.backend("a", echo), m.httproute("r", "a"), CA, policy("p", hostname)],
            dialect=KONG if proxy == "kong" else CADDY,
        )
        (await started.load(result.build.body())).raise_for_status()

        async def answers(status=status):
            return (await started.request("/", host="public.test")).status_code == status

        await eventually(answers)
