import contextlib
import ssl

import httpx
import pytest
import trustme
from cryptography import x509

from controlplane.model.origin import Sensitive
from controlplane.model.tls import CaCertificate, Certificate, Listener, Sni
from dataplane_client.caddy import CaddyClient
from tests.support.caddy_entities import ORIGIN, backend, render, route, serve
from tests.support.sandbox import pki


def certificate(name, *hosts):
    issued = pki.issue(*hosts)
    return Certificate(name, ORIGIN, issued.cert_pem, Sensitive(issued.key_pem))


async def assert_served(caddy, expected):
    for host, wanted in expected.items():
        assert await caddy.served_certificate(host) == x509.load_pem_x509_certificate(
            wanted.chain.encode()
        ), host


async def test_the_server_name_picks_the_certificate_whatever_names_it_holds(caddy):
    exact, rival = (
        certificate("exact", "unrelated.test"),
        certificate("rival", "a.test", "*.a.test", "*.test"),
    )
    wild, deep, default = (certificate(name, "*.a.test") for name in ("wild", "deep", "default"))
    names = {
        "a.test": exact,
        "x.a.test": exact,
        "b.test": rival,
        "*.a.test": wild,
        "*.b.a.test": deep,
        "*": default,
    }
    await serve(caddy, exact, rival, wild, deep, default, [Sni(host, to.name) for host, to in names.items()])
    await assert_served(
        caddy,
        {"a.test": exact, "X.a.test": exact, "y.a.test": wild, "y.z.a.test": wild, "y.b.a.test": deep}
        | {"b.test": rival, "c.test": default, "": default},
    )


async def test_a_renewed_certificate_replaces_the_old_one(caddy):
    for _ in range(2):
        current = certificate("c", "a.test")
        await serve(caddy, current, Sni("a.test", "c"))
        await assert_served(caddy, {"a.test": current})


async def test_an_unknown_name_gets_no_certificate_and_none_is_obtained(caddy, a):
    await serve(caddy, certificate("c", "a.test"), Sni("a.test", "c"), route("b.test"), backend("a", a))
    with pytest.raises(OSError):
        await caddy.served_certificate("b.test")
    assert (await caddy.request("/", host="b.test")).status_code == 200
    assert "tls.obtain" not in caddy.logs


async def test_a_port_verifies_its_clients(caddy, a):
    authority = trustme.CA()
    trusted = (authority.cert_pem.bytes().decode(),)
    listeners = [
        Listener(8443, "https"),
        Listener(9001, "https", trusted),
        Listener(9002, "https", trusted, client_optional=True),
        Listener(9003, "https", ("no certificate",)),
    ]
    rendered = await serve(
        caddy, listeners, certificate("c", "a.test"), Sni("*", "c"), route(None), backend("a", a)
    )

    async def ports_open_to(issuer):
        context = ssl.create_default_context(cafile=pki.ca_file())
        if issuer:
            issuer.issue_cert("client.test").configure_cert(context)
        answered = []
        for listener in listeners:
            with contextlib.suppress(httpx.TransportError, ssl.SSLError):
                (
                    await caddy.request(host="a.test", tls=True, port=listener.port, verify=context)
                ).raise_for_status()
                answered.append(listener.port)
        return answered

    assert await ports_open_to(authority) == [8443, 9001, 9002]
    assert await ports_open_to(trustme.CA()) == await ports_open_to(None) == [8443, 9002]
    async with CaddyClient(caddy.admin_url) as client:
        assert await client.read_hash() == rendered.hash


def test_a_redacted_config_holds_nothing_from_a_secret(a):
    served, authority = certificate("c", "a.test"), CaCertificate("ca", ORIGIN, pki.ca_file().read_text())
    services = backend("a", a, protocol="https", tls_verify=True, ca_certificates=("ca",))
    entities = [served, authority, Sni("a.test", "c"), route("a.test"), *services]
    for pem in (served.key.value, served.chain, authority.pem):
        line = pem.splitlines()[1].encode()
        assert line in render(entities).body
        assert line not in render(entities, redact=True).body
