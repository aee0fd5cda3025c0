"""One replica beside each Kong."""

import asyncio

from tests.support.convergence import FAST, host, pending, polls, program, route, serving
from tests.support.sandbox.waiting import eventually


async def test_three_sidecars_configure_their_own_proxies_and_one_writes_status(
    kube, gateway, fleet, kongs, start_fleetgate
):
    for number in range(3):
        await kongs.add(admin_address=f"127.0.7.{number + 1}", lag=0.05 * number)
    await fleet.publish(*kongs)
    flags = (*FAST, "--kong-admin-tls-skip-verify", "--publish-service", fleet.publish_service)
    gates = await asyncio.gather(
        *(
            start_fleetgate(*flags, "--kong-admin-url", kong.admin_url, env={"POD_NAME": kong.name})
            for kong in kongs
        )
    )
    await program(kube, "first")
    kube.audit.reset()

    await program(kube, "a")

    assert all(kong.serves(host("a")) for kong in kongs)
    await polls(kongs, 10)
    assert [write.code for write in kube.audit.writes(resource="httproutes", name="a")] == [200]
    assert [write for write in kube.audit.writes(subresource="status") if write.code == 409] == []
    for gate, kong in zip(gates, kongs, strict=True):
        assert await gate.metric("fleetgate_pushes_total") == len(kong.pushes)
        assert await gate.metric("fleetgate_proxies") == 3

    (lease,) = await kube.list("Lease")
    led = next(kong for kong in kongs if lease["spec"]["holderIdentity"].startswith(f"{kong.name}_"))
    behind = next(kong for kong in kongs if kong is not led)
    behind.admin_server.hang()
    await kube.apply(route("b"))
    await serving([led], "b")
    await pending(kube, "b", behind.name)
    behind.recover()
    await kube.wait_for("HTTPRoute", "b", "Programmed")
    assert behind.serves(host("b"))

    behind.wipe()
    await eventually(lambda: behind.serves(host("b")))
