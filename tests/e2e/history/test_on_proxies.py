"""Whole replicas, real proxies, and requests all the while."""

import asyncio
from contextlib import asynccontextmanager

import pytest
import yaml
from aiohttp import web

from tests.support.sandbox import manifests as m
from tests.support.sandbox import network
from tests.support.sandbox.waiting import consistently, eventually
from tests.support.traffic import ELECTION, PATIENCE, answer, history, leader_among, traffic, until_all_answer


async def test_a_deleted_route_comes_back_with_todays_endpoints_and_stays_through_failover(
    kube, fleet, start_caddy, start_echo, start_fleetgate, redis_server
):
    caddy, old, new, other = await start_caddy(), *[await start_echo(it) for it in ("old", "new", "other")]
    await fleet.publish(caddy)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("shop", old), m.backend("other", other))
    await kube.apply(
        [m.httproute(name, "shop", hostnames=[f"{name}.test"]) for name in ("shop", "blog", "same")]
    )
    flags = (*fleet.flags, *ELECTION, f"--redis-url={redis_server.url}")
    first = await start_fleetgate(*flags)
    await kube.wait_for("HTTPRoute", "shop", "Programmed")
    good = (await history(first))[0]["id"]

    await kube.delete("HTTPRoute", "shop")
    await kube.apply(m.httproute("blog", "other", hostnames=["blog.test"]), m.backend("shop", new))
    await kube.wait_for("HTTPRoute", "blog", "Programmed")
    await until_all_answer([caddy], "shop.test", 404)
    await until_all_answer([caddy], "same.test", "new")
    shown = (await first.cli("diff", good[:6])).stdout
    assert f"removed HTTPRoute {kube.namespace}/shop" in shown and "+    - name: other" in shown
    newest, previous, *_ = [entry["id"] for entry in await history(first)]
    last_change = (await first.cli("diff")).stdout
    assert last_change.startswith(f"From {previous} to {newest}: ") and "+    - name: other" in last_change
    way_back = (await first.cli("diff", newest[:6], good[:6])).stdout
    assert way_back.startswith(f"From {newest} to {good}: 3 changes.")
    assert f"added HTTPRoute {kube.namespace}/shop" in way_back and "-    - name: other" in way_back

    async with traffic([caddy], "same.test") as seen:
        assert f"Pinned to revision {good}" in (await first.cli("rollback", good)).stdout
        await until_all_answer([caddy], "shop.test", "new")
    assert set(seen[caddy.name]) == {"new"}
    assert good in (await kube.wait_for("HTTPRoute", "blog", "Programmed", "False", "Pinned"))["message"]
    assert (await kube.condition("HTTPRoute", "same", "Programmed"))["status"] == "True"
    assert (await first.cli("diff")).stdout == shown  # What is held back.
    assert "method=Rollback" in first.logs and "caller=loopback" in first.logs

    await eventually(lambda: _is_saved(first))
    async with traffic([caddy], "shop.test") as seen:
        await first.kill()
        second = await start_fleetgate(*flags)  # Which has never seen the route.
        await kube.apply(m.backend("shop", old))
        await until_all_answer([caddy], "shop.test", "old")
    assert set(seen[caddy.name]) <= {"new", "old"}
    assert await second.metric("fleetgate_pin_age_seconds") > 0
    assert f"Pinned to revision {good} by loopback" in (await second.cli("status")).stdout
    entries = await history(second)
    assert (entries[0]["id"], entries[0]["pinned"]) == (good, True)
    assert "Changed in the cluster" in [entry["cause"] for entry in entries]

    redis_server.freeze()
    await second.cli("resume")
    await until_all_answer([caddy], "shop.test", 404)
    await kube.wait_for("HTTPRoute", "blog", "Programmed")
    assert await answer(caddy, "blog.test") == "other"
    assert not await kube.list("ConfigMap", labels="fleetgate.io/revision")

    async def is_reported():
        return "Redis is unavailable" in (await second.cli("status")).stdout

    await redis_server.kill()
    await eventually(is_reported)


async def _is_saved(gate):
    return await gate.metric("fleetgate_redis_up") and not await gate.metric(
        "fleetgate_redis_unsaved_revisions"
    )


@asynccontextmanager
async def prometheus(value_for):
    async def query(request):
        series = [{"metric": {}, "value": [0, str(value_for((await request.post())["query"]))]}]
        return web.json_response({"status": "success", "data": {"resultType": "vector", "result": series}})

    app = web.Application()
    app.router.add_post("/api/v1/query", query)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, address := network.address(), 9090).start()
    try:
        yield f"http://{address}:9090"
    finally:
        await runner.cleanup()


