"""`fleetgate wait` and a staged rollout."""

from controlplane.admin.v1 import fleet_pb2 as pb
from tests.support.admin_rig import client
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


async def test_wait_ends_when_a_rollout_is_undone_and_not_for_the_edit_that_mends_it(
    kube, fleet, start_caddy, start_echo, start_fleetgate
):
    proxies = [await start_caddy() for _ in range(2)]
    await fleet.publish(*proxies)
    backends = [m.backend(name, await start_echo(name)) for name in ("one", "two")]
    await kube.apply(m.gateway_class(), m.gateway(), backends, m.httproute("shop", "one"))
    gate = await start_fleetgate(*fleet.flags, "--rollout-steps=1,100%", "--rollout-pause=4s")
    wait = ("wait", "httproute/shop", "-n", kube.namespace, "--timeout=100s")
    await gate.cli(*wait)
    await eventually(lambda: kube.find("ConfigMap", "5b374a9e.konghq.com-serving"))

    async def harmed():
        return [each for each in proxies if (await each.request()).status_code == 500]

    await kube.apply(m.httproute("shop", "missing"))
    (first,) = await eventually(harmed)
    await first.kill()
    undone = await gate.cli(*wait, check=False)
    assert undone.returncode == 1 and "was undone" in undone.stderr and "Timed out" not in undone.stderr

    await first.start()
    await gate.cli("wait", "gateway/gw", "-n", kube.namespace)
    # With no command to start, this call comes while the record still has the undoing.
    async with client(gate) as api:
        await kube.apply(m.httproute("shop", "two"))
        ref = pb.ResourceRef(kind="HTTPRoute", namespace=kube.namespace, name="shop")
        reports = [
            each async for each in api.WaitForResource(pb.WaitForResourceRequest(ref=ref), timeout=120)
        ]
    assert not any(each.undone for each in reports)
    assert [(await each.request()).json()["name"] for each in proxies] == ["two", "two"]
