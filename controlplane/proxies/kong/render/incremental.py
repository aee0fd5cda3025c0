"""Renders again only what a change touches.

The unit is an entity or, for routes, all those of one name. A unit is stale when it changes, or when
something that it looked up does.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple, cast

import orjson

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Host, Route, StreamRoute
from controlplane.model.tls import HttpsHost, Listener
from controlplane.proxies.kong.render.context import Context, Item
from controlplane.proxies.kong.render.document import Document
from controlplane.proxies.kong.render.entities import entity_items
from controlplane.proxies.kong.render.fitting.clashes import Clashes
from controlplane.proxies.kong.render.fitting.fitter import Fitter
from controlplane.proxies.kong.render.fitting.levels import Levels
from controlplane.proxies.kong.render.kic import routes as kic
from controlplane.proxies.kong.render.kic.categories import Categories
from controlplane.proxies.kong.render.kic.order import KicEntry
from controlplane.proxies.kong.render.kic.overflow import host_to_respell
from controlplane.proxies.kong.render.listeners import listener_items
from controlplane.proxies.kong.render.order import Entry, Group
from controlplane.proxies.kong.render.ports import names_ports
from controlplane.proxies.kong.render.routes import route_items, unmatched_grpc_items, wildcard_order_items
from controlplane.proxies.renderer import Rendered

Unit = tuple[type, str]
_UNMATCHED_GRPC: Unit = (Route, "")
_WILDCARD_ORDER: Unit = (Route, "*")
_LISTENERS: Unit = (Listener, "")
_ITEMS_IN_A_STEP = 16


class _Output(NamedTuple):
    items: tuple[tuple[str, str], ...]  # Sections and ids.
    reads: tuple[Hashable, ...]


class KongRenderer:
    def __init__(self, dialect: Dialect, redact: bool) -> None:
        self._dialect = dialect
        self._redact = redact
        self._entities: defaultdict[type, dict[str, Entity]] = defaultdict(dict)
        self._namesakes: dict[str, dict[Route | StreamRoute, Entry]] = {}
        self._repeats: dict[Route | StreamRoute, int] = {}
        self._groups: dict[Group, list[Entry]] = {}
        self._outputs: dict[Unit, _Output] = {}
        self._readers: dict[Hashable, set[Unit]] = {}
        self._stale: dict[Unit, None] = {}  # In order, since what arrives together lies together in memory.
        self._changed: set[Hashable] = set()
        # The first position in each group from which ranks may have moved.
        self._unranked: dict[Group, int] = {}
        self._is_prepared = False
        self._grpc_routes = 0
        self._routes_by_port = 0
        self._wildcards = Counter[str]()
        self._categories = Categories()
        self._respelt = Counter[str]()
        self._document = Document(dialect)
        self._clashes = Clashes()
        self._fitter = Fitter(dialect, self._clashes)
        self._levels = Levels(dialect, self._fitter.guards, self._clashes)

    def update(self, removed: Collection[Entity], added: Collection[Entity]) -> None:
        self._is_prepared = False
        for entity in removed:
            if isinstance(entity, Route) and self._needs_fitting(entity):
                self._fitter.remove(entity)
            elif isinstance(entity, Route | StreamRoute):
                self._remove_route(entity)
            else:
                del self._entities[type(entity)][entity.name]
                self._touch(type(entity), entity.name)
        for entity in added:
            if isinstance(entity, Route) and self._needs_fitting(entity):
                self._fitter.add(entity)
            elif isinstance(entity, Route | StreamRoute):
                self._add_route(entity)
            else:
                self._entities[type(entity)][entity.name] = entity
                self._touch(type(entity), entity.name)

    def render(self) -> Rendered:
        for _ in () if self._is_prepared else self.prepare():
            pass
        rendered = self._document.rendered(self._categories.beacon_kinds)
        return rendered._replace(warnings=self._clashes.warnings())

    def prepare(self) -> Iterator[None]:
        """Do all of `render` but the join, yielding often so that a caller can share the CPU."""
        for removed, added in self._fitter.settle():
            for route in removed:
                self._remove_route(route)
            for route in added:
                self._add_route(route)
            yield
        for token in (*self._changed, *self._unranked):
            self._stale |= dict.fromkeys(self._readers.get(token, ()))
        for group, start in self._unranked.items():
            self._rank(self._groups.get(group, []), start)
        for unit in self._stale:
            self._erase(unit)
            yield
        for unit in self._stale:
            yield from self._write(unit)
            yield
        self._stale, self._changed, self._unranked = {}, set(), {}
        yield from self._levels.settle(self._document.renumber)
        self._is_prepared = True

    def _needs_fitting(self, route: Route) -> bool:
        return self._dialect.router != "expressions" and not route.kic

    def _touch(self, type_: type, name: str) -> None:
        self._stale[type_, name] = None
        self._changed.add((type_, name))
        if type_ is Plugin:
            self._changed.add(Plugin)
        elif type_ in (Listener, HttpsHost):
            self._stale[_LISTENERS] = None
        elif type_ is Service:
            self._fitter.set_service(name, cast(Service | None, self._entities[Service].get(name)))

    def _add_route(self, route: Route | StreamRoute) -> None:
        if isinstance(route, Route) and route.kic:
            entry: Entry = KicEntry(self._dialect, route, route.kic)
        else:
            entry = Entry(self._dialect, route)
        if self._namesakes.setdefault(route.name, {}).setdefault(route, entry) is not entry:
            self._repeats[route] = self._repeats.get(route, 0) + 1
            return
        rivals = self._groups.setdefault(entry.group, [])
        position = bisect_left(rivals, entry)
        rivals.insert(position, entry)
        self._regroup(entry, position, 1)

    def _remove_route(self, route: Route | StreamRoute) -> None:
        if self._repeats and (repeats := self._repeats.pop(route, 0)):
            if repeats > 1:
                self._repeats[route] = repeats - 1
            return
        namesakes = self._namesakes[route.name]
        entry = namesakes.pop(route)
        if not namesakes:
            del self._namesakes[route.name]
        rivals = self._groups[entry.group]
        position = rivals.index(entry, bisect_left(rivals, entry))
        del rivals[position]
        if not rivals:
            del self._groups[entry.group]
        self._regroup(entry, position, -1)

    def _regroup(self, entry: Entry, position: int, step: int) -> None:
        if isinstance(entry, KicEntry):
            self._categories.count(entry.route, step)
            if respelt := host_to_respell(self._dialect, entry.route, entry.form):
                self._respelt[respelt] += step
                self._changed.add((Host, respelt))
                if not self._respelt[respelt]:
                    del self._respelt[respelt]
        elif isinstance(entry.route, Route) and entry.route.grpc:
            self._grpc_routes += step
            self._stale[_UNMATCHED_GRPC] = None
        if isinstance(entry.route, Route) and names_ports(self._dialect, entry.route.match):
            self._routes_by_port += step
            if self._routes_by_port == (step > 0):  # It is the first to come, or the last to go.
                self._stale[_LISTENERS] = None
        host = entry.group.host
        if self._dialect.router == "traditional" and host.startswith("*") and not isinstance(entry, KicEntry):
            self._wildcards[host] += step
            self._stale[_WILDCARD_ORDER] = None
        self._stale[Route, entry.route.name] = None
        self._unranked[entry.group] = min(position, self._unranked.get(entry.group, position))

    def _rank(self, rivals: list[Entry], start: int) -> None:
        for rank, entry in enumerate(rivals[start:], start):
            if entry.rank != rank:
                entry.rank = rank
                if entry.kong_id:
                    self._document.renumber(entry.kong_id, entry.priority(self._dialect))

    def _erase(self, unit: Unit) -> None:
        if unit[0] is Route:
            self._levels.remove(unit[1])
        if output := self._outputs.pop(unit, None):
            for section, id_ in output.items:
                self._document.remove(section, id_)
            for token in output.reads:
                self._readers[token].remove(unit)
                if not self._readers[token]:
                    del self._readers[token]

    def _write(self, unit: Unit) -> Iterator[None]:
        type_, name = unit
        context = Context(self._dialect, self._redact, self._entities, self._groups, self._respelt)
        items: Iterable[Item]
        if unit == _UNMATCHED_GRPC and self._grpc_routes:
            items = unmatched_grpc_items(self._dialect)
        elif unit == _WILDCARD_ORDER:
            self._wildcards = +self._wildcards
            items = wildcard_order_items(self._wildcards)
        elif unit == _LISTENERS and self._dialect.is_live:
            items = listener_items(
                cast(Iterable[Listener], self._entities[Listener].values()),
                cast(Iterable[HttpsHost], self._entities[HttpsHost].values()),
                by_socket=self._routes_by_port > 0,
                redact=self._redact,
            )
        elif type_ is Route and name in self._namesakes:
            items = _route_items(context, list(self._namesakes[name].values()))
        elif type_ is not Route and name in self._entities[type_]:
            items = entity_items(context, self._entities[type_][name])
        else:
            return
        written = []
        for section, fields in items:
            # The copy sheds the spare capacity that orjson leaves in its result.
            self._document.put(section, fields["id"], bytes(memoryview(orjson.dumps(fields))))
            written.append((section, fields["id"]))
            if not len(written) % _ITEMS_IN_A_STEP:
                yield
        if self._dialect.router == "traditional_compatible":
            self._levels.add(name, context.merged)
        self._outputs[unit] = _Output(tuple(written), tuple(context.reads))
        for token in context.reads:
            self._readers.setdefault(token, set()).add(unit)


def _route_items(context: Context, entries: list[Entry]) -> Iterator[Item]:
    """A stream route has no form of KIC's, and its name could be that of a route which has."""
    formed = [entry for entry in entries if isinstance(entry, KicEntry)]
    others = [entry for entry in entries if not isinstance(entry, KicEntry)]
    taken: set[str] = set()
    yield from kic.route_items(context, formed, taken) if formed else ()
    yield from route_items(context, others, taken) if others else ()
