"""The ports of a fleet's proxy Service: those that clients dial, and those that the proxies listen on."""

from typing import Literal, NamedTuple

from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.model.tls import Listener
from controlplane.resources.core import Service, ServicePort
from controlplane.translate.backends.upstreams import SLICES
from controlplane.translate.core.outcome import Outcome, Placement, version_of
from controlplane.translate.core.view import View


class PublishedPort(NamedTuple):
    port: int
    target: int
    udp: bool
    scheme: Literal["http", "https"]  # What its name and number say, for a proxy that has to be told.


def published_ports(view: View, namespace: str, name: str) -> tuple[PublishedPort, ...] | None:
    """None where there is no such Service."""
    service = view.get(Service, namespace, name)
    if service is None:
        return None
    return tuple(
        PublishedPort(port.port, target, port.protocol == "UDP", _scheme_of(port))
        for port in service.spec.ports
        if (target := _target_of(view, service, port))
    )


def translate_publish_service(view: View, service: Service) -> Outcome | None:
    """The default fleet's listeners, for a proxy that is told where to listen."""
    if not view.capabilities.opens_ports:
        return None
    ports = view.derive(published_ports, service.metadata.namespace, service.metadata.name) or ()
    listeners = {port.target: Listener(port.target, port.scheme) for port in ports if not port.udp}
    return Outcome(version_of(service), service, (Placement(DEFAULT_FLEET, tuple(listeners.values())),))


def _target_of(view: View, service: Service, port: ServicePort) -> int | None:
    if not isinstance(port.target_port, str):
        return port.target_port or port.port
    # Only the pods know the number of a named port.
    slices = view.select(SLICES, (service.metadata.namespace, service.metadata.name))
    return next((found.port for each in slices for found in each.ports if found.name == port.name), None)


def _scheme_of(port: ServicePort) -> Literal["http", "https"]:
    stated = (port.app_protocol or "").lower()
    if stated in ("http", "https"):
        return "https" if stated == "https" else "http"
    secure = port.port in (443, 8443) or not {"https", "tls"}.isdisjoint(port.name.split("-"))
    return "https" if secure else "http"
