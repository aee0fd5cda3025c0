"""How heavy and how long an object's part of a config will be, found without rendering it.

The bytes are near those of Kong's JSON. A renderer may merge routes, but whether it can depends on other
objects, so each is counted with its own copy of every plugin.

A weight is what Kong spends at each load, in plain routes: about 0.17 ms of CPU and 55 kB of memory each.
An entity weighs one, unless it is named below.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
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
_JOINED = ("-transformer", "-function")
_SIZED = attrgetter("origin", "config", "instance_name", "protocols")  # Alike in each consumer's copy.

_UPSTREAM, _CERTIFICATE, _CA_CERTIFICATE = 3, 8, 5
# Kong fills in and validates every field of a plugin's schema, and these have the most.
_HEAVY_PLUGIN = 2
_HEAVY_PLUGINS = (
    *("rate-limiting", "response-ratelimiting", "request-transformer", "response-transformer"),
    *("datadog", "opentelemetry", "statsd", "zipkin", "aws-lambda", "ai-"),
)
# So much weighs one more: of any text, of lists that are an entity's own, and of a plugin's config.
_BYTES, _LISTED_BYTES, _CONFIG_VALUES = 8 * KIB, 700, 80
_REGEX_BYTES = 25_000


class Size(NamedTuple):
    entities: int = 0
    weight: int = 0
    routes: int = 0
    bytes: int = 0
    plugin_bytes: int = 0
    consumer_plugins: int = 0  # Their weight.


def route_excess(limits: Limits, count: int) -> str | None:
    return limits.excess("object_routes", count, "its hosts and matches make {} routes")


def size_excess(limits: Limits, size: Size) -> str | None:
    if size.routes > limits.object_routes:
        return route_excess(limits, size.routes)
    if size.weight <= limits.object_entities and size.bytes <= limits.object_kibibytes * KIB:
        return None
    copies = ", with a copy of each plugin for each route" if 2 * size.plugin_bytes > size.bytes else ""
    return limits.excess(
        "object_kibibytes", in_units(size.bytes, KIB), f"it makes {{}} KiB of config{copies}"
    ) or limits.excess(
        "object_entities", size.weight, f"it makes {size.entities:,} entities{copies}, which weigh {{}}"
    )


def authority_excess(limits: Limits, authorities: Collection[CaCertificate], copies: int = 1) -> str | None:
    """To be asked after each bundle, so that no more are read. Each listener has a copy of its CAs."""
    subject = f"at least {len(authorities):,} CA certificates"
    if cause := limits.excess("object_entities", _CA_CERTIFICATE * len(authorities), f"{subject} weigh {{}}"):
        return cause
    subject += f" on each of {copies} listeners" * (copies > 1)
    size = copies * sum(len(each.pem) for each in authorities)
    return limits.excess("object_kibibytes", in_units(size, KIB), f"{subject} make {{}} KiB of config")


def excess_with_regexes(limits: Limits, size: Size, regex_bytes: int) -> str | None:
    finding = f"it makes {size.entities:,} entities, which with their regular expressions weigh {{}}"
    # Regexes alone are for the namespace's limit to refuse.
    most = limits.object_entities * 2 // 3
    return limits.excess("object_entities", size.weight + min(regex_bytes // _REGEX_BYTES, most), finding)


def size_of(parts: Iterable[Entity | UpstreamRef]) -> Size:
    meter = _Meter()
    for part in parts:
        meter.add(part)
    if meter.forwarding:
        meter.add_copies()
    return Size(
        meter.entities,
        meter.entities + meter.extra + meter.bytes // _BYTES + meter.listed // _LISTED_BYTES,
        meter.routes,
        meter.bytes + _ENTITY * meter.entities,
        meter.plugin_bytes,
        meter.for_consumers,
    )


class _Meter:
    """An object's routes share their long parts, so each of those is measured once."""

    def __init__(self) -> None:
        self.entities = self.routes = self.bytes = self.plugin_bytes = self.for_consumers = 0
        self.extra = 0  # Weight, beyond one for each entity.
        self.listed = 0  # Bytes.
        self._texts: dict[int, int] = {}
        self._plugins: dict[int, tuple[Size, int]] = {}
        self._kic_routes: set[Hashable] = set()
        self._services: dict[str, Service] = {}
        self.forwarding: dict[tuple[int, int], list[Route]] = {}  # Those that share backends and mirrors.

    def add(self, part: Entity | UpstreamRef) -> None:
        self.entities += 1
        self.bytes += len(part.name)
        match part:
            case Route():
                self._add_route(part)
            case Service():
                self._services[part.name] = part
                self.bytes += len(part.path or "")
                self._list(part.origin.tags, part.ca_certificates)
                self._attach(part.plugins)
            case UpstreamRef():
                self.extra += _UPSTREAM - 1
                if part.balancing:
                    self.bytes += len(part.balancing)
                    self.extra += part.balancing.count(",") // _CONFIG_VALUES
                self._list(part.origin.tags)
            case StreamRoute():
                self._list(part.origin.tags, part.snis)
                self._attach(part.plugins)
            case Consumer():
                self.entities += len(part.credentials)
                self.bytes += len(part.username) + len(part.custom_id)
                self.bytes += sum(len(each.fields.value) for each in part.credentials)
                self._list(*[part.origin.tags] * (1 + len(part.credentials)))
                self._attach(part.plugins)
            case Certificate():
                self.extra += _CERTIFICATE - 1
                self.bytes += len(part.chain) + len(part.key.value)
            case CaCertificate():
                self.extra += _CA_CERTIFICATE - 1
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
        self.extra += (_HEAVY_PLUGIN - 1) * (bool(changes_request) + bool(handling.response_headers))
        self.extra += _HEAVY_PLUGIN * bool(handling.cors)  # It takes a transformer too.
        self._list(
            route.origin.tags,
            *(match.methods, match.headers, match.query, match.snis, match.except_hosts),
            *(handling.request_headers, handling.response_headers, handling.rewrite_path),
            *(handling.redirect, handling.cors),
        )
        if route.choices or route.mirrors or handling.retry or handling.timeout_ms:
            self._add_forwarding(route)
        self._attach(route.plugins)

    def _add_forwarding(self, route: Route) -> None:
        """One plugin has all of it, with a copy of each service that it names."""
        self.entities += 1
        self.extra += _HEAVY_PLUGIN - 1
        self.bytes += _ITEM * len(route.handling.retry.codes) if route.handling.retry else 0
        self.forwarding.setdefault((id(route.choices), id(route.mirrors)), []).append(route)

    def add_copies(self) -> None:
        copies = Counter[str]()
        for routes in self.forwarding.values():
            mirrors = list(routes[0].mirrors)
            for choice in routes[0].choices:
                own = choice.handling
                changes = (own.request_headers, own.response_headers, own.rewrite_host, own.rewrite_path)
                self._list(*changes, times=len(routes))
                copies[choice.service] += len(routes)
                mirrors += choice.mirrors
            for mirror in mirrors:
                copies[mirror.service] += len(routes)
        for name, count in copies.items():
            if service := self._services.get(name):
                self.extra += count  # Kong checks each as it does a service.
                self.bytes += count * (_ENTITY + len(name) + len(service.upstream) + len(service.path or ""))
                self._list(service.tls_server_name, service.tls_names, service.ca_certificates, times=count)
                # Each may be joined to a plugin of the route's filters.
                for plugin in (each for each in service.plugins if each.name.endswith(_JOINED)):
                    self.entities += count
                    self.bytes += count * len(plugin.config.value)

    def _attach(self, plugins: tuple[Plugin, ...]) -> None:
        if not plugins:
            return
        if id(plugins) not in self._plugins:
            self._plugins[id(plugins)] = self._measure(plugins)
        size, listed = self._plugins[id(plugins)]
        self.entities += size.entities
        self.extra += size.weight - size.entities
        self.bytes += size.bytes
        self.listed += listed
        self.plugin_bytes += size.bytes + _ENTITY * size.entities
        self.for_consumers += size.consumer_plugins

    def _measure(self, plugins: tuple[Plugin, ...]) -> tuple[Size, int]:
        weight = text = listed = for_consumers = 0
        for (origin, config, name, protocols), group in groupby(plugins, _SIZED):
            copies = list(group)
            one = _HEAVY_PLUGIN if copies[0].name.startswith(_HEAVY_PLUGINS) else 1
            one += config.value.count(",") // _CONFIG_VALUES
            lists = self._text(origin.tags, protocols)
            weight += one * len(copies)
            listed += lists * len(copies)
            text += (len(config.value) + len(name) + lists) * len(copies)
            if copies[0].consumer:
                for_consumers += (one + len(config.value) // _BYTES + lists // _LISTED_BYTES) * len(copies)
        return Size(len(plugins), weight, bytes=text, consumer_plugins=for_consumers), listed

    def _list(self, *parts: Any, times: int = 1) -> None:
        size = self._text(*parts) * times
        self.bytes += size
        self.listed += size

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
