"""`--hold-deletions` on real proxies under traffic, with the role that Kong's chart gives."""

import asyncio

import pytest
import yaml

from tests.support import objects as o
from tests.support.kong_charts import CLUSTER_WIDE, IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually
from tests.support.traffic import PATIENCE, answer, leader_among, traffic, until_all_answer

HOLD = "--hold-deletions=50%"


@pytest.fixture
async def role(kube):
    return await kube.service_account("kong", IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES + CLUSTER_WIDE)


@pytest.mark.kong
async def test_a_deleted_class_is_held_through_failover_and_restart_while_all_else_flows(
    kube, fleet, estate, role, start_kong, start_echo
):
    kongs = await asyncio.gather(start_kong("traditional_compatible"), start_kong("expressions", live=True))
    old, new, blog = [await start_echo(name) for name in ("old", "new", "blog")]
    await fleet.publish(*kongs)
    people = ("ann", "bob", "eve")
    await kube.apply(
        [m.ingress_class(), m.gateway_class(), m.gateway(), m.backend("shop", old), m.backend("blog", blog)],
        estate.routes(),
        o.plugin("auth", "key-auth"),
        m.httproute("keyed", "blog", hostnames=["keyed.test"], annotations={"konghq.com/plugins": "auth"}),
        [[o.consumer(name, name), o.credential(name, "key-auth", key=name)] for name in people],
    )
    replicas = await estate.start(2, HOLD, kubeconfig=role)
    leader = await leader_among(kube, *replicas)

    async def only_these_get_in(*names):
        async def check():
            for kong in kongs:
                got = {it: await answer(kong, "keyed.test", headers={"apikey": it}) for it in people}
                assert got == {it: "blog" if it in names else 401 for it in people}

        await eventually(check, PATIENCE, asserts=True)

    async def is_healthy(gate):
        code, words = await estate.checked(gate)
        assert code == 0, words
        return True

    async def another_team_adds(name):
        await kube.apply(m.ingress(name, "blog", f"{name}.test"))
        await until_all_answer(kongs, f"{name}.test", "blog")

    await only_these_get_in(*people)
    async with traffic(kongs, "r0.test") as seen, traffic(kongs, "keyed.test") as keyless:
        await kube.delete("GatewayClass", "kong")
        assert "GatewayClass kong" in await estate.event("DeletionHeld")
        code, words = await estate.checked(leader)
        assert code == 1 and f"Routes that it keeps: {estate.size + 1} of fleet default" in words
        await another_team_adds("first")
        await kube.apply(m.endpoint_slice("shop", [new]))
        await until_all_answer(kongs, "r1.test", "new")
        await kube.delete("Secret", "eve")
        await only_these_get_in("ann", "bob")

        await leader.kill()
        await another_team_adds("second")
        await kube.delete("Ingress", "first")
        await until_all_answer(kongs, "first.test", 404)

        await estate.kill_replicas()
        await kube.delete("KongConsumer", "bob")
        (leader,) = await estate.start(1, HOLD, kubeconfig=role)
        await another_team_adds("third")
        await only_these_get_in("ann")
    assert all(set(each) == {"old", "new"} for each in seen.values()), seen
    assert all(set(each) == {401} for each in keyless.values()), keyless

    await kongs[1].restart()
    await until_all_answer(kongs, "r2.test", "new")
    assert await leader.metric("fleetgate_routes_held") == estate.size + 1
    await kube.delete("KongConsumer", "eve")  # Without its Secret it is broken, which `--check` counts.
    await leader.cli("resume")
    await until_all_answer(kongs, "r0.test", 404)
    await until_all_answer(kongs, "third.test", "blog")
    await eventually(lambda: is_healthy(leader), PATIENCE)


async def test_routes_that_go_while_no_replica_runs_are_held_and_an_export_restores_them(
    kube, fleet, estate, role, start_caddy, start_echo
):
    caddy = await start_caddy()
    await fleet.publish(caddy)
    await kube.apply(m.gateway_class(), m.gateway(), m.backend("shop", await start_echo("shop")))
    await kube.apply(estate.routes())
    await estate.start(1, HOLD, kubeconfig=role)
    await until_all_answer([caddy], "r0.test", "shop")
    await estate.recorded(lambda record: record["routes"] == {"default": estate.size})

    async with traffic([caddy], "r0.test") as seen:
        await estate.kill_replicas()
        await kube.delete("HTTPRoute", None)
        (gate,) = await estate.start(1, HOLD, kubeconfig=role)
        assert f"Routes that it keeps: {estate.size} " in await estate.event("DeletionHeld")

        exported = (await gate.cli("export", "served", "-n", kube.namespace)).stdout
        routes = [each for each in yaml.safe_load_all(exported) if each["kind"] == "HTTPRoute"]
        assert len(routes) == estate.size
        await kube.apply(routes)
        await gate.cli("wait", "--strict", "-f", "-", input=yaml.safe_dump_all(routes))
        await estate.recorded(lambda record: not record.get("hold"))
    assert set(seen[caddy.name]) == {"shop"}
    assert not await gate.metric("fleetgate_deletion_held")


@pytest.mark.kong
async def test_a_namespace_that_kubernetes_empties_keeps_its_routes_guard_and_certificate(
    kube, fleet, estate, role, start_kong, start_echo
):
    kong, echo, team = await start_kong(live=True), await start_echo("shop"), await kube.new_namespace()
    await fleet.publish(kong)
    hosts, guarded = [f"r{n}.test" for n in range(estate.size)], {"konghq.com/plugins": "auth"}
    await kube.apply(
        m.ingress_class(),
        m.backend("shop", echo, namespace=team),
        m.tls_secret("tls", "*.test", "r0.test", namespace=team),
        o.plugin("auth", "key-auth", namespace=team),
        [m.ingress(it, "shop", it, tls_secret="tls", namespace=team, annotations=guarded) for it in hosts],
    )
    (gate,) = await estate.start(1, HOLD, kubeconfig=role)
    await until_all_answer([kong], "r0.test", 401)
    certificate = await kong.served_certificate("r0.test")
    assert "r0.test" in str(certificate.extensions)

    async with traffic([kong], "r0.test") as seen:
        await kube.cluster.start_controllers()
        await kube.delete("Namespace", team)
        await kube.wait_until_gone("Namespace", team)
        assert f"Routes that it keeps: {estate.size} " in await estate.event("DeletionHeld")
        await kube.apply(m.backend("blog", echo), m.ingress("blog", "blog", "blog.test"))
        await until_all_answer([kong], "blog.test", "shop")
    assert set(seen[kong.name]) == {401}
    assert await kong.served_certificate("r0.test") == certificate
    exported = (await gate.cli("export", "served", "-n", team)).stdout
    assert exported.count("konghq.com/plugins: auth") == estate.size and "fleetgate.io/held" not in exported
