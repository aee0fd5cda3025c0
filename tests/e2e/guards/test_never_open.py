"""Under steady traffic without a key, real Kong lets nothing through to a guarded backend while it loads.

At full size: FLEETGATE_ROUTES=2000 FLEETGATE_ROUNDS=20 pytest -s tests/e2e/guards
"""

import json
import os
from functools import partial

import pytest

from controlplane.model.dialect import Dialect
from tests.support.keyless import by_status, keyless_traffic
from tests.support.rejections import FLAGS, all_answer, answer, ingress, kong_plugin
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually
from tests.support.world import World

pytestmark = [pytest.mark.kong, pytest.mark.timeout(1800)]

IS_FULL_SIZE = "FLEETGATE_ROUTES" in os.environ
ROUTES = int(os.environ.get("FLEETGATE_ROUTES", 300))
ROUNDS = int(os.environ.get("FLEETGATE_ROUNDS", 1))
ROUTERS = ["traditional_compatible", *["expressions", "traditional"] * IS_FULL_SIZE]
AUTH = kong_plugin("auth", "key-auth")


def crowd():
    """Each host is a route of its own."""
    ingresses = [ingress(f"crowd-{number}") for number in range(ROUTES // 50)]
    for each in ingresses:
        (rule,) = each["spec"]["rules"]
        each["spec"]["rules"] = [rule | {"host": f"{number}.{rule['host']}"} for number in range(50)]
    return ingresses


def guarded(name, host=None):
    annotations = {"konghq.com/plugins": "auth"}
    return m.ingress(name, "vault", f"{host or name}.test", "/private", annotations=annotations)


def renamed(name, number):
    """An Ingress's routes are named after their Service."""
    manifest = guarded(name)
    manifest["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] = f"vault-{number % 2}"
    return manifest


@pytest.fixture
async def backends(start_echo):
    web, vault = await start_echo("web"), await start_echo("vault")
    services = [m.backend("web", web), *(m.backend(name, vault) for name in ("vault", "vault-0", "vault-1"))]
    return vault, [m.ingress_class(), AUTH, services, crowd()]


@pytest.mark.skipif(not IS_FULL_SIZE, reason="the moment is too short to be sure of at this size")
@pytest.mark.parametrize("router", ROUTERS)
async def test_one_push_alone_opens_a_new_route(router, backends, start_kong):
    """The control: Kong needs the first step, and this traffic can tell."""
    (vault, objects), kong = backends, await start_kong(router)
    world = World(objects, dialect=Dialect("kong", router, kong.release))
    targets, opened = [("none.test", "/private")], 0
    async with keyless_traffic(kong, targets) as answers:
        for number in range(5):
            targets[:], before = [(f"new-{number}.test", "/private")], vault.hits
            world.apply(guarded(f"new-{number}"))
            (await kong.load(world.series.config.body)).raise_for_status()
            await all_answer([kong], {f"new-{number}": 401}, "/private")
            opened += vault.hits > before
    print(f"\n{router}, one push: {opened} of 5 routes opened; answers {by_status(answers)}")
    assert bool(opened) == (router != "traditional")


@pytest.mark.parametrize("router", ROUTERS)
async def test_guarded_routes_come_and_change_ids_unopened(
    router, backends, kube, fleet, start_kong, start_fleetgate
):
    (vault, objects), kong = backends, await start_kong(router)
    await fleet.publish(kong)
    await kube.apply(objects, guarded("a"), guarded("b"))
    steady = [("a.test", "/private"), ("b.test", "/private")]
    targets, neighbour = list(steady), ("0.crowd-0.test", "")

    async def settled(*names):
        await all_answer([kong], dict.fromkeys(names, 401), "/private")
        await eventually(lambda: gate.metric("fleetgate_proxies", state="synced"))

    async def has_loaded_since(before):
        return await kong.config_hash() != before

    async def has_route(service):
        return (await kong.admin.get(f"/routes/{kube.namespace}.a.{service}.a.test.80")).is_success

    async with keyless_traffic(kong, targets) as at_start:
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await settled("a", "b")

    async with keyless_traffic(kong, targets) as answers:
        for number in range(ROUNDS):
            names = [f"new-{number}-{each}" for each in range(3)]
            targets[:] = [*steady, neighbour, *((f"{name}.test", "/private") for name in names)]
            await kube.apply(map(guarded, names), renamed("a", number), renamed("b", number))
            await eventually(lambda: has_route(f"vault-{number % 2}"))  # noqa: B023
            await settled(*names)

        # With no rename among them, the first step is ahead. Each comes while the last is on its way.
        for number in range(ROUNDS):
            names = [f"next-{number}-{each}" for each in range(3)]
            targets[:] = [*steady, neighbour, *((f"{name}.test", "/private") for name in names)]
            for name in names:
                before = await kong.config_hash()
                await kube.apply(guarded(name))
                await eventually(partial(has_loaded_since, before))
            await settled(*names)
        steps = await gate.metric("fleetgate_guard_pushes_total")

        # An open route costs no extra push, and a closed one that opens has its guard first.
        await kube.apply(ingress("open"), ingress("late", "vault", path="/private", plugins="later"))
        targets[:] = [*steady, neighbour, ("late.test", "/private")]
        await all_answer([kong], {"open": "web", "late": 500}, "/private")
        assert await gate.metric("fleetgate_guard_pushes_total") == steps
        await kube.apply(kong_plugin("later", "key-auth"))
        await settled("late")

        # A new process does not have the config that the proxy holds.
        await gate.terminate()
        targets[:] = [*steady, neighbour, ("meanwhile.test", "/private")]
        await kube.apply(guarded("meanwhile"), guarded("a"))
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await settled("meanwhile")

        revision = json.loads((await gate.cli("history", "-o", "json")).stdout)[0]["id"]
        await kube.delete("Ingress", "meanwhile")
        await all_answer([kong], {"meanwhile": 404}, "/private")
        await settled()
        await gate.cli("rollback", revision)
        await settled("meanwhile")

    print(f"\n{router}: {steps:.0f} first steps; empty {by_status(at_start)}; then {by_status(answers)}")
    assert vault.hits == 0
    assert (steps > ROUNDS) == (router != "traditional")
    assert by_status(answers, *steady).keys() == {401}
    assert by_status(answers, neighbour).keys() == {200}


@pytest.mark.parametrize("router", ROUTERS[:2] if IS_FULL_SIZE else ["expressions"])
async def test_a_takeover_from_kic_opens_nothing_and_drops_nothing(
    router, backends, kube, fleet, start_kong, start_kic, start_fleetgate
):
    (vault, objects), kong = backends, await start_kong(router)
    await fleet.publish(kong)
    await kube.apply(objects, guarded("a"), guarded("b"))
    kic = await start_kic(f"--kong-admin-url={kong.admin_url}", *fleet.flags[2:])
    await all_answer([kong], {"a": 401, "b": 401}, "/private")
    await kic.terminate()
    await kube.apply(renamed("a", 0), guarded("new"))
    steady, neighbour = [("a.test", "/private"), ("b.test", "/private")], ("0.crowd-0.test", "")
    async with keyless_traffic(kong, [*steady, neighbour, ("new.test", "/private")]) as answers:
        gate = await start_fleetgate(*fleet.flags, *FLAGS)
        await eventually(lambda: gate.metric("fleetgate_proxies", state="synced"))
    print(f"\n{router}, takeover: {by_status(answers)}")
    assert (vault.hits, await answer(kong, "new", "/private")) == (0, 401)
    assert await gate.metric("fleetgate_pushes_total") == 2
    assert by_status(answers, *steady).keys() == {401}
    assert by_status(answers, neighbour).keys() == {200}
