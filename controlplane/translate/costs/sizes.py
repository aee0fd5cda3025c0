"""How many entities and bytes an object's part of a config will have, found without rendering it.

The bytes are near those of Kong's JSON. A renderer may merge routes, but whether it can depends on other
objects, so each is counted with its own copy of every plugin.
"""

from collections.abc import Hashable, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer, Plugin, Vault
from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import CaCertificate, Certificate
from controlplane.translate.core.outcome import UpstreamRef
from controlplane.translate.costs.limits import KIB, Limits, in_units

_ENTITY = 300  # Ids, tags and the names of fields.
_ITEM = 32  # In a list of a route's conditions, each item repeats the field that it is compared with.
_SIZED = attrgetter("origin", "config", "instance_name", "protocols")  # Alike in each consumer's copy.


class Size(NamedTuple):
    entities: int = 0
    routes: int = 0
    bytes: int = 0
    plugin_bytes: int = 0
    consumer_plugins: int = 0


def route_excess(limits: Limits, count: int) -> str | None:
    return limits.excess("object_routes", count, "its hosts and matches make {} routes")


def size_excess(limits: Limits, size: Size) -> str | None:
    if size.routes > limits.object_routes:
        return route_excess(limits, size.routes)
    if size.entities <= limits.object_entities and size.bytes <= limits.object_kibibytes * KIB:
        return None
    copies = ", with a copy of each plugin for each route" if 2 * size.plugin_bytes > size.bytes else ""
    return limits.excess(
        "object_entities", size.entities, f"it makes {{}} entities{copies}"
    ) or limits.excess("object_kibibytes", in_units(size.bytes, KIB), f"it makes {{}} KiB of config{copies}")


def size_of(parts: Iterable[Entity | UpstreamRef]) -> Size:
    meter = _Meter()
    for part in parts:
        meter.add(part)
    return Size(
        meter.entities,
        meter.routes,
        meter.bytes + _ENTITY * meter.entities,
        meter.plugin_bytes,
        meter.for_consumers,
    )


class _Meter:
    """An object's routes share their long parts, so each of those is measured once."""

    def __init__(self) -> None:
        self.entities = self.routes = self.bytes = self.plugin_bytes = self.for_consumers = 0
        self._texts: dict[int, int] = {}
        self._plugins: dict[int, Size] = {}
        self._kic_routes: set[Hashable] = set()

    def add(self, part: Entity | UpstreamRef) -> None:
        self.entities += 1
        self.bytes += len(part.name)
        match part:
            case Route():
                self._add_route(part)
            case Service():
                self.bytes += len(part.path or "") + self._text(part.origin.tags, part.ca_certificates)
                self._attach(part.plugins)
            case UpstreamRef():
                self.bytes += len(part.balancing or "") + self._text(part.origin.tags)
            case StreamRoute():
                self.bytes += self._text(part.origin.tags, part.snis)
                self._attach(part.plugins)
            case Consumer():
                self.entities += len(part.credentials)
                self.bytes += len(part.username) + len(part.custom_id)
                tags = self._text(part.origin.tags)
                self.bytes += tags + sum(tags + len(each.fields.value) for each in part.credentials)
                self._attach(part.plugins)
            case Certificate():
                self.bytes += len(part.chain) + len(part.key.value)
            case CaCertificate():
                self.bytes += len(part.pem)
            case Vault():
                self.bytes += len(part.config) + len(part.description)

    def _add_route(self, route: Route) -> None:
        self.routes += 1
        match, handling = route.match, route.handling
        self.bytes += len(match.path.value) + (len(match.host.name) if match.host else 0)
        if route.kic:  # KIC's form has one route for all of these, whatever other objects there are.
            alike = (route.name, route.kic.priority, id(route.plugins), id(match.headers), id(match.query))
            if alike in self._kic_routes:
                self.entities -= 1
                return
            self._kic_routes.add(alike)
        changes_request = handling.request_headers or handling.rewrite_path or handling.rewrite_host
        filters = (changes_request, handling.response_headers, handling.redirect, handling.cors)
        self.entities += len(list(filter(None, filters))) + (not route.service and not handling.redirect)
        self.bytes += self._text(
            route.origin.tags,
            *(match.methods, match.headers, match.query, match.snis, match.except_hosts),
            *(handling.request_headers, handling.response_headers, handling.rewrite_path),
            *(handling.redirect, handling.cors),
        )
        self._attach(route.plugins)

    def _attach(self, plugins: tuple[Plugin, ...]) -> None:
        if not plugins:
            return
        if (size := self._plugins.get(id(plugins))) is None:
            text = sum(
                (len(config.value) + len(name) + self._text(origin.tags, protocols)) * len(list(copies))
                for (origin, config, name, protocols), copies in groupby(plugins, _SIZED)
            )
            limited = len([each for each in plugins if each.consumer])
            size = self._plugins[id(plugins)] = Size(len(plugins), bytes=text, consumer_plugins=limited)
        self.entities += size.entities
        self.bytes += size.bytes
        self.plugin_bytes += size.bytes + _ENTITY * size.entities
        self.for_consumers += size.consumer_plugins

    def _text(self, *parts: Any) -> int:
        size = 0
        for part in filter(None, parts):
            if isinstance(part, str):
                size += _ITEM + len(part)
            elif isinstance(part, tuple):
                if id(part) not in self._texts:
                    self._texts[id(part)] = self._text(*part)
                size += self._texts[id(part)]
        return size
