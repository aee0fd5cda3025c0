"""A config that a proxy cannot take costs the namespace that made it so, and no other."""

import pytest

from tests.support.keyless import by_status, keyless_traffic
from tests.support.rejections import (
    FLAGS,
    all_answer,
    hashes,
    ingress,
    kong_plugin,
    pushes_stop,
    recorded,
    wait_to_lead,
    warnings_about,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

LIMITS = {
    "body": {f"KONG_NGINX_ADMIN_CLIENT_{name}_SIZE": "256k" for name in ("MAX_BODY", "BODY_BUFFER")},
    "store": {"KONG_LMDB_MAP_SIZE": "2m"},
}


def guard(size):
    return kong_plugin("guard", "request-termination", {"status_code": 403, "body": "x" * size})


def guarded(hosts):
    manifest = ingress("hog", plugins="guard", path="/private")
    (rule,) = manifest["spec"]["rules"]
    manifest["spec"]["rules"] += [rule | {"host": f"{number}.hog.test"} for number in range(1, hosts)]
    return manifest


@pytest.mark.kong
@pytest.mark.parametrize(("limit", "router"), [("body", "expressions"), ("store", "traditional_compatible")])
async def test_a_full_kong_goes_on_serving_the_neighbours(
    limit, router, kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong, echo = await start_kong(router, env=LIMITS[limit]), await start_echo("web")
    other = await kube.new_namespace()
    await fleet.publish(kong)
    await kube.apply(m.ingress_class(), m.backend("web", echo), m.backend("web", echo, namespace=other))
    await kube.apply(ingress("steady", namespace=other), m.ingress("catch-all", "web", "hog.test"))
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer([kong], {"steady": "web", "hog": "web"}, "/private")
    assert 0 < await gate.metric("fleetgate_config_limit_ratio", limit=limit) < 0.2

    async def is_told():
        return "withheld until there is room" in await warnings_about(kube, "hog")

    async with keyless_traffic(kong, [("steady.test", "")]) as answers:
        await kube.apply(guard(150_000), guarded(12))
        await eventually(is_told)
        await kube.apply(ingress("new", namespace=other))
        await all_answer([kong], {"new": "web", "hog": 500}, "/private")
    assert by_status(answers).keys() == {200}
    assert bool(await gate.metric("fleetgate_pushes_total", outcome="too_large")) == (limit == "body")
    assert await gate.metric("fleetgate_namespace_withheld_objects", object_namespace=kube.namespace) == 1
    await recorded(kube, withheld={"hog"})

    # A new leader builds the same bytes, and an empty Kong loads them.
    await pushes_stop(gate, [kong], 0.2)
    before = await hashes([kong])
    await gate.terminate()
    await kong.restart()
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer([kong], {"new": "web", "hog": 500}, "/private")
    assert (await hashes([kong]), await pushes_stop(gate, [kong], 0.2)) == (before, 1)

    await kube.apply(guard(10))
    await all_answer([kong], {"hog": 403}, "/private")
    await recorded(kube, withheld=set())


async def test_an_object_that_kills_a_worker_is_withheld_and_stays_so_across_a_failover(
    kube, fleet, start_fleetgate
):
    async with SimulatedKong() as kong:
        kong.die_on("poison")
        await fleet.publish(kong)
        await kube.apply(m.ingress_class(), m.backend("web", "192.0.2.7"), ingress("steady"))
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await eventually(lambda: kong.serves("steady.test"))
        await kube.apply(ingress("deadly", path="/poison" * 20))
        await eventually(lambda: kong.deaths)
        await kube.apply(ingress("new"))
        await eventually(lambda: kong.serves("new.test"))

        async def is_told():
            return "a proxy died" in await warnings_about(kube, "deadly")

        await eventually(is_told)
        await pushes_stop(gate, [kong])
        assert (deaths := kong.deaths) <= 4

        await gate.terminate()
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await wait_to_lead(gate)
        assert (await pushes_stop(gate, [kong]), kong.deaths) == (0, deaths)

        kong.recover()
        await gate.cli("resync")
        await eventually(lambda: kong.serves("poison"))
