"""Settings, as the options that each part takes."""

import hashlib
import os
import socket
from pathlib import Path

import structlog

from controlplane.admin.options import AdminOptions
from controlplane.admin.peer_identity import PeerIdentity
from controlplane.app.settings.settings import Settings
from controlplane.app.settings.translation import admin_port_names, default_fleet
from controlplane.fleet.discovery import from_urls
from controlplane.fleet.options import FleetOptions
from controlplane.history.log import Limits
from controlplane.history.redis_options import RedisOptions
from controlplane.kube.client import KubeOptions
from controlplane.kube.lease import ElectionOptions
from controlplane.kube.watches import WatchOptions
from controlplane.release.deletions.record import Flags
from controlplane.release.options import Query, RolloutOptions
from controlplane.resources.base import Key
from controlplane.resources.kinds import KINDS
from dataplane_client.options import ClientOptions, Tls

SERVICE_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def own_pod() -> Key | None:
    name, namespace = os.environ.get("POD_NAME"), os.environ.get("POD_NAMESPACE")
    return Key("Pod", namespace, name) if name and namespace else None


def own_namespace(settings: Settings) -> str:
    """Where the Lease and our own state are kept."""
    if namespace := settings.election_namespace or os.environ.get("POD_NAMESPACE"):
        return namespace
    return SERVICE_ACCOUNT_NAMESPACE.read_text().strip() if SERVICE_ACCOUNT_NAMESPACE.exists() else "default"


def broken_objects_map(settings: Settings) -> Key:
    return Key("ConfigMap", own_namespace(settings), f"{settings.election_id}-broken-objects")


def release_state_map(settings: Settings) -> Key:
    return Key("ConfigMap", own_namespace(settings), f"{settings.election_id}-serving")


def deletions_map(settings: Settings) -> Key:
    return Key("ConfigMap", own_namespace(settings), f"{settings.election_id}-deletions")


def serving_flags(settings: Settings) -> Flags:
    others = (
        sorted(watched_namespaces(settings)),
        sorted(watch_options(settings).disabled_switches),
        sorted(settings.gateway_fleet_namespaces),
        [
            str(it)
            for it in (settings.gateway_to_reconcile, settings.publish_service, settings.publish_service_udp)
        ],
        settings.secret_label_selector,
    )
    return Flags(
        ingress_class=settings.ingress_class,
        controller_name=settings.gateway_api_controller_name,
        others=hashlib.sha256(repr(others).encode()).hexdigest()[:16],
    )


def kube_options(settings: Settings) -> KubeOptions:
    return KubeOptions(
        str(settings.kubeconfig or ""),
        settings.apiserver_host,
        settings.apiserver_qps,
        settings.apiserver_burst,
    )


def watch_options(settings: Settings) -> WatchOptions:
    admin_service = default_fleet(settings).admin_service
    return WatchOptions(
        namespaces=tuple(sorted(watched_namespaces(settings))),
        fleet_namespaces=tuple(
            each.namespace for each in (admin_service, settings.publish_service_udp) if each
        ),
        disabled_switches=frozenset(kind.switch for kind in KINDS if not settings.watches(kind.switch)),
        secret_label=settings.secret_label_selector,
        configmap_label=settings.configmap_label_selector,
        page_size=settings.apiserver_page_size,
        watch_timeout=settings.apiserver_watch_timeout,
    )


def election_options(settings: Settings, advertise_address: str) -> ElectionOptions:
    return ElectionOptions(
        name=settings.election_id,
        namespace=own_namespace(settings),
        pod_name=os.environ.get("POD_NAME") or socket.gethostname(),
        advertise_address=advertise_address,
        lease_duration=settings.election_lease_duration,
        renew_deadline=settings.election_renew_deadline,
        retry_period=settings.election_retry_period,
    )


def fleet_options(settings: Settings) -> FleetOptions:
    try:
        from_urls(settings.kong_admin_url)
    except ValueError as error:
        raise ValueError(f"--kong-admin-url: {error}") from None
    return FleetOptions(
        static_urls=settings.kong_admin_url,
        admin_port_names=admin_port_names(settings),
        pod_name=os.environ.get("POD_NAME", ""),
        confirm_serving=settings.confirm_serving == "on",
        excuse_unready_after=settings.excuse_unready_after,
        poll_interval=settings.proxy_poll_interval,
        min_push_interval=settings.min_push_interval,
    )


def client_options(settings: Settings) -> ClientOptions:
    try:
        headers = tuple(settings.kong_admin_headers().items())
    except UnicodeError:
        raise ValueError("--kong-admin-token-file is not UTF-8 text.") from None
    return ClientOptions(
        tls=Tls(
            ca=settings.kong_admin_ca_cert or settings.kong_admin_ca_cert_file,
            certificate=settings.kong_admin_tls_client_cert or settings.kong_admin_tls_client_cert_file,
            key=settings.kong_admin_tls_client_key or settings.kong_admin_tls_client_key_file,
            skip_verify=settings.kong_admin_tls_skip_verify,
        ),
        server_name=settings.kong_admin_tls_server_name,
        headers=headers,
        timeout=settings.gateway_discovery_readiness_check_timeout,
        push_timeout=settings.proxy_timeout_seconds,
        keep_verbatim_errors=True,
    )


def watched_namespaces(settings: Settings) -> frozenset[str]:
    # KIC watches the publish Service's namespace too, and routes there must not vanish on switching.
    if settings.watch_namespace and settings.publish_service:
        return frozenset({*settings.watch_namespace, settings.publish_service.namespace})
    return frozenset(settings.watch_namespace)


log = structlog.get_logger()


def admin_options(settings: Settings, election_namespace: str) -> AdminOptions:
    elects = not settings.shadow and settings.force_leader_election != "disabled"
    is_called = settings.admin_bind_address or settings.admin_relay_bind_address
    return AdminOptions(
        address=settings.admin_bind_address,
        namespace=election_namespace,
        election_id=settings.election_id,
        cert_file=settings.admin_tls_cert_file,
        key_file=settings.admin_tls_key_file,
        client_ca_file=settings.admin_tls_client_ca_file,
        peer=_peer_identity(settings) if elects and is_called else None,
        relay_address=settings.admin_relay_bind_address,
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


def history_limits(settings: Settings) -> Limits:
    return Limits(settings.history_revisions, settings.history_mebibytes * 2**20)


def rollout_options(settings: Settings) -> RolloutOptions:
    query = None
    if url := settings.rollout_prometheus_url:
        query = Query(url, settings.rollout_query, settings.rollout_query_min, settings.rollout_query_max)
    return RolloutOptions(settings.rollout_steps, settings.rollout_pause, settings.rollout_timeout, query)


def redis_options(settings: Settings) -> RedisOptions | None:
    if not settings.redis_url:
        return None
    return RedisOptions(
        settings.redis_url,
        settings.redis_key_prefix or f"fleetgate:{own_namespace(settings)}:{settings.election_id}",
        password_file=settings.redis_password_file,
        sentinel_password_file=settings.redis_sentinel_password_file,
        ca_file=settings.redis_ca_cert_file,
        cert_file=settings.redis_tls_client_cert_file,
        key_file=settings.redis_tls_client_key_file,
    )
