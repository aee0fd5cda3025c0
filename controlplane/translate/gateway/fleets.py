"""Which fleet serves a Gateway."""

from dataclasses import dataclass

from controlplane.model.dialect import ProxyKind
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.gateway import Gateway, GatewayClass
from controlplane.translate.backends.published import PublishedPort, published_ports
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import Index, View
from controlplane.translate.gateway.classes import FLEET_ANNOTATION, class_refusal, is_ours
from controlplane.translate.gateway.conditions import refused

GATEWAY_NAME_LABEL = "gateway.networking.k8s.io/gateway-name"

_LABELLED = Index(
    Service,
    lambda _view, service: (
        [(service.metadata.namespace, name)]
        if (name := service.metadata.labels.get(GATEWAY_NAME_LABEL))
        else []
    ),
)


@dataclass(frozen=True, slots=True)
class Home:
    fleet: str
    own_fleet: FleetSpec | None = None
    proxy_services: tuple[Key, ...] = ()
    # None while there is no proxy Service to say which ports there are.
    ports: tuple[PublishedPort, ...] | None = None
    refusal: Condition | None = None


def home_of(view: View, gateway: Gateway) -> Home | None:
    """None for a Gateway that is not ours."""
    options = view.options
    if options.gateway_to_reconcile not in (None, gateway.key):
        return None
    gateway_class = view.get(GatewayClass, "", gateway.spec.gateway_class_name)
    if gateway_class is None or not is_ours(view, gateway_class):
        return None
    if FLEET_ANNOTATION not in gateway_class.metadata.annotations:
        services = tuple(filter(None, (options.default_fleet.publish_service, options.publish_service_udp)))
        return Home(DEFAULT_FLEET, None, services, _ports_of(view, services))

    namespace = gateway.metadata.namespace
    fleet = f"{namespace}/{gateway.metadata.name}"
    if refusal := class_refusal(gateway_class):
        return Home(fleet, refusal=refusal)
    if namespace not in options.gateway_fleet_namespaces:
        message = (
            f"{gateway_class.key} asks for a fleet for each Gateway, "
            f"and namespace {namespace} is not in --gateway-fleet-namespaces"
        )
        return Home(fleet, refusal=refused("InvalidParameters", message))
    return _own_home(view, fleet, view.select(_LABELLED, (namespace, gateway.metadata.name)))


def _own_home(view: View, fleet: str, labelled: list[Service]) -> Home:
    default = view.options.default_fleet
    # Two fleets on the same proxies would overwrite each other's config for ever.
    kinds = {each.key: _administers(view, each) for each in labelled if each.key != default.admin_service}
    admin, proxy = next(((key, kind) for key, kind in kinds.items() if kind), (None, default.proxy))
    services = tuple(key for key, kind in kinds.items() if not kind)
    spec = FleetSpec(fleet, proxy, admin, services[0] if services else None)
    return Home(fleet, spec, services, _ports_of(view, services))


def _administers(view: View, service: Service) -> ProxyKind | None:
    names = {port.name for port in service.spec.ports}
    return next((kind for kind, known in view.options.admin_port_names if not names.isdisjoint(known)), None)


def _ports_of(view: View, services: tuple[Key, ...]) -> tuple[PublishedPort, ...] | None:
    found = [view.derive(published_ports, key.namespace, key.name) for key in services]
    if all(ports is None for ports in found):
        return None
    return tuple(port for ports in found for port in ports or ())
