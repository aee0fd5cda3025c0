"""The admin API's listeners: for operators, for calls through the API server, and for standbys."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import grpc
import structlog
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from controlplane.admin import access, tls
from controlplane.admin.address import Address, CannotListen
from controlplane.admin.calls import Door, Method, Refusal, Replies, Service
from controlplane.admin.fleet_service import FleetService
from controlplane.admin.http import serve_http
from controlplane.admin.options import AdminOptions
from controlplane.admin.peers import Forwarder, Introductions
from controlplane.admin.relay import Relay
from controlplane.admin.replica import Replica
from controlplane.admin.reviews import Reviews
from controlplane.admin.slots import Slots

log = structlog.get_logger()

MAX_REQUEST_BYTES = 16 * 2**20
HEALTH_INTERVAL = 1.0
# Our default ports, which a pod with `hostNetwork` may find taken. Proxies must get config all the same.
KUBERNETES_PORTS = {10257: "kube-controller-manager", 10258: "cloud-controller-manager"}

_SERVER_OPTIONS = (
    # By default a second process would silently share the port.
    ("grpc.so_reuseport", False),
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Finds the watchers that vanished without closing their connection.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.max_connection_idle_ms", 300_000),
)


async def serve_admin(options: AdminOptions, replica: Replica, more_services: Sequence[Service] = ()) -> None:
    """Runs until cancelled. Every service gets the checks on callers, and the leader's answer."""
    services = [FleetService(replica), *more_services]
    introductions = Introductions(replica.api, options.namespace, options.election_id)
    names = [service.descriptor.full_name for service in services]
    probe = health.aio.HealthServicer()
    guard = access.Guard(Reviews(replica.api), options.namespace)
    guarded = Door(guard.admit, _leaders_answer(replica, Forwarder(introductions)), lambda: replica.leader)

    async with AsyncExitStack() as listeners:
        if options.address:
            door, credentials = _for_operators(options, guarded)
            server = _server(door, services)
            health_pb2_grpc.add_HealthServicer_to_server(probe, server)
            reflection.enable_server_reflection(
                [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
            )
            await listeners.enter_async_context(
                _listening(server, "the admin API", "--admin-bind-address", options.address, credentials)
            )
        if peer := options.peer:
            server = _server(_for_standbys(replica, introductions), services)
            credentials = grpc.ssl_server_credentials([(peer.key_pem, peer.advertisement.certificate_pem)])
            await listeners.enter_async_context(
                _listening(server, "other replicas", "--admin-peer-bind-address", peer.listen, credentials)
            )
        if address := options.relay_address:
            relaying = serve_http(
                "calls through the API server",
                address,
                Relay(guarded, guard.admit_relayed, services).routes,
                tls=tls.self_signed_context(address),
                max_body=MAX_REQUEST_BYTES,
                cancel_abandoned=True,
            )
            (await listeners.enter_async_context(asyncio.TaskGroup())).create_task(relaying, name="relay")

        statuses, reported = health_pb2.HealthCheckResponse, None
        while True:
            status = statuses.NOT_SERVING if replica.unready() else statuses.SERVING
            if status != reported:
                reported = status
                for name in ("", *names):
                    await probe.set(name, status)
            await asyncio.sleep(HEALTH_INTERVAL)


def _leaders_answer(replica: Replica, forwarder: Forwarder) -> Callable[[Method, Message, str], Replies]:
    def answer(method: Method, request: Message, caller: str) -> Replies:
        if (
            replica.elector
            and replica.leader not in ("", replica.identity)
            and replica.elector.leader_address
        ):
            return forwarder.forward(replica.leader, replica.elector.leader_address, method, request, caller)
        return method.answer(request, caller)

    return answer


def _for_operators(options: AdminOptions, guarded: Door) -> tuple[Door, grpc.ServerCredentials | None]:
    if options.cert_file and options.key_file:
        return guarded, tls.server_credentials(options.cert_file, options.key_file, options.client_ca_file)
    if options.address and not options.address.is_loopback:
        raise CannotListen(f"The admin API needs TLS on {options.address}, which is not loopback.")
    return replace(guarded, admit=access.admit_anyone), None


def _for_standbys(replica: Replica, introductions: Introductions) -> Door:
    def answer(method: Method, request: Message, caller: str) -> Replies:
        if not replica.engine.role.is_leader():
            raise Refusal(grpc.StatusCode.UNAVAILABLE, "It no longer leads. Call again.")
        return method.answer(request, caller)

    return Door(introductions.admit, answer, lambda: replica.leader)


def _server(door: Door, services: Sequence[Service]) -> grpc.aio.Server:
    return grpc.aio.server(
        handlers=door.handlers(services), options=_SERVER_OPTIONS, interceptors=[Slots(services)]
    )


@asynccontextmanager
async def _listening(
    server: grpc.aio.Server,
    purpose: str,
    flag: str,
    address: Address,
    credentials: grpc.ServerCredentials | None,
) -> AsyncIterator[None]:
    target = str(Address(address.host or "::", address.port))  # gRPC takes this for IPv4 too.
    try:
        if credentials:
            server.add_secure_port(target, credentials)
        else:
            server.add_insecure_port(target)
    except RuntimeError:
        fault = f"Cannot serve {purpose} on {address}: it is in use, or is not this host's."
        if not (owner := KUBERNETES_PORTS.get(address.port)):
            raise CannotListen(fault) from None
        log.warning(f"{fault} Going on without it. On a node, that port is {owner}'s: give {flag} another.")
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=None)
