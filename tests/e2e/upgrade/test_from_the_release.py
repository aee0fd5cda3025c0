"""The release's own code, as the server that is replaced and as the commands that operators still have."""

import json

import yaml

from tests.support.release import released_command
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.simulated_kong import SimulatedKongs


def route(path):
    return m.httproute("shop", "web", hostnames=["shop.test"], path=path)


async def test_its_rollout_goes_on_its_pin_holds_and_its_commands_work(
    kube, fleet, redis_server, start_fleetgate
):
    released = await released_command()
    flags = (*fleet.flags, f"--redis-url={redis_server.url}", "--rollout-steps=1,100%", "--rollout-pause=1h")

    async def ask(*arguments, exits=0, **options):
        result = await process.run(*released, *arguments, env=gate.client_env, check=False, **options)
        assert result.returncode == exits, result.stdout + result.stderr
        return " ".join(result.stdout.split())

    async def replace(**options):
        nonlocal gate
        await gate.until(is_saved)
        await gate.terminate()
        for kong in kongs:
            kong.wipe()
        gate = await start_fleetgate(*flags, **options)

    async def is_saved():
        unsaved = await gate.metric("fleetgate_redis_unsaved_revisions")
        return await gate.metric("fleetgate_redis_up") and not unsaved

    async def served(*paths):
        def held():
            return sorted(path for kong in kongs for path in ("/one", "/two") if kong.holds(path))

        await gate.until(lambda: held() == list(paths))

    async with SimulatedKongs(2, flavour="expressions") as kongs:
        await fleet.publish(*kongs)
        await kube.apply(m.gateway_class(), m.gateway(), m.backend("web", "192.0.2.10"), route("/one"))
        gate = await start_fleetgate(*flags, command=released)
        assert await ask("wait", "httproute/shop", "-n", kube.namespace)
        await gate.until(lambda: kube.find("ConfigMap", "5b374a9e.konghq.com-serving"))
        first = json.loads(await ask("history", "-o", "json"))[0]["id"]
        await kube.apply(route("/two"))
        await served("/one", "/two")

        await replace()
        await served("/one", "/two")
        assert "step 1 of 2" in await ask("status")

        await replace(command=released)
        await ask("rollback", first)
        await served("/one", "/one")

        await replace()
        await served("/one", "/one")
        assert f"Pinned to revision {first}" in await ask("status")
        entries = json.loads(await ask("history", "-o", "json"))
        (second,) = {entry["id"] for entry in entries} - {first}
        assert "/two" in await ask("diff", first, second)
        assert "/three" in await ask(
            "diff", "-n", kube.namespace, "-f", "-", input=yaml.dump(route("/three"))
        )
        assert "/one" in await ask("config")
        assert f"{kube.namespace}/shop" in await ask("explain", "http://shop.test/one")
        assert kongs[0].name in await ask("resync", kongs[0].name)

        assert f"Pinned to revision {second}" in await ask("rollback", second)
        await served("/two", "/two")
        await ask("resume")
        assert await ask("wait", "httproute/shop", "-n", kube.namespace)
