"""From settings to the admin API's options."""

import os
import socket

import structlog

from controlplane.admin.options import AdminOptions
from controlplane.admin.peer_identity import PeerIdentity
from controlplane.cli.settings import Settings

log = structlog.get_logger()


def admin_options(settings: Settings, election_namespace: str) -> AdminOptions:
    elects = not settings.shadow and settings.force_leader_election != "disabled"
    return AdminOptions(
        address=settings.admin_bind_address,
        namespace=election_namespace,
        election_id=settings.election_id,
        cert_file=settings.admin_tls_cert_file,
        key_file=settings.admin_tls_key_file,
        client_ca_file=settings.admin_tls_client_ca_file,
        peer=_peer_identity(settings) if elects and settings.admin_bind_address else None,
    )


def _peer_identity(settings: Settings) -> PeerIdentity | None:
    listen = settings.admin_peer_bind_address
    if listen is None:
        return None
    if not listen.is_wildcard:
        return PeerIdentity.create(listen, listen.host)
    if pod_ip := os.environ.get("POD_IP"):
        return PeerIdentity.create(listen, pod_ip)
    try:
        # Kong's charts set no POD_IP, but the kubelet gives a pod's name its address in /etc/hosts.
        return PeerIdentity.create(listen, str(socket.getaddrinfo(socket.gethostname(), None)[0][4][0]))
    except OSError:
        log.warning("Standbys cannot pass admin calls on to this replica: set POD_IP to its address")
        return None
