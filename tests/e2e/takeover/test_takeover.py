"""Switching from KIC, against real Kongs that hold a config as KIC writes it."""

import pytest

from tests.support.rejections import FLAGS, all_answer, hashes, ingress, kong_plugin
from tests.support.sandbox import manifests as m
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import consistently, eventually

pytestmark = pytest.mark.kong


def kic_config(namespace, echo, *names):
    routes = [
        {
            "name": f"{namespace}.{name}.web.{name}.test.80",
            "hosts": [f"{name}.test"],
            "paths": ["/"],
            "strip_path": False,
            "preserve_host": True,
            "tags": [f"k8s-name:{name}", f"k8s-namespace:{namespace}", "k8s-kind:Ingress"],
        }
        for name in names
    ]
    service = {"name": f"{namespace}.web.80", "host": echo.address, "port": echo.port, "routes": routes}
    return {"_format_version": "3.0", "services": [service]}


@pytest.fixture(scope="module")
async def kongs():
    async with Kong("traditional") as first, Kong("expressions") as second:
        yield [first, second]


@pytest.fixture
async def under_kic(kube, kongs, fleet, start_echo):
    """KIC serves `lossy` without the plugin that it names, and has yet to notice that `deleted` is gone."""
    echo = await start_echo("web")
    await fleet.publish(*kongs)
    objects = (ingress("same"), ingress("new"), ingress("lossy", plugins="auth"))
    await kube.apply(m.ingress_class(), m.backend("web", echo), objects)
    for kong in kongs:
        (await kong.load(kic_config(kube.namespace, echo, "same", "lossy", "deleted"))).raise_for_status()
    return await hashes(kongs)


def lines(gate, message):
    return [line for line in gate.logs.splitlines() if message in line]


async def test_a_shadow_reports_differences_and_touches_nothing(
    kube, kongs, under_kic, fleet, start_fleetgate
):
    gate = await start_fleetgate(*fleet.flags, *FLAGS, "--shadow")

    async def counts():
        changes = ("added", "removed", "changed", "split")
        return [await gate.metric("fleetgate_shadow_differences", change=change) for change in changes]

    async def reports(expected):
        assert await counts() == expected

    await eventually(lambda: reports([1, 1, 1, 0]), asserts=True)
    added, changed, removed = sorted(
        lines(gate, "would differ"), key=lambda line: line.partition("change=")[2]
    )
    assert "/new" in added and "/deleted" in removed
    assert "/lossy" in changed and "plugins: none -> request-termination" in changed
    (loss,) = lines(gate, "would stop serving")
    assert "/lossy" in loss and "auth does not exist" in loss
    assert "A takeover would stop serving" in (await gate.cli("status", check=False)).stdout

    await kube.delete("Ingress", "new")
    await eventually(lambda: reports([0, 1, 1, 0]), asserts=True)
    assert await hashes(kongs) == under_kic
    assert kube.audit.writes() == []


async def test_a_lossy_takeover_waits_for_the_object_to_be_fixed(
    kube, kongs, under_kic, fleet, start_fleetgate
):
    *configured, empty = kongs
    await empty.load({"_format_version": "3.0"})
    gate = await start_fleetgate(*fleet.flags, *FLAGS)

    async def both_are_held():
        return await gate.metric("fleetgate_takeover_held_proxies") == len(configured)

    async def untouched():
        return await hashes(configured) == under_kic[:-1]

    await all_answer([empty], {"same": "web", "new": "web", "lossy": 500})
    await eventually(both_are_held)
    await consistently(untouched)
    listed = lines(gate, "--allow-lossy-takeover")[-1]
    assert "/lossy" in listed and "/deleted" not in listed

    await kube.apply(kong_plugin("auth", "key-auth"))
    await all_answer(kongs, {"same": "web", "new": "web", "lossy": 401, "deleted": 404})

    # Once taken over, a proxy is never held back again.
    await gate.terminate()
    await kube.delete("KongPlugin", "auth")
    await start_fleetgate(*fleet.flags, *FLAGS)
    await all_answer(kongs, {"lossy": 500})


async def test_a_lossy_takeover_can_be_allowed(kongs, under_kic, fleet, start_fleetgate):
    await start_fleetgate(*fleet.flags, *FLAGS, "--allow-lossy-takeover")
    await all_answer(kongs, {"same": "web", "lossy": 500})
