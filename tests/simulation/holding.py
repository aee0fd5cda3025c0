"""The simulated world with `--hold-deletions`, and an estate of routes that is deleted in many ways."""

import asyncio
import contextlib
import json
from dataclasses import replace

from controlplane.release.state import Unreadable
from controlplane.release.store import NotStored
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.outcome import version_of
from tests.simulation.api_server import key_of
from tests.simulation.checks import NoConvergence, Violation, claim_in
from tests.simulation.documents import Document, Lagging
from tests.simulation.world import TIME_TO_CONVERGE, World
from tests.support.sandbox import manifests as m

ESTATE = "estate"
SIZE = 24
KONG = "configuration.konghq.com/v1"
GUARDED = {"konghq.com/plugins": "auth"}
# Longer than the leader takes to record what it serves.
SETTLING_TIME = 15


class RoutesLost(Violation):
    pass


class GuardLost(Violation):
    pass


class Copies(Lagging):
    def __init__(self, random):
        super().__init__(random)
        self.packed = {}

    async def put(self, id, packed):
        await self._lag()
        self.packed[id] = packed

    async def get(self, id):
        await self._lag()
        if id not in self.packed:
            raise Unreadable("it is missing")
        return self.packed[id]


def gateway(port=80):
    listener = m.listener(port=port, allowedRoutes={"namespaces": {"from": "All"}})
    return m.gateway(ESTATE, [listener], ESTATE, namespace=ESTATE)


def route(number, namespace=ESTATE, **meta):
    parent = {"name": ESTATE, "namespace": ESTATE}
    return m.httproute(
        f"r{number}", "app", parent, path=f"/{namespace}-{number}", namespace=namespace, **meta
    )


def estate():
    return [
        m.gateway_class(ESTATE),
        m.resource("v1", "Namespace", ESTATE),
        gateway(),
        m.service("app", namespace=ESTATE),
        m.resource(KONG, "KongPlugin", "auth", ESTATE, plugin="key-auth"),
        *(route(number, annotations=GUARDED) for number in range(SIZE)),
    ]


def routes_in(body, namespace=ESTATE):
    """For each of the namespace's routes, the names of its plugins, or None if it reaches no backend."""
    config = json.loads(body or b"{}")
    found = {}
    for each in config.get("routes", ()):
        if f"k8s-namespace:{namespace}" in each.get("tags", ()):
            places = (("route", each["id"]), ("service", each.get("service")))
            names = {
                plugin["name"]
                for plugin in config.get("plugins", ())
                if any(id and plugin.get(field) == id for field, id in places)
                or not (plugin.get("route") or plugin.get("service"))
            }
            name = next(tag for tag in each["tags"] if tag.startswith("k8s-name:")).partition(":")[2]
            found[name] = names if each.get("service") and "request-termination" not in names else None
    return found


def _is_pending(manifest):
    parents = manifest.get("status", {}).get("parents", [])
    conditions = (each for parent in parents for each in parent["conditions"])
    return any((each["type"], each["reason"]) == ("Programmed", "Pending") for each in conditions)


