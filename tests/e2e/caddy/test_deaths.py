"""A Caddy that runs out of memory on a config, and is started again as a container is."""

import asyncio

from tests.support.rejections import FLAGS, all_answer, ingress, pushes_stop, regex_ingress, warnings_about
from tests.support.sandbox import manifests as m
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.waiting import eventually

MEMORY = 400 * 2**20
UNLIMITED = [
    f"--max-{name}=1000000" for name in ("regex-kibibytes", "namespace-regex-mebibytes", "object-entities")
]


async def test_the_object_that_it_dies_on_is_withheld(kube, fleet, start_echo, start_fleetgate):
    caddy, deaths = Caddy(), []
    caddy.argv[:0] = ["prlimit", f"--data={MEMORY}", "--core=0"]

    async def restart_when_dead():
        while True:
            deaths.append(await caddy.wait(timeout=600))
            await caddy.restart()

    async def is_told():
        return "a proxy died" in await warnings_about(kube, "deadly")

    deadly = regex_ingress("deadly", "/")
    paths = deadly["spec"]["rules"][0]["http"]["paths"]
    paths[:] = [paths[0] | {"path": f"/~/r{number}/" + "[a-z]{1000}" * 300} for number in range(30)]
    async with caddy:
        await fleet.publish(caddy)
        await kube.apply(m.ingress_class(), m.backend("web", await start_echo("web")), ingress("steady"))
        gate = await start_fleetgate(*fleet.flags, *FLAGS, *UNLIMITED)
        await all_answer([caddy], {"steady": "web"})
        kubelet = asyncio.create_task(restart_when_dead())
        try:
            await kube.apply(deadly)
            await eventually(lambda: deaths)
            await kube.apply(ingress("new"))
            await eventually(is_told, timeout=90)
            await pushes_stop(gate, [caddy])
            await all_answer([caddy], {"steady": "web", "new": "web"})
        finally:
            kubelet.cancel()
    assert len(deaths) <= 5
