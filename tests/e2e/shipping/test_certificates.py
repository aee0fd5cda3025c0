"""A botched rotation and a certificate near its end, on real Kong and a real Prometheus."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.prometheus import Prometheus
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.fleetgate import METRICS_PORT
from tests.support.traffic import ELECTION, leader_among, until_all_answer

HOST = "shop.test"


def secret(certificate, key):
    return m.secret("tls", {"tls.crt": certificate.cert_pem, "tls.key": key.key_pem}, "kubernetes.io/tls")


@pytest.mark.kong
async def test_an_expiry_and_a_botched_rotation_each_raise_an_alert_and_the_old_certificate_stays(
    kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong, soon = await start_kong(), datetime.now(UTC).replace(microsecond=0) + timedelta(days=3)
    old, new = pki.issue(HOST, not_after=soon), pki.issue(HOST)
    await fleet.publish(kong)
    await kube.apply(m.backend("web", await start_echo("web")), secret(old, old))
    await kube.apply(m.ingress("shop", "web", HOST, tls_secret="tls"))
    leader = await leader_among(kube, await start_fleetgate(*fleet.flags, *ELECTION))
    standby = await start_fleetgate(*fleet.flags, *ELECTION)
    await until_all_answer([kong], HOST, "web")

    async def expiry():
        assert (await kong.request(host=HOST, tls=True, verify=True)).is_success
        return (await kong.served_certificate(HOST)).not_valid_after_utc

    async with Prometheus(*(f"{each.address}:{METRICS_PORT}" for each in (leader, standby))) as prometheus:
        await prometheus.fires("FleetgateCertificateExpiring")
        exported = await leader.metric("fleetgate_certificate_expiry_timestamp_seconds", name="tls")
        assert exported == soon.timestamp()

        await kube.apply(secret(new, old))
        await prometheus.fires("FleetgateCertificateExpiring", "FleetgateObjectsBroken")
        assert await leader.metric("ingress_controller_translation_broken_resource_count")
        status = await leader.cli("status", "--check", check=False)
        broken, warnings = status.stdout.partition("BROKEN")[2].split("WARNINGS")
        assert status.returncode == 1 and f"Secret {kube.namespace}/tls" in broken
        assert f"Ingress {kube.namespace}/shop" in warnings
        assert await expiry() == soon

        await leader.kill()
        await kube.apply(m.ingress("other", "web", "other.test"))
        await until_all_answer([kong], "other.test", "web")
        assert await expiry() == soon

        await kube.apply(secret(new, new))
        await standby.cli("wait", "secret/tls", "-n", kube.namespace)
        assert await expiry() > soon
        await prometheus.fires()
