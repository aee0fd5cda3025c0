"""DNS follows an Ingress's addresses, so nothing may take them away."""

import asyncio

from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

TIMINGS = ("--election-lease-duration=3s", "--election-renew-deadline=2s", "--election-retry-period=250ms")


async def test_addresses_outlast_rollout_failover_shutdown_and_a_lost_publish_service(
    kube, fleet, kongs, start_fleetgate
):
    seen = []

    async def record():
        async for event in kube.watch("Ingress"):
            if event["object"]["metadata"]["name"] == "i":
                seen.append(event["object"]["status"]["loadBalancer"].get("ingress"))

    async def someone_writes_status(name):
        await kube.apply(m.httproute(name, "web", path=f"/{name}"))
        await kube.wait_for("HTTPRoute", name, "Programmed")

    async def set_address(addresses):
        status = {"status": {"loadBalancer": {"ingress": addresses}}}
        await kube.patch("Service", fleet.publish_service.split("/")[1], status, subresource="status")

    annotations = {"example.com/kept": "yes"}
    await kube.apply(m.ingress("i", "web", annotations=annotations))
    recorder = asyncio.create_task(record())
    try:
        flags = (*fleet.flags, *TIMINGS, "--update-status-on-shutdown")
        first = await start_fleetgate(*flags)
        assert "update-status-on-shutdown" in first.logs
        original = [{"ip": fleet.address}]
        await eventually(lambda: seen[-1] == original)
        kube.audit.reset()

        second = await start_fleetgate(*flags)
        assert await first.terminate() == 0
        await someone_writes_status("after-rollout")
        third = await start_fleetgate(*flags)
        await second.kill()
        await set_address(None)
        await someone_writes_status("after-failover")

        moved = [{"hostname": "lb.example.com"}]
        await set_address(moved)
        await eventually(lambda: seen[-1] == moved)
        await kube.delete("Service", fleet.publish_service.split("/")[1])
        await someone_writes_status("after-deletion")
        assert await third.terminate() == 0
    finally:
        recorder.cancel()

    assert seen[seen.index(original) :] == [original, moved]
    ingress = await kube.get("Ingress", "i")
    assert ingress["status"]["loadBalancer"]["ingress"] == moved
    assert ingress["metadata"]["annotations"] == annotations
    assert len(kube.audit.writes(resource="ingresses", subresource="status")) == 1
    assert (await kube.get("Gateway", "gw"))["status"]["addresses"] == [
        {"type": "Hostname", "value": "lb.example.com"}
    ]
