"""The real assembly, on the simulation's virtual clock and proxies."""

import asyncio
import contextlib
from asyncio import sleep
from random import Random

from controlplane.app.assembly import Ports, assemble
from controlplane.app.heap import RetiredConfigs
from controlplane.app.settings.settings import Settings
from controlplane.fleet.member import State
from controlplane.kube.store import Store
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.resources.base import Key
from tests.simulation.api_server import ApiServer, Connection
from tests.simulation.documents import Document, RevisionCopies
from tests.simulation.proxies import Network, Proxy
from tests.simulation.replica import Election
from tests.support.fleet_in_memory import on_virtual_clock
from tests.support.gateway_api import fleet_label, own_fleet_class, resources, route, to
from tests.support.sandbox import manifests as m

SIDECAR, OWN = "127.0.0.1", "10.0.0.1"
ADMIN_PORTS = [{"name": "admin-tls", "port": 8444}]
GATEWAY_WITH_A_FLEET = [
    own_fleet_class(),
    m.gateway(class_name="own"),
    m.service("admin", [m.port("admin-tls", 8444)], labels=fleet_label("gw")),
    m.endpoint_slice("admin", [OWN], ports=ADMIN_PORTS),
    m.service("web"),
]


class Sidecar:
    """A replica beside its own Kong, which also sees a Gateway that has a fleet."""

    def __init__(self, *manifests, leads=True):
        self.network = Network(Random(0))
        self.network.at = {address: Proxy(address, address, Random(0)) for address in (SIDECAR, OWN)}
        self.proxies = self.network.at
        store, self.election, random = Store(), Election(), Random(0)
        api = Connection(ApiServer(), Store(), random, None, None)
        for resource in resources(GATEWAY_WITH_A_FLEET, *manifests):
            store.put(resource)
        documents = Document("broken", random), Document("serving", random), RevisionCopies(random)
        settings = Settings(kong_admin_url=(f"http://{SIDECAR}:8001",), gateway_fleet_namespaces=("app",))
        self.engine, self._tasks = assemble(
            settings, Ports(api, store, api, self.election, self.network, *documents)
        )
        self.election.decide(leads)

    @contextlib.asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(task()) for task in self._tasks.values()]
            yield self.engine
            for task in tasks:
                task.cancel()


@on_virtual_clock
async def test_a_sidecar_that_stands_by_pushes_to_its_own_proxy_and_to_no_gateways_fleet():
    replica = Sidecar(m.httproute("r", "web"), leads=False)
    async with replica.running():
        await sleep(10)
        assert (replica.proxies[SIDECAR].pushes, replica.proxies[OWN].pushes) == (1, 0)
        replica.election.decide(True)
        await sleep(10)
        assert (replica.proxies[SIDECAR].pushes, replica.proxies[OWN].pushes) == (1, 1)


@on_virtual_clock
async def test_no_status_is_written_on_the_verdict_of_another_fleets_dialect():
    by_query = to("web", matches=[{"queryParams": [{"name": "a", "value": "b"}]}])
    replica = Sidecar(route("HTTPRoute", "r", by_query))
    replica.proxies[SIDECAR].router, replica.proxies[OWN].router = "traditional", "expressions"
    replica.proxies[OWN].awake.clear()
    async with replica.running() as engine:
        await sleep(1)
        assert not engine.role.may_write()
        assert engine.reconciler.unready() == ["no proxy of the fleet app/gw has answered or failed yet"]
        replica.proxies[OWN].awake.set()
        await engine.role.synced.wait()
        assert not engine.status.object_status(Key("HTTPRoute", "app", "r")).outcome.faults


@on_virtual_clock
async def test_a_fleet_that_never_answers_holds_up_the_start_for_one_timeout():
    replica = Sidecar()
    replica.proxies[OWN].awake.clear()
    async with replica.running() as engine:
        await sleep(3)
        assert engine.role.may_write()


@on_virtual_clock
async def test_a_bug_that_one_proxy_brings_on_is_that_proxys_alone():
    replica, attempts = Sidecar(), []

    async def load(body, *_):
        attempts.append(body)
        raise KeyError("hunter2")

    replica.proxies[OWN].load = load
    async with replica.running() as engine:
        await sleep(58)
        (own,), (other,) = engine.fleets.members(DEFAULT_FLEET), engine.fleets.members("app/gw")
        assert own.state is State.SYNCED
        assert other.held is None
        assert len(attempts) <= 13
        assert "Fleetgate failed on it (KeyError" in other.last_error
        assert "hunter2" not in other.last_error
        del replica.proxies[OWN].load
        await sleep(60)
        assert other.state is State.SYNCED


@on_virtual_clock
async def test_the_members_of_a_fleet_that_goes_are_announced_as_gone():
    replica, present = Sidecar(), {}
    replica.engine.fleets.on_member.append(
        lambda member, is_present: present.update({member.fleet: is_present})
    )
    async with replica.running() as engine:
        await sleep(10)
        assert present == {DEFAULT_FLEET: True, "app/gw": True}
        engine.store.remove(Key("Gateway", "app", "gw"))
        await sleep(10)
        assert present == {DEFAULT_FLEET: True, "app/gw": False}


@on_virtual_clock
async def test_a_track_counts_as_retired_once_its_fleet_is_gone():
    replica = Sidecar(m.httproute("r", "web"))
    retired = RetiredConfigs(replica.engine.selector.all_series)
    replica.engine.reconciler.on_build.append(retired.count)
    async with replica.running() as engine:
        await sleep(10)
        assert retired.bytes == 0
        (series,) = engine.builder.series_of("app/gw")
        engine.store.remove(Key("Gateway", "app", "gw"))
        await sleep(10)
        assert retired.bytes == len(series.config.body) > 0


@on_virtual_clock
async def test_routes_that_are_translated_while_their_list_arrives_go_out_only_at_its_end():
    early, deleted, late = (
        m.httproute(name, "web", path=f"/{name}") for name in ("early", "deleted", "late")
    )
    replica, at_once = Sidecar(early, deleted), Sidecar(early, late)
    store = replica.engine.store
    store.set_gap("HTTPRoute", "not listed yet")
    async with replica.running() as engine, at_once.running():
        await sleep(10)
        (translator,) = engine.builder.translators.values()
        assert Key("HTTPRoute", "app", "early") in translator.unpublished.outcomes
        assert not (engine.builder.all_series or engine.role.may_write() or replica.proxies[SIDECAR].pushes)
        store.remove(Key("HTTPRoute", "app", "deleted"))
        await sleep(1)
        store.put(*resources(late))
        store.set_gap("HTTPRoute", None)
        await sleep(10)
        assert engine.role.may_write() and replica.proxies[OWN].pushes == 1
        assert replica.proxies[OWN].serving == at_once.proxies[OWN].serving
        assert b"/late" in replica.proxies[OWN].serving
