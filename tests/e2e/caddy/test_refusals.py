from dataclasses import replace
from datetime import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from controlplane.model.origin import Sensitive
from controlplane.model.plugins import Consumer
from controlplane.model.routes import HeaderChanges, Path, StreamRoute
from controlplane.model.tls import Certificate, Sni
from controlplane.proxies.caddy.render import unsupported
from dataplane_client.caddy import CaddyClient
from dataplane_client.errors import ConfigRejected
from tests.support.caddy_entities import DIALECT, ORIGIN, PLUGIN, backend, render, route, serve
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

NAMED = x509.Name.from_rfc4514_string("CN=a.test")


def certificate(*, curve=ec.SECP256R1, subject=NAMED, uri=None):
    key = ec.generate_private_key(curve())
    start, end = datetime(2020, 1, 1), datetime(2120, 1, 1)
    builder = x509.CertificateBuilder(NAMED, subject, key.public_key(), 1, start, end)
    if uri:
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri)]), False
        )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    chain = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    return Certificate("odd", ORIGIN, chain.decode(), Sensitive(private.decode()))


def service(**fields):
    return backend("a", **fields)[0]


REFUSED = {
    "plugin 'key-auth'": [PLUGIN, route(plugins=(PLUGIN,)), service(plugins=(PLUGIN,))],
    "RE2": [route(path=Path("regex", regex)) for regex in ("/(?!a)", r"/(a)\1", "/a)(b", r"/\Qa")],
    "client certificate": [service(client_certificate="c")],
    "depth": [service(tls_verify=True, tls_verify_depth=2)],
    "cannot speak tcp": [service(protocol="tcp")],
    "wildcard": [route(request_headers=HeaderChanges(remove=("x-*",)))],
    "Punycode": [route("xn--a-.test")],
    "streams": [StreamRoute("s", ORIGIN, "tcp", (), "a")],
    "consumers": [Consumer("c", ORIGIN)],
    "P-256": [certificate(curve=ec.SECP256K1)],
    "common name": [certificate(subject=x509.Name([]))],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_is_named(cause):
    for entity in REFUSED[cause]:
        assert cause in unsupported(DIALECT, entity)


async def test_their_neighbours_are_served(caddy):
    entities = [
        route("xn--bcher-kva.test", Path("regex", r"(?i)/(?P<a>\pL)\\C\p{Lu}")),
        route(plugins=(replace(PLUGIN, enabled=False),)),
        certificate(curve=ec.SECP521R1),
    ]
    assert [unsupported(DIALECT, entity) for entity in entities] == [None] * len(entities)
    await serve(caddy, entities, Sni("a.test", "odd"))


async def test_a_rejected_certificate_is_named(caddy):
    entities = [certificate(uri="https://a b"), Sni("a.test", "odd")]
    async with CaddyClient(caddy.admin_url) as client:
        with pytest.raises(ConfigRejected, match="Caddy rejected the certificate 'odd': x509: ") as caught:
            await client.push(render(entities).body)
    assert "a b" not in str(caught.value)


async def test_a_certificate_that_only_caddy_refuses_costs_no_other_object(
    kube, fleet, caddy, a, start_fleetgate
):
    await caddy.restart()
    odd = certificate(uri="https://a b")
    await fleet.publish(caddy)
    await kube.apply(
        m.ingress_class(),
        m.backend("a", a),
        m.secret("odd", {"tls.crt": odd.chain, "tls.key": odd.key.value}, "kubernetes.io/tls"),
        m.ingress("odd", "a", "odd.test", tls_secret="odd"),
        m.tls_secret("good", "good.test"),
        m.ingress("good", "a", "good.test", tls_secret="good"),
    )
    await start_fleetgate(*fleet.flags)
    answer = await eventually(lambda: caddy.request("/", host="good.test", tls=True, verify=True))
    assert answer.json()["name"] == "a"
