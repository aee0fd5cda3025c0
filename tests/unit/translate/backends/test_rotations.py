"""A TLS Secret that is spoiled: who is told, and what is served meanwhile."""

import pytest

from controlplane.cli.manifests import resource_of
from controlplane.model.tls import Certificate
from controlplane.resources.key_pairs import with_last_good
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.world import World

GOOD, OTHER = pki.issue("shop.test"), pki.issue("shop.test")
HTTPS = m.listener("https", 443, "HTTPS", "shop.test", "tls")
TO_TLS = {"konghq.com/protocol": "https", "konghq.com/client-cert": "tls"}
USERS = {
    "Ingress": [m.backend("web", "192.0.2.7"), m.ingress("web", "web", "shop.test", tls_secret="tls")],
    "Gateway": [m.gateway_class(), m.gateway("web", [HTTPS])],
    "Service": [m.backend("web", "192.0.2.7", annotations=TO_TLS), m.ingress("web", "web")],
}


def secret(certificate, key, uid="first"):
    manifest = m.secret("tls", {"tls.crt": certificate, "tls.key": key}, "kubernetes.io/tls")
    manifest["metadata"]["uid"] = uid
    return manifest


SOUND, MISMATCHED = secret(GOOD.cert_pem, GOOD.key_pem), secret(OTHER.cert_pem, GOOD.key_pem)


def after(*edits):
    """The Secret as a process has it that saw each of these in turn."""
    known = None
    for manifest in edits:
        known = with_last_good(resource_of(manifest), known)
    return known


@pytest.mark.parametrize("user", USERS)
def test_a_spoiled_secret_is_broken_for_as_long_as_something_uses_it(user):
    world = World(USERS[user], SOUND)
    assert world.outcome("tls", "Secret") is None
    world.apply(MISMATCHED)
    assert world.problems("tls", "Secret").startswith("broken: tls.key of Secret default/tls is not the key")
    assert not world.entities(Certificate)
    world.delete("web", "Gateway" if user == "Gateway" else "Ingress")
    assert world.outcome("tls", "Secret") is None


def test_a_certificate_that_is_yet_to_be_issued_is_not_broken():
    world = World(USERS["Ingress"], secret("", ""))
    assert world.outcome("tls", "Secret") is None
    assert world.problems().startswith("warning: no certificate for 'shop.test'")


@pytest.mark.parametrize("spoiled", [MISMATCHED, secret("garbage", GOOD.key_pem), secret("", "")])
def test_the_last_good_pair_outlasts_several_bad_edits_and_ends_with_a_good_one(spoiled):
    kept = after(SOUND, MISMATCHED, spoiled).last_good
    assert kept["tls.crt"].get_secret_value().decode() == GOOD.cert_pem
    assert after(SOUND, spoiled, secret(OTHER.cert_pem, OTHER.key_pem)).last_good is None


def test_neither_a_bad_pair_nor_that_of_a_deleted_secret_is_remembered():
    assert after(MISMATCHED, secret("", "")).last_good is None
    assert after(SOUND, secret(OTHER.cert_pem, GOOD.key_pem, uid="second")).last_good is None
