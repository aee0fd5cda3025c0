"""A CA's id is its owner's choice, and Kong lets it be that of an entity of another type."""

import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from controlplane.model.ids import entity_id
from tests.support.rejections import FLAGS, all_answer, ingress, warnings_about
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.kong


def expired_authority():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=expired")
    valid = (datetime.datetime(year, 1, 1) for year in (2001, 2002))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    signed = builder.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


async def test_a_refused_ca_with_the_id_of_a_route_is_not_blamed_on_the_route(
    kube, kongs, fleet, start_echo, start_fleetgate
):
    await fleet.publish(kongs[0])
    route_id = entity_id("routes", f"{kube.namespace}.victim.web.victim.test.80")
    claim = m.secret(
        "claim", {"id": route_id, "cert": expired_authority()}, labels={"konghq.com/ca-cert": "true"}
    )
    await kube.apply(m.backend("web", await start_echo("web")), ingress("victim"), claim)
    await start_fleetgate(*fleet.flags, *FLAGS)

    await all_answer(kongs[:1], {"victim": "web"}, timeout=30)
    assert (await kongs[0].admin.get(f"/routes/{route_id}")).is_success
    assert "expired" in await eventually(lambda: warnings_about(kube, "claim"))
    assert not await warnings_about(kube, "victim")
