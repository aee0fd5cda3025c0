import pytest
from cryptography import x509

from controlplane.model.origin import Sensitive
from controlplane.model.tls import CaCertificate, Certificate, Sni
from tests.caddy.entities import ORIGIN, backend, render, route, serve
from tests.sandbox import pki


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


def test_a_redacted_config_holds_nothing_from_a_secret(a):
    served, authority = certificate("c", "a.test"), CaCertificate("ca", ORIGIN, pki.ca_file().read_text())
    services = backend("a", a, protocol="https", tls_verify=True, ca_certificates=("ca",))
    entities = [served, authority, Sni("a.test", "c"), route("a.test"), *services]
    for pem in (served.key.value, served.chain, authority.pem):
        line = pem.splitlines()[1].encode()
        assert line in render(entities).body
        assert line not in render(entities, redact=True).body
