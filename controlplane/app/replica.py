"""Starts every part of a replica, and stops them on a signal."""

import asyncio
import resource
import signal
import traceback
from functools import partial
from importlib.metadata import version
from pathlib import Path

import structlog

from controlplane.admin.address import Address, CannotListen
from controlplane.admin.history_service import HistoryService
from controlplane.admin.http import serve_health
from controlplane.admin.metrics import measure_vitals, serve_metrics
from controlplane.admin.replica import Replica
from controlplane.admin.server import serve_admin
from controlplane.admission.reviewer import Reviewer
from controlplane.admission.schemas import Schemas
from controlplane.admission.server import serve_webhook
from controlplane.app import options as wiring
from controlplane.app.assembly import Ports, Tasks, assemble
from controlplane.app.heap import RetiredConfigs, size_buffers, spare_collections
from controlplane.app.options import admin_options
from controlplane.app.settings.settings import Settings
from controlplane.engine.engine import Engine
from controlplane.fleet.connector import Connector, NetworkConnector
from controlplane.kube.client import Api, ClusterUnavailable, connect
from controlplane.kube.lease import Elector
from controlplane.kube.state_document import ConfigMapDocument
from controlplane.kube.store import Store
from controlplane.kube.watches import Watches
from controlplane.rejections import store as rejection_store
from controlplane.release import history_archive
from controlplane.release import store as release_store
from controlplane.release.copies import ConfigMapCopies
from controlplane.release.deletions import record as deletion_record
from controlplane.release.rights import PinRights
from controlplane.util.tasks import essential

log = structlog.get_logger()

# Where Kong's chart mounts the certificate, without saying so in a flag.
WEBHOOK_FOLDER = Path("/admission-webhook")


class CannotStart(Exception):
    pass


def run(settings: Settings) -> int:
    size_buffers()
    # A live proxy takes two connections, and some container runtimes start us with room for 1,024.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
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
            parts = _production(settings, api)
        except ValueError as error:
            raise CannotStart(error) from error
        log.info("Starting", version=version("fleetgate"))
        for name, part in parts.items():
            tasks.create_task(essential(name, part()), name=name)


def _production(settings: Settings, api: Api) -> Tasks:
    """The assembly on real ports, and the servers around it."""
    admin = admin_options(settings, wiring.own_namespace(settings))
    store = Store()
    watches = Watches(api, store, wiring.watch_options(settings))
    connector = NetworkConnector(wiring.client_options(settings))
    elector = None
    if not settings.shadow and settings.force_leader_election != "disabled":
        elector = Elector(api, wiring.election_options(settings, admin.advertisement))
    history_map = wiring.release_state_map(settings)._replace(name=f"{settings.election_id}-history")
    ports = Ports(
        api,
        store,
        watches,
        elector,
        connector,
        ConfigMapDocument(api, wiring.broken_objects_map(settings), rejection_store.DATA_KEY),
        ConfigMapDocument(api, wiring.release_state_map(settings), release_store.DATA_KEY),
        ConfigMapCopies(api, wiring.release_state_map(settings)),
        history_record=ConfigMapDocument(api, history_map, history_archive.DATA_KEY),
        pin_rights=PinRights(api, wiring.release_state_map(settings)),
        deletion_record=(
            ConfigMapDocument(api, wiring.deletions_map(settings), deletion_record.DATA_KEY),
            ConfigMapCopies(api, wiring.deletions_map(settings)),
        ),
    )
    engine, tasks = assemble(settings, ports)

    replica = Replica(engine, api, watches, elector)
    retired = RetiredConfigs(engine.selector.all_series)
    engine.reconciler.on_build.append(retired.count)
    servers: Tasks = {
        "probes": partial(serve_health, settings.health_probe_bind_address, replica.unready),
        "metrics": partial(
            serve_metrics,
            settings.metrics_bind_address,
            api if settings.metrics_access_filter == "rbac" else None,
        ),
        "admin API": partial(serve_admin, admin, replica, [HistoryService(replica, engine.releases)]),
        "garbage collection": partial(spare_collections, engine.role.synced, retired),
        "vitals": measure_vitals,
    }
    # A shadow has KIC's environment without its certificate, and must refuse nobody's write.
    if (address := settings.admission_webhook_listen) and not settings.shadow:
        tasks["webhook"] = partial(_run_webhook, address, settings, engine, api, connector)
    return servers | tasks


async def _run_webhook(
    address: Address, settings: Settings, engine: Engine, api: Api, connector: Connector
) -> None:
    await serve_webhook(
        address,
        settings.admission_webhook_cert or settings.admission_webhook_cert_file or WEBHOOK_FOLDER / "tls.crt",
        settings.admission_webhook_key or settings.admission_webhook_key_file or WEBHOOK_FOLDER / "tls.key",
        Reviewer(engine, api, Schemas(engine.fleets, connector)),
    )