async def test_a_harmful_change_stops_at_the_first_proxy_though_the_leader_dies(
    kube, fleet, start_caddy, start_echo, start_fleetgate
):
    proxies = [await start_caddy() for _ in range(3)]
    one, two = await start_echo("one"), await start_echo("two")
    await fleet.publish(*proxies)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("one", one), m.backend("two", two))
    await kube.apply(m.httproute("shop", "one", hostnames=["shop.test"]))
    seen, is_scraping = {}, False

    def errors(pods):
        return sum(seen[pod][500] for pod in pods.split("|")) if is_scraping else "NaN"

    async with prometheus(errors) as url:
        flags = (*fleet.flags, *ELECTION, "--rollout-steps=1,100%", "--rollout-pause=500ms")
        flags += (f"--rollout-prometheus-url={url}", "--rollout-query=$pods", "--rollout-query-max=0")
        gates = await asyncio.gather(start_fleetgate(*flags), start_fleetgate(*flags))
        await kube.wait_for("HTTPRoute", "shop", "Programmed")
        await eventually(lambda: kube.find("ConfigMap", "5b374a9e.konghq.com-serving"))
        leader = await leader_among(kube, *gates)
        (standby,) = set(gates) - {leader}

        async with traffic(proxies, "shop.test") as seen:
            await kube.apply(m.httproute("shop", "missing", hostnames=["shop.test"]))
            await eventually(lambda: any(each[500] for each in seen.values()), timeout=PATIENCE)
            await kube.wait_for("HTTPRoute", "shop", "Programmed", "False", "RollingOut")
            assert "step 1 of 2" in (await standby.cli("status")).stdout
            await leader.kill()
            is_scraping = True
            undone = await kube.wait_for("HTTPRoute", "shop", "Programmed", "False", "RolloutUndone")
            await until_all_answer(proxies, "shop.test", "one")
        assert "above 0" in undone["message"]
        assert sorted(bool(each[500]) for each in seen.values()) == [False, False, True]
        assert await standby.metric("fleetgate_rollout_halted") == 1

        # Another team's change goes out meanwhile, and takes none of the harm with it.
        async with traffic(proxies, "shop.test") as seen:
            await kube.apply(m.httproute("blog", "two", hostnames=["blog.test"]))
            await kube.wait_for("HTTPRoute", "blog", "Programmed")
            assert [await answer(proxy, "blog.test") for proxy in proxies] == ["two"] * 3
        assert all(set(each) == {"one"} for each in seen.values())

        await kube.apply(m.httproute("shop", "two", hostnames=["shop.test"]))
        await kube.wait_for("HTTPRoute", "shop", "Programmed")
        assert [await answer(proxy, "shop.test") for proxy in proxies] == ["two"] * 3


@pytest.mark.kong
async def test_on_kong_a_rollback_needs_force_to_drop_a_plugin_and_revives_no_credential(
    kube, fleet, start_kong, start_echo, start_fleetgate, tmp_path
):
    kong, echo = await start_kong(), await start_echo("shop")
    await fleet.publish(kong)
    route = m.ingress("shop", "shop", host="shop.test")
    await kube.apply(m.ingress_class(), m.backend("shop", echo), route)
    gate = await start_fleetgate(*fleet.flags)
    await until_all_answer([kong], "shop.test", "shop")
    open_to_all = (await history(gate))[0]["id"]

    kong_api, ours = "configuration.konghq.com/v1", {"kubernetes.io/ingress.class": "kong"}
    guarded = m.ingress("shop", "shop", host="shop.test", annotations={"konghq.com/plugins": "auth"})
    (tmp_path / "shop.yaml").write_text(yaml.dump(guarded))
    preview = await gate.cli("diff", "-f", str(tmp_path), "-n", kube.namespace, check=False)
    assert preview.returncode == 1
    assert "+    konghq.com/plugins: auth" in preview.stdout and "error: Ingress" in preview.stdout

    await kube.apply(
        m.resource(kong_api, "KongPlugin", "auth", plugin="key-auth"),
        m.secret("key", {"key": "open-sesame"}, labels={"konghq.com/credential": "key-auth"}),
        m.resource(kong_api, "KongConsumer", "ann", username="ann", credentials=["key"], annotations=ours),
    )
    await kube.apply(guarded)
    await until_all_answer([kong], "shop.test", 401)
    with_auth = (await history(gate))[0]["id"]

    refused = await gate.cli("rollback", open_to_all, check=False)
    assert refused.returncode == 1
    assert f"Ingress {kube.namespace}/shop loses the plugin key-auth" in refused.stderr
    assert await answer(kong, "shop.test") == 401
    await gate.cli("rollback", open_to_all, "--force")
    await until_all_answer([kong], "shop.test", "shop")

    await kube.delete("Ingress", "shop")
    await gate.cli("rollback", with_auth)
    await until_all_answer([kong], "shop.test", 401)

    async def with_key(wanted):
        return await answer(kong, "shop.test", headers={"apikey": "open-sesame"}) == wanted

    await eventually(lambda: with_key("shop"))
    await kube.delete("KongConsumer", "ann")
    await eventually(lambda: with_key(401))
    await consistently(lambda: with_key(401), duration=0.5)
