"""Objects that name a request's host and are not served for it, and why.

It goes by objects and outcomes alone: another controller's objects are never translated, and a question must
leave nothing behind in a translation's memory.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from controlplane.model.routes import Host
from controlplane.proxies import matching
from controlplane.resources.base import Key, Resource
from controlplane.resources.gateway import GROUP, Gateway, GatewayClass, Listener, ListenerSet
from controlplane.resources.networking import Ingress
from controlplane.resources.routes import GRPCRoute, HTTPRoute, ParentReference
from controlplane.translate.core.classes import CLASS_ANNOTATION
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import RouteReport
from controlplane.translate.core.values import Annotations, items
from controlplane.translate.gateway.hostnames import covers
from controlplane.translate.gateway.listeners import gateway_of

NAMED_HINTS = 3
_PARENT_KINDS = ("Gateway", "ListenerSet")


@dataclass(frozen=True)
class Survey:
    objects: Mapping[Key, Resource]
    outcome_of: Callable[[Key], Outcome | None]
    options: Options
    held_back: Callable[[Key], str] = lambda _: ""
    absence: str = "does not exist, or is not watched"

    def unserved(self, host: str) -> Iterator[tuple[Key, list[str]]]:
        for key, resource in self.objects.items():
            if _names(resource, host) and (reasons := list(dict.fromkeys(self._reasons(resource, host)))):
                yield key, reasons

    def _reasons(self, resource: Resource, host: str) -> Iterator[str]:
        outcome = self.outcome_of(resource.key)
        if isinstance(resource, Gateway):
            if outcome is None:
                yield f"it {self._why_foreign(resource)}"
            return
        if isinstance(resource, HTTPRoute | GRPCRoute):
            faults = [self._parent_fault(resource, outcome, it, host) for it in resource.spec.parent_refs]
            if all(faults):
                yield from faults or ["it has no parentRefs"]
        elif isinstance(resource, Ingress) and outcome is None:
            ours = self.options.ingress_class
            if (
                named := resource.metadata.annotations.get(CLASS_ANNOTATION)
                or resource.spec.ingress_class_name
            ):
                yield f"its class is {named!r}, and this Fleetgate serves {ours!r}"
            else:
                yield f"it names no class, and the IngressClass {ours!r} is not the default one"
        if outcome:
            yield from (f"it is broken: {fault.message}" for fault in outcome.faults)
            yield from filter(None, [self.held_back(resource.key)])

    def _parent_fault(
        self,
        route: HTTPRoute | GRPCRoute,
        outcome: Outcome | None,
        reference: ParentReference,
        host: str,
    ) -> str:
        """Empty if this parent brings the request to the route."""
        key = Key(reference.kind, reference.namespace or route.metadata.namespace, reference.name)
        if reference.group != GROUP or key.kind not in _PARENT_KINDS:
            return f"its parent {key} is not a Gateway of the group {GROUP}"
        parent = self.objects.get(key)
        if not isinstance(parent, Gateway | ListenerSet):
            return f"its parent {key} {self.absence}{self._namesakes(key)}"
        gateway_key = gateway_of(parent) if isinstance(parent, ListenerSet) else key
        gateway = self.objects.get(gateway_key) if gateway_key else None
        if not isinstance(gateway, Gateway):
            return f"the Gateway of its parent {key} {self.absence}"
        if self.outcome_of(gateway.key) is None:
            return f"its {gateway.key} {self._why_foreign(gateway)}"

        written = reference.model_dump_json(by_alias=True, exclude_none=True)
        parents = outcome.report.parents if outcome and isinstance(outcome.report, RouteReport) else ()
        report = next((each for each in parents if each.reference == written), None)
        if report is None:
            return ""
        for condition in report.conditions:
            is_refusal = condition.type in ("Accepted", "Programmed") and not condition.status
            if is_refusal and condition.reason not in ("NoMatchingListenerHostname", "UnsupportedValue"):
                return condition.message
        asked = [
            each
            for each in parent.spec.listeners
            if reference.section_name in (None, each.name) and reference.port in (None, each.port)
        ]
        attached = [each for each in asked if (key, each.name) in report.listeners]
        return _listener_fault(parent, attached or asked, bool(attached), host)

    def _why_foreign(self, gateway: Gateway) -> str:
        name, options = gateway.spec.gateway_class_name, self.options
        if options.gateway_to_reconcile not in (None, gateway.key):
            return f"is not {options.gateway_to_reconcile}, which --gateway-to-reconcile names"
        gateway_class = self.objects.get(Key("GatewayClass", "", name))
        if not isinstance(gateway_class, GatewayClass):
            return f"has the class {name!r}, and that GatewayClass {self.absence}"
        return (
            f"has the class {name!r}, whose controller is {gateway_class.spec.controller_name!r}, "
            f"and this Fleetgate is {options.gateway_controller_name!r}"
        )

    @cached_property
    def _parents(self) -> list[Key]:
        return sorted(key for key in self.objects if key.kind in _PARENT_KINDS)

    def _namesakes(self, key: Key) -> str:
        found = [it for it in self._parents if it.name == key.name and it.kind == key.kind and it != key]
        hint = " and ".join(map(str, found[:NAMED_HINTS]))
        return f"; there is {hint}, so the parentRef may lack its namespace" if found else ""


def _names(resource: Resource, host: str) -> bool:
    if isinstance(resource, HTTPRoute | GRPCRoute):
        return any(covers(name, host) for name in resource.spec.hostnames)
    if isinstance(resource, Ingress):
        hosts = [Host(rule.host.lower(), one_label=True) for rule in resource.spec.rules if rule.host]
        if resource.metadata.annotations:
            hosts += (Host(alias.lower()) for alias in items(Annotations(resource).text("host-aliases")))
        return any(matching.covers(each, host) for each in hosts)
    if isinstance(resource, Gateway):
        return any(each.hostname and covers(each.hostname, host) for each in resource.spec.listeners)
    return False


def _listener_fault(
    parent: Gateway | ListenerSet, listeners: list[Listener], are_attached: bool, host: str
) -> str:
    fitting = [each for each in listeners if covers(each.hostname, host)]
    if not fitting:
        named = ", ".join(f"{each.name} is for {each.hostname}" for each in listeners[:NAMED_HINTS])
        return f"no listener that it has on {parent.key} is for {host}: {named}"
    if not are_attached:
        return ""
    takers = [_narrower(parent, each, host) for each in fitting]
    if all(takers) and (taker := takers[0]):
        return f"{host} belongs to the listener {taker.name} of {parent.key}, to which it is not attached"
    return ""


def _narrower(parent: Gateway | ListenerSet, listener: Listener, host: str) -> Listener | None:
    neighbours = (each for each in parent.spec.listeners if each.port == listener.port)
    within = (each for each in neighbours if covers(listener.hostname, each.hostname))
    return next((it for it in within if it.hostname != listener.hostname and covers(it.hostname, host)), None)
