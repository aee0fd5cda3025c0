"""Settings, as translation takes them. The offline commands use this too, so it imports no cluster client."""

from dataclasses import fields

from controlplane.app.settings.settings import Settings
from controlplane.model.dialect import ProxyKind
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.proxies.drivers import DRIVERS
from controlplane.translate.core.options import Options
from controlplane.translate.costs.limits import Limits


def default_fleet(settings: Settings) -> FleetSpec:
    if settings.caddy_admin_svc:
        return FleetSpec(DEFAULT_FLEET, "caddy", settings.caddy_admin_svc, settings.publish_service)
    return FleetSpec(DEFAULT_FLEET, "kong", settings.kong_admin_svc, settings.publish_service)


def admin_port_names(settings: Settings) -> dict[ProxyKind, tuple[str, ...]]:
    usual = {kind: driver.admin_api.port_names for kind, driver in DRIVERS.items()}
    return usual | {"kong": settings.kong_admin_svc_port_names}


def translation_options(settings: Settings, unwatched_kinds: frozenset[str] = frozenset()) -> Options:
    return Options(
        default_fleet=default_fleet(settings),
        ingress_class=settings.ingress_class,
        matching=settings.matching,
        gateway_controller_name=settings.gateway_api_controller_name,
        gateway_to_reconcile=settings.gateway_to_reconcile,
        gateway_fleet_namespaces=frozenset(settings.gateway_fleet_namespaces),
        publish_service_udp=settings.publish_service_udp,
        admin_port_names=tuple(admin_port_names(settings).items()),
        cluster_domain=settings.cluster_domain,
        combined_services=settings.combined_services_from_different_httproutes,
        drain_support=settings.enable_drain_support,
        rewrite_uris=settings.gate("RewriteURIs"),
        denied_plugins=frozenset(settings.deny_plugins),
        unwatched_kinds=unwatched_kinds,
        limits=Limits(**{each.name: getattr(settings, f"max_{each.name}") for each in fields(Limits)}),
        publish_addresses=settings.publish_status_address,
    )