class HoldingWorld(World):
    """No push may lack a route of the estate, unless an operator has let it go."""

    def __init__(self, seed):
        super().__init__(seed, hold_deletions=0.5)
        self.deletion_record = Document("deletions", self.random), Copies(self.random)
        self.network.on_push = self._check_push
        self.must_serve = False
        self.actions |= {
            self.destroy: 6,
            self.destroy_unseen: 2,
            self.restore: 1,
            self.let_go: 1,
            self.wait: 4,
        }
        landed = self.checks.landed

        def check_landing(key, before, after):
            # Kinds are watched apart, so a restored route can be Programmed with the plugin that was held.
            # The restored plugin then makes a new version of it, which may have to wait.
            is_new_version = _is_pending(after) and self._is_programmed_with_another_plugin(before)
            if key.namespace == "sim" or (self.must_serve and not is_new_version):
                landed(key, before, after)

        self.checks.landed = check_landing

    @property
    def leader(self):
        return next(each for each in self.replicas if each.leads)

    async def set_up(self):
        # A replica watches only the kinds that exist when it starts.
        self.apply(m.resource(KONG, "KongClusterPlugin", "unused", plugin="cors"))
        self.apply(m.resource(KONG, "KongPlugin", "unused", "sim", plugin="cors"))
        self.apply(m.resource("v1", "Namespace", "sim"), estate())
        await super().set_up()
        await asyncio.sleep(SETTLING_TIME)
        self.must_serve = True
        # Or that exception would hide every flap.
        assert self._no_status_names_another_plugin()

    def _no_status_names_another_plugin(self):
        routes = (self.server.objects[key_of(route(number))] for number in range(SIZE))
        return not any(map(self._is_programmed_with_another_plugin, routes))

    def _is_programmed_with_another_plugin(self, manifest):
        plugin = self.server.objects.get(Key("KongPlugin", ESTATE, "auth"))
        if not (plugin and manifest["kind"] == "HTTPRoute" and (claim := claim_in(manifest))):
            return False
        attached = version_of(parse(BY_NAME["KongPlugin"], plugin))
        return version_of(parse(BY_NAME["HTTPRoute"], manifest), [attached]) not in claim[1]

    def apply(self, *manifests):
        for manifest in m.documents(manifests):
            self.server.apply(manifest)

    def delete(self, *manifests):
        for manifest in m.documents(manifests):
            self.server.delete(key_of(manifest))

    async def destroy(self):
        # A leader that starts cold in the midst of a deletion serves the part that it finds done.
        await self.until(lambda: self.leader.engine.deletions.guard.is_in_office, "a leader")
        await self._destroy()

    async def _destroy(self):
        match self.random.choice(["class", "gateway", "listener", "routes", "namespace"]):
            case "class":
                self.delete(estate()[0])
            case "gateway":
                self.delete(gateway())
            case "listener":
                self.apply(gateway(port=81))
            case "routes":
                self.delete(estate()[-SIZE:])
            case "namespace":
                for manifest in self.random.sample(estate()[1:], len(estate()) - 1):
                    self.delete(manifest)
                    await asyncio.sleep(0.02)

    async def destroy_unseen(self):
        await self.stop_replicas()
        await self._destroy()
        self.start_replicas()

    async def stop_replicas(self):
        for replica in self.replicas:
            await replica.stop()

    def start_replicas(self, **settings):
        self.settings = replace(self.settings, **settings)
        self.replicas = [self._start_replica(), self._start_replica()]
        self.replicas[0].lead(True)

    async def restore(self):
        self.apply(estate())
        await asyncio.sleep(SETTLING_TIME)

    async def let_go(self):
        self.must_serve = False
        await self.resume()
        await asyncio.sleep(SETTLING_TIME)
        await self.restore()
        self.must_serve = True

    async def resume(self):
        if self.leader.engine.role.may_write():
            with contextlib.suppress(NotStored):
                return await self.leader.engine.deletions.resume("ann")
        return None

    async def wait(self):
        await asyncio.sleep(self.random.choice([3, 20]))

    async def until(self, check, what):
        for _ in range(TIME_TO_CONVERGE * 4):
            if check():
                return
            await asyncio.sleep(0.25)
        raise NoConvergence(f"never: {what}")

    async def until_all_have(self, text):
        await self.until(lambda: all(text.encode() in each.serving for each in self.listed), text)

    async def _calm(self):
        await super()._calm()
        self.apply(m.endpoint_slice("app", ["10.2.0.99"], namespace=ESTATE))
        await self.until_all_have("10.2.0.99")
        await self.restore()
        held = self.leader.engine.deletions.guard.holdings.held
        assert all(key.namespace == "sim" for key in held), "what is restored is no longer held"
        # These were deleted along with the estate, and are not coming back.
        await self.until(lambda: self.leader.engine.role.may_write(), "a leader")
        while self.leader.engine.deletions.is_holding:
            await self.resume()
            await asyncio.sleep(1)
        await self.until(self._no_status_names_another_plugin, "statuses that name the restored plugin")

    def _check_push(self, address, body):
        routes = routes_in(body)
        if opened := [
            name for name, plugins in routes.items() if plugins is not None and "key-auth" not in plugins
        ]:
            self.checks.violations.append(GuardLost(f"{opened} went to {address} without key-auth"))
        # An empty proxy may first be given guarded routes closed.
        is_served = (proxy := self.network.at.get(address)) and any(routes_in(proxy.loaded).values())
        # While two pods are listed at one address, one task may fill a proxy that the other has seen empty.
        is_served = is_served and (
            len(routes) < SIZE or [it.address for it in self.listed].count(address) < 2
        )
        if self.must_serve and is_served and (served := len(list(filter(None, routes.values())))) < SIZE:
            self.checks.violations.append(
                RoutesLost(f"{address} got {len(routes)} of {SIZE} routes, {served} of them open")
            )
