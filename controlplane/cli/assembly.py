"""Joins the parts of a replica. Production and the simulation differ only in the ports that they pass."""

from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import NamedTuple, Protocol

from controlplane.cli import revision_options, wiring
from controlplane.cli.settings import Settings
from controlplane.cli.translation_options import translation_options
from controlplane.engine.convergence import ConvergenceWatch
from controlplane.engine.engine import Engine
from controlplane.engine.reconciler import Reconciler
from controlplane.fleet.connector import Connector
from controlplane.fleet.fleet import Fleet, PushSlots, is_sidecar
from controlplane.history.log import Log
from controlplane.kube.barrier import Barrier
from controlplane.kube.client import Api
from controlplane.kube.scope import WatchScope
from controlplane.kube.state_document import StateDocument
from controlplane.kube.store import Store
from controlplane.resources.base import Key
from controlplane.rollout.configmaps import RevisionCopies
from controlplane.rollout.director import Gate, ReleaseDirector
from controlplane.rollout.holdback import Holdback
from controlplane.rollout.keeper import Keeper
from controlplane.rollout.prometheus import breach
from controlplane.rollout.revisions import Revisions
from controlplane.rollout.stages import Ask, Stages
from controlplane.runtime.broken.configmap import BrokenObjectsMap
from controlplane.runtime.builder import Builder
from controlplane.runtime.faults import Faults
from controlplane.runtime.role import Election, Role
from controlplane.runtime.roster import Roster
from controlplane.runtime.sources import StatusSources
from controlplane.runtime.takeover.guard import Takeover
from controlplane.status.board import Board
from controlplane.status.events import Events
from controlplane.status.writer import Paths, Writer

Tasks = dict[str, Callable[[], Awaitable[object]]]


class ClusterWatches(Paths, Protocol):
    """Keeps the store current."""

    @property
    def unwatched_kinds(self) -> frozenset[str]: ...

    def want(self, keys: Set[Key]) -> None: ...

    async def run(self) -> None: ...


@dataclass(frozen=True)
class Ports:
    """Every way in which a replica reaches the world, Redis aside."""

    api: Api
    store: Store
    watches: ClusterWatches
    election: Election | None
    connector: Connector
    rejection_record: StateDocument
    release_state: StateDocument
    revision_copies: RevisionCopies
    ask_prometheus: Ask = breach
    random: Random = field(default_factory=Random)


class Assembly(NamedTuple):
    engine: Engine
    tasks: Tasks  # None of them returns.


def assemble(settings: Settings, ports: Ports) -> Assembly:
    """Raises `ValueError` for a setting that cannot be used."""
    store, barrier, tasks = ports.store, Barrier(), Tasks()
    options = translation_options(settings, ports.watches.unwatched_kinds)
    fleet_options = wiring.fleet_options(settings)
    scope = WatchScope(
        store, wiring.watched_namespaces(settings), options.unwatched_kinds, options.gateway_to_reconcile
    )
    role = Role(
        ports.election, is_shadow=settings.shadow, is_sidecar=is_sidecar(options.default_fleet, fleet_options)
    )
    slots = PushSlots(settings.max_concurrent_pushes)
    fleets = Roster(
        store,
        lambda spec, director: Fleet(spec, fleet_options, director, ports.connector, slots, ports.random),
    )

    # Objects become configs.
    rejections = Faults(role.is_leader)
    builder = Builder(options, rejections.prime)
    rejections.attach(builder)
    record = BrokenObjectsMap(ports.rejection_record, ports.api.limiter, barrier, rejections, role.may_write)

    # Configs are released to proxies.
    selector = Holdback(builder, rejections, is_staged=bool(settings.rollout_steps))
    gates: list[Gate] = []
    if settings.shadow or not settings.allow_lossy_takeover:
        takeover = Takeover(fleets, builder, selector.track_of, scope, ports.connector, settings.shadow)
        gates.append(takeover)
        tasks["takeover"] = takeover.run
    director = ReleaseDirector(selector, gates, role, fleets, rejections)
    revisions = _revisions(settings, ports, selector, fleets, role, barrier)

    # What proxies hold becomes status.
    sources = StatusSources(builder, fleets, scope, selector.held_back, settings.publish_status_address_udp)
    status = Board(sources, options)
    convergence = ConvergenceWatch(sources, status, role)

    reconciler = Reconciler(store, barrier, selector, rejections, fleets, status, role)
    reconciler.on_build += [lambda: ports.watches.want(selector.wanted()), convergence.follow_addresses]
    convergence.on_recheck.append(record.wake)

    engine = Engine(
        store, scope, role, builder, selector, director, revisions, fleets, sources, status, reconciler
    )
    tasks |= {
        "watches": ports.watches.run,
        "reconciler": partial(reconciler.run, settings.min_push_interval),
        "fleets": partial(fleets.run, director),
        "convergence": convergence.run,
        "broken objects": record.run,
        "revisions": revisions.run,
        **_writers(settings, ports, engine, convergence),
    }
    if ports.election:
        tasks["election"] = partial(_stand_for_election, role, ports.election)
    return Assembly(engine, tasks)


def _revisions(
    settings: Settings, ports: Ports, selector: Holdback, fleets: Roster, role: Role, barrier: Barrier
) -> Revisions:
    history = Log(revision_options.history_limits(settings))
    keeper = Keeper(ports.release_state, ports.revision_copies, selector, history, role, barrier)
    options = revision_options.rollout_options(settings)
    stages = Stages(selector, keeper, fleets, role, options, ports.ask_prometheus)
    return Revisions(selector, keeper, stages, history, role, revision_options.redis_options(settings))


def _writers(settings: Settings, ports: Ports, engine: Engine, convergence: ConvergenceWatch) -> Tasks:
    may_write = engine.role.may_write
    writer = Writer(
        ports.api,
        ports.watches,
        engine.store,
        engine.status,
        may_write=lambda: settings.update_status and may_write(),
        is_translated=engine.reconciler.is_translated,
    )
    events = Events(
        ports.api, engine.status, wiring.own_pod(), lambda: settings.emit_kubernetes_events and may_write()
    )
    convergence.on_recheck += [writer.check_everything, events.check_everything]
    engine.fleets.on_member.append(events.member_changed)
    return {"status": writer.run, "events": events.run}


async def _stand_for_election(role: Role, election: Election) -> None:
    # A replica that cannot see the whole cluster must not keep the Lease from one that can.
    await role.synced.wait()
    await election.run()
