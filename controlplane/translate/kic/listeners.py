"""The hosts and schemes that KIC gives a route.

It reads them from every listener that a parentRef names, whether or not that listener takes the route.
"""

from collections.abc import Sequence
from typing import NamedTuple

from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.resources.base import Key
from controlplane.resources.routes import GRPCRoute, HTTPRoute, ParentReference
from controlplane.translate.core.view import View
from controlplane.translate.gateway.attachment import Attachment
from controlplane.translate.gateway.hostnames import intersection
from controlplane.translate.gateway.listeners import layout_of
from controlplane.translate.gateway.scopes import Scheme
from controlplane.translate.kic.forms import has_expressions

_SCHEMES: dict[str, Scheme] = {"HTTP": "http", "HTTPS": "https"}


class Reach(NamedTuple):
    hosts: tuple[str | None, ...]  # None is any host.
    schemes: frozenset[Scheme]


class _Listener(NamedTuple):
    protocol: str
    hostname: str | None


def reach_of(view: View, route: HTTPRoute | GRPCRoute, attachments: Sequence[Attachment]) -> Reach:
    listeners = [
        listener
        for parent, _, _ in attachments
        if parent.fleet == DEFAULT_FLEET
        for listener in view.derive(_named, parent.gateway, parent.reference, route.metadata.namespace)
    ]
    written = route.spec.hostnames
    hosts: Sequence[str | None]
    if isinstance(route, GRPCRoute):
        hosts = written or [
            each.hostname for each in listeners if each.hostname and not has_expressions(view)
        ]
    elif written:
        common = (
            [host for each in listeners for host in intersection(each.hostname, [name])] for name in written
        )
        hosts = [found[0] for found in common if found]
    else:
        hosts = [each.hostname for each in listeners if each.protocol in (*_SCHEMES, "TLS")]
    schemes = frozenset(_SCHEMES[each.protocol] for each in listeners if each.protocol in _SCHEMES)
    return Reach(tuple(dict.fromkeys(hosts)) if hosts and None not in hosts else (None,), schemes)


def _named(view: View, gateway: Key, written: str, namespace: str) -> tuple[_Listener, ...]:
    reference = ParentReference.model_validate_json(written)
    layout = view.derive(layout_of, gateway)
    owner = Key(reference.kind, reference.namespace or namespace, reference.name)
    return tuple(
        _Listener(slot.listener.protocol, slot.listener.hostname)
        for slot in (layout.slots.get(owner, ()) if layout else ())
        if reference.section_name in (None, slot.listener.name)
    )
