"""Scripted runs of the simulated world."""

import asyncio
from contextlib import asynccontextmanager

from controlplane.resources.base import Key
from tests.simulation.clock import VirtualLoop
from tests.simulation.held_back import HeldBackWorld
from tests.simulation.proxies import markers_in
from tests.simulation.replica import NAMESPACE
from tests.support.sandbox import manifests as m


def simulate(story):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(story)


class Story(HeldBackWorld):
    """Four proxies that serve the route `shop`, and no faults but those that a test brings."""

    @asynccontextmanager
    async def told(self, manifests):
        self.release_state.lost_replies = 0
        for manifest in manifests:
            self.server.apply(manifest)
        self.route("shop", "a")
        await self.set_up()
        try:
            while len(self.listed) < 4:
                await self.join()
            await self.until_programmed("shop")
            await asyncio.sleep(5)
            yield self
        finally:
            for replica in self.replicas:
                await replica.stop()
        assert not self.checks.violations, self.checks.violations

    def route(self, name, version):
        self.server.apply(m.httproute(name, "web", path=f"/marker-{name}-{version}", namespace=NAMESPACE))

    def serving(self, marker):
        return [each for each in self.listed if marker in markers_in(each.serving)]

    def condition(self, name):
        route = self.server.objects[Key("HTTPRoute", NAMESPACE, name)]
        found = (it for each in route.get("status", {}).get("parents", []) for it in each["conditions"])
        wanted = ("Programmed", route["metadata"]["generation"])
        return next((it for it in found if (it["type"], it["observedGeneration"]) == wanted), {})

    async def until_programmed(self, name, reason="ConfiguredInGateway"):
        await self.until(lambda: self.condition(name).get("reason") == reason, f"{name} is {reason}")
        return self.condition(name)["message"]

    async def restart_replicas(self):
        for replica in self.replicas:
            await replica.stop()
        self.replicas = [self._start_replica(), self._start_replica()]
        self.replicas[0].lead(True)


def story(options, *manifests):
    """Replicas watch only the kinds that exist when they start, which `manifests` adds to."""

    def test_of(tell):
        def test(logs):
            async def run():
                async with Story(1, options).told(manifests) as world:
                    world.logs = logs
                    await tell(world)

            simulate(run())

        return test

    return test_of
