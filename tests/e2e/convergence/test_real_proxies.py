"""What Programmed promises, shown by requests through real proxies."""

import asyncio

import httpx
import pytest

from tests.support.convergence import FAST, host, program, route
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

LOADED_ROUTES = 1000
NEW_ROUTES = 3
REQUESTS_TO_EACH = 6
FLAVOURS = ("traditional", "traditional_compatible", "expressions")


def many_routes():
    ingress = m.ingress("many", "app")
    (rule,) = ingress["spec"]["rules"]
    ingress["spec"]["rules"] = [rule | {"host": host(f"old-{number}")} for number in range(LOADED_ROUTES)]
    return ingress


@pytest.fixture
def start_proxy(start_kong, start_caddy):
    return lambda kind, **settings: start_caddy() if kind == "caddy" else start_kong(kind, **settings)


@pytest.mark.parametrize(
    "kind", [*(pytest.param(each, marks=pytest.mark.kong) for each in FLAVOURS), "caddy"]
)
async def test_every_proxy_serves_a_route_the_instant_that_it_is_programmed(
    kind, kube, fleet, start_proxy, start_echo, start_fleetgate
):
    proxies = await asyncio.gather(*(start_proxy(kind, workers=2) for _ in range(2)))
    backend = await start_echo("app")
    await fleet.publish(*proxies)
    await kube.apply(
        m.gateway_class(), m.gateway(), m.ingress_class(), m.backend("app", backend), many_routes()
    )
    await start_fleetgate(*fleet.flags)

    for name in (f"new-{number}" for number in range(NEW_ROUTES)):
        await kube.apply(route(name))
        await kube.wait_for("HTTPRoute", name, "Programmed")
        hosts = [host(name)] * REQUESTS_TO_EACH + [host(f"old-{LOADED_ROUTES - 1}")]
        responses = await asyncio.gather(*(proxy.request(host=each) for each in hosts for proxy in proxies))
        assert [response.status_code for response in responses] == [200] * len(responses)
        assert {response.json()["name"] for response in responses} == {"app"}


@pytest.mark.parametrize("kind", [pytest.param("expressions", marks=pytest.mark.kong), "caddy"])
async def test_a_killed_proxys_replacement_is_configured_with_the_cluster_idle(
    kind, kube, fleet, start_proxy, start_echo, start_fleetgate
):
    proxy = await start_proxy(kind)
    await fleet.publish(proxy, ready=False)
    await start_fleetgate(*fleet.flags, *FAST)

    async def is_ready():
        async with httpx.AsyncClient() as client:
            return (await client.get(f"http://{proxy.address}:{proxy.status_port}/status/ready")).is_success

    async def serves():
        return (await proxy.request(host=host("a"))).status_code == 200

    if kind != "caddy":
        await eventually(is_ready)  # While the cluster has no routes at all.
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("app", await start_echo("app")))
    await program(kube, "a")
    version = (await kube.get("HTTPRoute", "a"))["metadata"]["resourceVersion"]

    await proxy.restart()

    await eventually(serves)
    if kind != "caddy":
        foreign = {"_format_version": "3.0", "routes": [{"name": "foreign", "paths": ["/foreign"]}]}
        ours = await proxy.config_hash()
        assert (await proxy.load(foreign)).status_code == 201

        async def is_repaired():
            return await proxy.config_hash() == ours

        await eventually(is_repaired)
    assert (await kube.get("HTTPRoute", "a"))["metadata"]["resourceVersion"] == version
