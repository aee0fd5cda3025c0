"""From a reference to a Service's port to the port itself."""

from controlplane.resources.core import Service, ServicePort
from controlplane.translate.core.facts import LostPorts
from controlplane.translate.core.outcome import Backend, Invalid
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import View


def resolve_backend(
    view: View,
    namespace: str,
    name: str,
    port: int | str | None,
    *,
    weight: int | None = None,
    protocol: str = "TCP",
) -> Backend:
    """`port` is a number, a name, or None for the Service's only port. Raises `Invalid`."""
    service = view.get(Service, namespace, name)
    if service is None:
        raise Invalid(f"Service {namespace}/{name} does not exist")
    ports = [each for each in service.spec.ports if each.protocol == protocol]
    if port is None:
        if len(ports) != 1:
            raise Invalid(f"a port must be named, since {service.key} has {len(ports)} {protocol} ports")
        return Backend(namespace, name, ports[0].port, weight, protocol)
    for each in ports:
        if port in (each.port, each.name):
            return Backend(namespace, name, each.port, weight, protocol)
    if isinstance(port, int) and service.spec.type == "ExternalName":
        return Backend(namespace, name, port, weight, protocol)
    if lost := view.fact(LostPorts, service.key):
        asked = (each for each in lost.ports if each.protocol == protocol and port in (each.port, each.name))
        if len(numbers := {heir.port for each in asked if (heir := successor(each, service))}) == 1:
            return Backend(namespace, name, numbers.pop(), weight, protocol)
    wanted = port if isinstance(port, int) else f"named {quoted(port)}"
    raise Invalid(f"{service.key} has no {protocol} port {wanted}")


def successor(former: ServicePort, service: Service) -> ServicePort | None:
    """The same port, renumbered or renamed. Any other might be one that was never meant to be public."""
    ports = [each for each in service.spec.ports if each.protocol == former.protocol]
    for same in (
        [each for each in ports if each.name == former.name],
        [each for each in ports if (each.target_port or each.port) == (former.target_port or former.port)],
    ):
        if len(same) == 1:
            return same[0]
    return None


def service_port(view: View, backend: Backend) -> ServicePort | None:
    service = view.get(Service, backend.namespace, backend.service)
    for port in service.spec.ports if service else ():
        if (port.port, port.protocol) == (backend.port, backend.protocol):
            return port
    return None
