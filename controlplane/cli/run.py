"""Starts every part of a replica, and stops them on a signal."""

import asyncio
import signal
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version

import structlog

from controlplane.admin.address import CannotListen
from controlplane.admin.health import serve_health
from controlplane.admin.history_service import HistoryService
from controlplane.admin.metrics import serve_metrics
from controlplane.admin.replica import Replica
from controlplane.admin.server import serve_admin
from controlplane.admin.vitals import measure_vitals
from controlplane.cli import wiring
from controlplane.cli.admin_options import admin_options
from controlplane.cli.revision_options import revisions_of
from controlplane.cli.settings import Settings
from controlplane.cli.webhook import run_webhook
from controlplane.fleet.connector import NetworkConnector
from controlplane.fleet.fleet import Fleet, PushSlots
from controlplane.kube.client import Api, ClusterUnavailable, connect
from controlplane.kube.lease import Elector
from controlplane.kube.store import Store
from controlplane.kube.watches import Watches
from controlplane.runtime.broken.configmap import BrokenObjectsMap
from controlplane.runtime.heap import size_buffers, spare_collections
from controlplane.runtime.plane import Plane
from controlplane.runtime.takeover.guard import Takeover
from controlplane.runtime.tasks import essential
from controlplane.status.events import Events
from controlplane.status.writer import Writer

log = structlog.get_logger()

Parts = dict[str, Callable[[], Awaitable[object]]]


class CannotStart(Exception):
    pass


def run(settings: Settings) -> int:
    size_buffers()
    exit_code = 1
    try:
        asyncio.run(_until_signalled(settings))
        exit_code = 0
    except* (CannotListen, CannotStart, ClusterUnavailable) as errors:
        log.error(str(_first(errors)))
    except* Exception as errors:
        # Python's own report would be no log record, and the exception's text could quote a Secret.
        error = _first(errors)
        trace = "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
        log.error("Stopping after a failure in Fleetgate; please report this", exception=trace)
    return exit_code


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def _until_signalled(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    replica = asyncio.create_task(_replica(settings), name="replica")

    def stop() -> None:
        # Once only: a second cancellation would interrupt the release of the Lease.
        if not replica.cancelling():
            log.info("Stopping")
            replica.cancel()

    loop.add_signal_handler(signal.SIGTERM, loop.call_later, settings.term_delay, stop)
    loop.add_signal_handler(signal.SIGINT, stop)
    await asyncio.wait([replica])
    if not replica.cancelled():
        replica.result()


async def _replica(settings: Settings) -> None:
    """If any part fails, all stop, the Lease is released, and the process exits."""
    async with connect(wiring.kube_options(settings)) as api, asyncio.TaskGroup() as tasks:
        try:
            parts = _assemble(settings, api)
        except ValueError as error:
            raise CannotStart(error) from error
        log.info("Starting", version=version("fleetgate"))
        for name, part in parts.items():
            tasks.create_task(essential(name, part()), name=name)


def _assemble(settings: Settings, api: Api) -> Parts:
    admin = admin_options(settings, wiring.own_namespace(settings))
    store = Store()
    watches = Watches(api, store, wiring.watch_options(settings))
    fleet_options = wiring.fleet_options(settings)
    connector = NetworkConnector(wiring.client_options(settings))
    push_slots = PushSlots(settings.max_concurrent_pushes)

    elector = None
    if not settings.shadow and settings.force_leader_election != "disabled":
        election = wiring.election_options(settings, admin.advertisement)
        elector = Elector(api, election, lambda: plane.leadership_changed())
    plane: Plane = Plane(
        store,
        wiring.plane_options(settings, watches.unwatched_kinds),
        open_fleet=lambda spec, director: Fleet(spec, fleet_options, director, connector, push_slots),
        want_content=watches.want,
        is_leader=elector.is_leader if elector else lambda: not settings.shadow,
    )

    broken = BrokenObjectsMap(api, wiring.broken_objects_map(settings), store, plane.faults, plane.may_write)
    plane.on_recheck.append(broken.wake)

    takeover = Takeover(plane, connector) if settings.shadow or not settings.allow_lossy_takeover else None
    revisions = revisions_of(settings, plane, api)
    notices = [revisions.notices, *([takeover.notices] if takeover else [])]

    def unready() -> list[str]:
        return [*plane.unready(), *([elector.obstacle] if elector and elector.obstacle else [])]

    replica = Replica(plane, api, watches, elector, unready, notices=notices)
    parts: Parts = {
        "probes": partial(serve_health, settings.health_probe_bind_address, unready),
        "metrics": partial(
            serve_metrics,
            settings.metrics_bind_address,
            api if settings.metrics_access_filter == "rbac" else None,
        ),
        "admin API": partial(serve_admin, admin, replica, [HistoryService(replica, revisions)]),
        "garbage collection": partial(spare_collections, plane.whole, lambda: plane.retired_bytes),
        "vitals": measure_vitals,
        "watches": watches.run,
        "plane": plane.run,
        "broken objects": broken.run,
        "revisions": revisions.run,
        **_status_parts(settings, api, watches, plane),
    }
    if takeover:
        parts["takeover"] = takeover.run
    if address := settings.admission_webhook_listen:
        parts["webhook"] = partial(run_webhook, address, settings, plane, api, connector)
    if elector:
        parts["election"] = partial(_stand_for_election, plane, elector)
    return parts


def _status_parts(settings: Settings, api: Api, watches: Watches, plane: Plane) -> Parts:
    writer = Writer(
        api,
        watches,
        plane.store,
        plane.board,
        may_write=lambda: settings.update_status and plane.may_write(),
        is_translated=plane.is_translated,
    )
    events = Events(
        api, plane.board, wiring.own_pod(), lambda: settings.emit_kubernetes_events and plane.may_write()
    )
    plane.on_recheck += [writer.check_everything, events.check_everything]
    plane.on_member.append(events.member_changed)
    return {"status": writer.run, "events": events.run}


async def _stand_for_election(plane: Plane, elector: Elector) -> None:
    # A replica that cannot see the whole cluster must not keep the Lease from one that can.
    await plane.whole.wait()
    await elector.run()
