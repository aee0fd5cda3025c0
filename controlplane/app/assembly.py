"""Joins the parts of a replica. Production and the simulation differ only in the ports that they pass."""

from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import NamedTuple, Protocol

from controlplane.app import options as wiring
from controlplane.app.settings.settings import Settings
from controlplane.app.settings.translation import translation_options
from controlplane.building.builder import Builder
from controlplane.engine.convergence import ConvergenceWatch
from controlplane.engine.engine import Engine
from controlplane.engine.reconciler import Reconciler
from controlplane.fleet.connector import Connector
from controlplane.fleet.fleet import Fleet, PushSlots, is_sidecar
from controlplane.fleet.manager import FleetManager
from controlplane.history.log import Log
from controlplane.kube.barrier import Barrier
from controlplane.kube.client import Api
from controlplane.kube.leadership import Election, Role
from controlplane.kube.scope import WatchScope
from controlplane.kube.state_document import StateDocument
from controlplane.kube.store import Store
from controlplane.proxies.drivers import DRIVERS
from controlplane.rejections.store import RejectionStore
from controlplane.rejections.tracker import RejectionTracker
from controlplane.release.certificates import EXPIRY
from controlplane.release.copies import RevisionCopies
from controlplane.release.deletions.falls import FallWatch
from controlplane.release.deletions.guard import DeletionGuard
from controlplane.release.deletions.metrics import ROUTE_COUNTS
from controlplane.release.deletions.service import DeletionService
from controlplane.release.deletions.store import DeletionStore, PackedCopies, retire
from controlplane.release.director import Gate, ReleaseDirector
from controlplane.release.prometheus import breach
from controlplane.release.query_judge import Ask
from controlplane.release.rights import PinRights
from controlplane.release.rollout import RolloutController
from controlplane.release.selector import RevisionSelector
from controlplane.release.service import ReleaseService
from controlplane.release.store import ReleaseStore
from controlplane.release.takeover.guard import Takeover
from controlplane.resources.base import Key
from controlplane.status.events import Events
from controlplane.status.sources import StatusSources
from controlplane.status.tracker import StatusTracker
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
    history_record: StateDocument | None = None
    pin_rights: PinRights | None = None
    deletion_record: tuple[StateDocument, PackedCopies] | None = None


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
    fleets = FleetManager(
        store,
        lambda spec, director: Fleet(spec, fleet_options, director, ports.connector, slots, ports.random),
    )

    # Objects become configs.
    rejections = RejectionTracker(role.is_leader)
    builder = Builder(options, DRIVERS, rejections.prime)
    rejections.attach(builder)
    record = RejectionStore(ports.rejection_record, ports.api.limiter, barrier, rejections, role.may_write)

    # Configs are released to proxies.
    selector = RevisionSelector(builder, rejections, is_staged=bool(settings.rollout_steps))
    gates: list[Gate] = []
    takeover = None
    if settings.shadow or not settings.allow_lossy_takeover:
        takeover = Takeover(fleets, builder, selector.series_of, scope, ports.connector, settings.shadow)
        gates.append(takeover)
        tasks["takeover"] = takeover.run
    deletions = _deletions(settings, ports, selector, scope, role, barrier, tasks)
    gates += filter(None, [deletions.guard])
    ROUTE_COUNTS.follow(deletions)
    EXPIRY.follow(selector)
    director = ReleaseDirector(selector, gates, role, fleets, rejections)
    releases = _releases(settings, ports, selector, fleets, role, barrier)

    # What proxies hold becomes status.
    sources = StatusSources(builder, fleets, scope, selector.held_back, settings.publish_status_address_udp)
    status = StatusTracker(sources, options)
    convergence = ConvergenceWatch(sources, status, role)

    reconciler = Reconciler(store, barrier, selector, rejections, fleets, status, role, deletions.guard)
    reconciler.on_build += [lambda: ports.watches.want(selector.wanted()), convergence.follow_addresses]
    reconciler.on_build.append(deletions.falls.look)
    convergence.on_recheck.append(record.wake)

    engine = Engine(
        store,
        scope,
        role,
        builder,
        selector,
        director,
        releases,
        fleets,
        sources,
        status,
        reconciler,
        takeover,
        deletions,
    )
    tasks |= {
        "watches": ports.watches.run,
        "reconciler": partial(reconciler.run, settings.min_push_interval),
        "fleets": partial(fleets.run, director),
        "convergence": convergence.run,
        "broken objects": record.run,
        "revisions": releases.run,
        **_writers(settings, ports, engine, convergence),
    }
    if ports.election:
        tasks["election"] = partial(_stand_for_election, role, ports.election)
    return Assembly(engine, tasks)


def _releases(
    settings: Settings,
    ports: Ports,
    selector: RevisionSelector,
    fleets: FleetManager,
    role: Role,
    barrier: Barrier,
) -> ReleaseService:
    history = Log(wiring.history_limits(settings))
    release_store = ReleaseStore(ports.release_state, ports.revision_copies, selector, history, role, barrier)
    options = wiring.rollout_options(settings)
    rollout_controller = RolloutController(
        selector, release_store, fleets, role, options, ports.ask_prometheus
    )
    return ReleaseService(
        selector,
        release_store,
        rollout_controller,
        history,
        role,
        wiring.redis_options(settings),
        ports.history_record,
        ports.pin_rights,
    )


def _deletions(
    settings: Settings,
    ports: Ports,
    selector: RevisionSelector,
    scope: WatchScope,
    role: Role,
    barrier: Barrier,
    tasks: Tasks,
) -> DeletionService:
    share = settings.hold_deletions
    falls = FallWatch(selector, role, share)
    if settings.shadow or not ports.deletion_record:
        return DeletionService(falls)
    document, copies = ports.deletion_record
    if not share:
        tasks["deletions"] = partial(retire, document, role)
        return DeletionService(falls)
    flags = wiring.serving_flags(settings)
    guard = DeletionGuard(selector.newest, scope, role, share, flags)
    deletion_store = DeletionStore(document, copies, guard, selector.newest, role, barrier)
    tasks["deletions"] = deletion_store.run
    return DeletionService(falls, guard, deletion_store)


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
    engine.deletions.announce_by(events.announce)
    return {"status": writer.run, "events": events.run}


async def _stand_for_election(role: Role, election: Election) -> None:
    # A replica that cannot see the whole cluster must not keep the Lease from one that can.
    await role.synced.wait()
    await election.run()
