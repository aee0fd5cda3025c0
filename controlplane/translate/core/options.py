"""The settings that translation depends on."""

from dataclasses import dataclass
from typing import Literal

from controlplane.model.dialect import ProxyKind
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.translate.costs.limits import Limits

Matching = Literal["spec", "kic"]


@dataclass(frozen=True)
class Options:
    default_fleet: FleetSpec = FleetSpec(DEFAULT_FLEET, "")  # noqa: RUF009
    ingress_class: str = "kong"
    matching: Matching = "spec"  # Heeded where KIC could drive the fleet.
    gateway_controller_name: str = "konghq.com/kic-gateway-controller"
    gateway_to_reconcile: Key | None = None
    gateway_fleet_namespaces: frozenset[str] = frozenset()
    publish_service_udp: Key | None = None
    publish_addresses: tuple[str, ...] = ()
    # By which the admin Service of each kind of proxy is known.
    admin_port_names: tuple[tuple[ProxyKind, tuple[str, ...]], ...] = ()
    cluster_domain: str = ""
    combined_services: bool = False
    drain_support: bool = False
    rewrite_uris: bool = False
    denied_plugins: frozenset[str] = frozenset()
    unwatched_kinds: frozenset[str] = frozenset()
    limits: Limits = Limits()  # noqa: RUF009
