"""A fall in served routes, and a hold, as the log, an Event, `status` and a real Prometheus report them."""

from tests.support.prometheus import Prometheus
from tests.support.sandbox import manifests as m
from tests.support.sandbox.fleetgate import METRICS_PORT
from tests.support.traffic import answer, until_all_answer


async def test_a_fall_is_reported_in_every_way_and_a_hold_raises_its_own_alert(
    kube, fleet, estate, start_caddy, start_echo
):
    caddy = await start_caddy()
    await fleet.publish(caddy)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("shop", await start_echo("shop")))
    await kube.apply(estate.routes())
    (gate,) = await estate.start(1)

    async with Prometheus(f"{gate.address}:{METRICS_PORT}") as prometheus:

        async def all_are_served():
            await until_all_answer([caddy], "r0.test", "shop")
            await prometheus.until(lambda: prometheus.query(f"fleetgate_routes == {estate.size}"))
            await prometheus.fires()

        await all_are_served()
        await kube.delete("GatewayClass", "kong")
        await prometheus.fires("FleetgateRoutesLost")
        report = f"Fleet default has lost {estate.size} of its {estate.size} routes."
        assert await estate.event("RoutesLost") == report
        assert "A fleet has lost many of its routes" in gate.logs
        code, words = await estate.checked(gate)
        assert code == 1 and report in words
        await kube.apply(m.gateway_class())
        await all_are_served()

        await gate.terminate()
        gate.argv.append("--hold-deletions=50%")
        await gate.start()
        await estate.recorded(lambda record: record["routes"] == {"default": estate.size})
        await kube.delete("GatewayClass", "kong")
        await prometheus.fires("FleetgateDeletionHeld")
        assert await answer(caddy, "r0.test") == "shop"
        await gate.cli("resume")
        await until_all_answer([caddy], "r0.test", 404)
        await prometheus.fires()


async def test_the_alert_notices_a_fall_that_came_with_a_new_pod(kube, fleet, estate, start_caddy):
    await fleet.publish(await start_caddy())
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("shop", "192.0.2.7"), estate.routes())
    (old,) = await estate.start(1)
    (new,) = await estate.start(1, "--gateway-api-controller-name=example.com/typo")

    async with Prometheus(*(f"{each.address}:{METRICS_PORT}" for each in (old, new))) as prometheus:
        await prometheus.until(lambda: prometheus.query(f"fleetgate_routes == {estate.size}"))
        await prometheus.fires()
        await old.terminate()
        await prometheus.fires("FleetgateRoutesLost")
        assert not await new.metric("fleetgate_routes_lost")
