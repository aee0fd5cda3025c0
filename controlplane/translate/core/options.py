"""The settings that translation depends on."""

from dataclasses import dataclass
from typing import Literal

from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.translate.costs.limits import Limits

Matching = Literal["spec", "kic"]


@dataclass(frozen=True)
class Options:
    default_fleet: FleetSpec = FleetSpec(DEFAULT_FLEET, "kong")  # noqa: RUF009
    ingress_class: str = "kong"
    matching: Matching = "spec"  # Only Kong fleets heed it.
    gateway_controller_name: str = "konghq.com/kic-gateway-controller"
    gateway_to_reconcile: Key | None = None
    gateway_fleet_namespaces: frozenset[str] = frozenset()
    publish_service_udp: Key | None = None
    publish_addresses: tuple[str, ...] = ()
    kong_admin_port_names: tuple[str, ...] = ("admin-tls", "kong-admin-tls")
    cluster_domain: str = ""
    combined_services: bool = False
    drain_support: bool = False
    rewrite_uris: bool = False
    denied_plugins: frozenset[str] = frozenset()
    unwatched_kinds: frozenset[str] = frozenset()
    limits: Limits = Limits()  # noqa: RUF009
