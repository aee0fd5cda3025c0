"""Configs to load ahead of the wanted one, so that no guarded route is ever open.

Kong edits its router in place, route by route in order of id, and removes routes last. Only afterwards does
it swap its plugins. So for a moment the new routes run with the old config's plugins, and the cure is an old
config that has the new guards already. `traditional` swaps both at once, and needs none of this.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial

import orjson

from controlplane.model.dialect import Dialect
from controlplane.model.ids import entity_id
from controlplane.model.plugins import HARMLESS_PLUGINS, OWN_PLUGIN
from controlplane.proxies.contents import Contents, Diff, EntityId
from controlplane.proxies.kong.held import Fields, backend_of
from controlplane.proxies.kong.render.document import Document
from controlplane.proxies.kong.render.identity import tagged_object
from controlplane.proxies.loading import FirstStep
from controlplane.proxies.renderer import Rendered
from controlplane.resources.base import Key

Edits = dict[EntityId, Fields | None]

NOWHERE = "pending.fleetgate-step.invalid"
_MATCH = ("expression", "hosts", "paths", "methods", "headers", "snis", "destinations", "protocols")
_TOKEN = re.compile(
    r'(?:lower\(http\.host\)|http\.host) == "(?P<host>[^"\\]+)"'
    r'|r#".*?"#|"(?:[^"\\]|\\.)*"|&&|\|\||[()]|[^\s()"&|]+',
    re.DOTALL,
)
_GUARD_TAG = re.compile(rb'"k8s-kind:Kong(?:Cluster)?Plugin"|"optional":false')


def may_need_a_step(dialect: Dialect, wanted: Contents) -> bool:
    return dialect.router != "traditional" and any(map(_is_guard, _entities(wanted, "plugins", _GUARD_TAG)))


def first_steps(dialect: Dialect, held: Contents, wanted: Contents, *, is_foreign: bool) -> list[FirstStep]:
    """Alternatives, the gentlest first. A foreign config spells the same matches in other ways."""
    change = _Change(held, wanted, is_foreign)
    if not change.needs_a_step:
        return []
    closing = FirstStep(partial(_closing, dialect, change), keeps_serving=False)
    if "routes" not in held.sections:
        # An empty Kong is ready from its first config on, so that one should serve all that it can.
        return [closing] if change.exposed else []
    if change.exposed_can_wait:
        return [
            FirstStep(partial(_all_but_exposed, dialect, change), keeps_serving=True, is_ahead=True),
            closing,
        ]
    edits = _preparations(dialect, change)
    is_additive = not any(held.entity(id_) for id_ in edits if id_.section != "plugins")
    return [FirstStep(partial(_rendered, dialect, held, edits), keeps_serving=is_additive), closing]


class _Guards:
    """A config's plugins, by the route or service that they are on. Global ones are under None."""

    def __init__(self, plugins: Iterable[Fields]) -> None:
        self._at: defaultdict[str | None, list[Fields]] = defaultdict(list)
        self._guards_at: defaultdict[str | None, list[Fields]] = defaultdict(list)
        self._by_slot: dict[object, Fields] = {}
        for plugin in plugins:
            if (place := _place(plugin)) or "consumer" not in plugin:
                self._at[place].append(plugin)
                self._by_slot.setdefault(_slot(plugin), plugin)
                if _is_guard(plugin):
                    self._guards_at[place].append(plugin)

    def on(self, place: str | None) -> list[Fields]:
        return self._at.get(place, [])

    def of(self, route: Fields) -> list[Fields]:
        """Without a service there is nothing to guard."""
        places = (route["id"], route["service"], None) if "service" in route else ()
        return [plugin for place in places for plugin in self._guards_at.get(place, ())]

    def counterpart(self, plugin: Fields) -> Fields | None:
        return self._by_slot.get(_slot(plugin))

    def kinds_of(self, route: Fields) -> frozenset[object]:
        return frozenset((each["name"], _owner(each)) for each in self.of(route))

    def has(self, guard: Fields) -> bool:
        """An earlier version of the same KongPlugin counts."""
        own = self.counterpart(guard)
        return own is not None and _is_guard(own) and _is_same_guard(own, guard)


class _Change:
    def __init__(self, held: Contents, wanted: Contents, is_foreign: bool) -> None:
        self.held, self.wanted, self._is_foreign = held, wanted, is_foreign
        diff = _only(wanted, "routes").diff(_only(held, "routes"))
        after = {id_.id: orjson.loads(text) for id_, text in diff.upserts.items()}
        earlier = _only(held, "routes").diff(_only(wanted, "routes")).upserts
        self.before: dict[str, Fields] = {id_.id: orjson.loads(text) for id_, text in earlier.items()}
        self._leaving = {id_.id for id_ in diff.deletes}
        # Routes that take other requests than before, or take them elsewhere.
        self.changed: list[Fields] = [
            route for id_, route in after.items() if _reach(route) != _reach(self.before.get(id_, {}))
        ]

    @property
    def needs_a_step(self) -> bool:
        return bool(self.exposed or (self.guarded and self.to_shield))

    @cached_property
    def new_guards(self) -> _Guards:
        return _Guards(_entities(self.wanted, "plugins", _GUARD_TAG))

    @cached_property
    def old_guards(self) -> _Guards:
        return _Guards(_entities(self.held, "plugins"))

    @cached_property
    def guarded(self) -> list[Fields]:
        return [route for route in self.changed if self.new_guards.of(route)]

    @cached_property
    def exposed(self) -> list[tuple[Fields, list[Fields]]]:
        """Routes, with the guards that they would run without."""
        found = (
            (route, [each for each in self.new_guards.of(route) if not self.old_guards.has(each)])
            for route in (*self.guarded, *self._inheriting())
        )
        return [(route, missing) for route, missing in found if missing]

    @cached_property
    def to_shield(self) -> list[Fields]:
        """Routes whose requests a broader one could take while the router is half edited."""
        return [*self._handing_over(), *self._overtaken()]

    @property
    def exposed_can_wait(self) -> bool:
        """Whether the rest of the change can be served first, and their requests fare as they do now."""
        routes = {route["id"]: route for route, _ in self.exposed}
        if self._is_foreign or self.to_shield or not all(map(self._serves_nothing, routes)):
            return False
        hosts = {host for route in routes.values() for host in _hosts(route)}
        owners = set(map(_owner, routes.values()))
        guards = frozenset[object]().union(*map(self.new_guards.kinds_of, routes.values()))
        changed = {route["id"]: route for route in self.changed}

        def is_near(route: Fields) -> bool:
            own = _hosts(route)
            return bool(own & hosts) or "*" in own or "*" in hosts

        for old in _entities(self.held, "routes"):
            if not _is_placeholder(old) and (is_near(old) or _owner(old) in owners):
                new = changed.get(old["id"], old)
                if old["id"] in self._leaving or _match(old) != _match(new) or self._loosens(old, new):
                    return False
        rivals = (route for id_, route in changed.items() if id_ not in routes and is_near(route))
        return all(guards <= self.new_guards.kinds_of(route) for route in rivals if "service" in route)

    def is_new(self, id_: str) -> bool:
        old = self.held.entity(EntityId("routes", id_))
        return old is None or _is_placeholder(orjson.loads(old))

    def _serves_nothing(self, id_: str) -> bool:
        """It is new, or closed. A redirect has no service either, but a plugin of ours answers it."""
        if self.is_new(id_):
            return True
        if id_ not in self.before or "service" in self.before[id_]:
            return False
        ours = [each for each in self.old_guards.on(id_) if not _is_guard(each)]
        return not ours or any(each.get("config", {}).get("status_code") in (500, 503) for each in ours)

    def _loosens(self, old: Fields, new: Fields) -> bool:
        """Whether a route that serves may come to let more through, or to lead elsewhere."""
        if "service" not in old or "service" not in new:
            return False
        if old["service"] != new["service"] or old["service"] in self._moved:
            return True
        return any(self.new_guards.counterpart(each) != each for each in self.old_guards.of(old))

    @cached_property
    def _moved(self) -> set[str]:
        """Services that get another backend."""
        return {
            id_.id
            for id_, text in _only(self.wanted, "services").diff(_only(self.held, "services")).upserts.items()
            if (old := self.held.entity(id_))
            and backend_of(orjson.loads(old)) != backend_of(orjson.loads(text))
        }

    def _inheriting(self) -> Iterator[Fields]:
        """Unchanged routes that get another backend, or the requests of a guarded route that has gone."""
        if _only(self.wanted, "plugins") == _only(self.held, "plugins"):
            return
        changed = {route["id"] for route in self.changed}
        gone = (route for id_, route in self.before.items() if id_ in changed or id_ in self._leaving)
        hosts = {host for route in gone if self.old_guards.of(route) for host in _hosts(route)}
        for route in _entities(self.wanted, "routes") if self._moved or hosts else ():
            if route["id"] not in changed and self.new_guards.of(route):
                own = _hosts(route)
                if route["service"] in self._moved or own & hosts or (hosts and "*" in own | hosts):
                    yield route

    def _handing_over(self) -> Iterator[Fields]:
        """Guarded routes that may give up their requests while their object's others are not yet in place."""
        heirs = defaultdict[Key | None, set[str]](set)
        if self._is_foreign:
            others = [route for route in self.guarded if route["id"] not in self.before]
        else:
            moving = {route["id"] for route in self.changed} | self._leaving
            others = [*self.guarded, *(route for id_, route in self.before.items() if id_ in moving)]
        for route in others:
            heirs[_owner(route)].add(route["id"])
        for route in self.changed:
            old = self.before.get(route["id"])
            if old and _match(old) != _match(route) and heirs[_owner(old)] - {old["id"]}:
                yield from [old] if self.old_guards.of(old) else ()

    def _overtaken(self) -> Iterator[Fields]:
        """New guarded routes that a less guarded one for the same host may get ahead of."""
        known_as = _owner if self._is_foreign else _match
        known = set(map(known_as, self.before.values()))
        new = [route for route in self.changed if "service" in route]
        if self._is_foreign:
            new = [route for route in new if _owner(route) not in known]
        guards = list(map(self.new_guards.kinds_of, new))
        by_host = defaultdict[str, set[frozenset[object]]](set)
        for route, own in zip(new, guards, strict=True):
            for host in _hosts(route):
                by_host[host].add(own)
        anywhere = set(guards)
        for route, own in zip(new, guards, strict=True):
            hosts = _hosts(route)
            rivals = anywhere if "*" in hosts else (each for host in ("*", *hosts) for each in by_host[host])
            if own and known_as(route) not in known and any(own - each for each in rivals):
                yield route


def _preparations(dialect: Dialect, change: _Change) -> Edits:
    """What gives the held config the new guards, and leaves its routes serving."""
    edits: Edits = {}
    for route, missing in change.exposed:
        old = change.before.get(route["id"])
        if old and _match(old) != _match(route) and (own := [each for each in missing if "route" in each]):
            edits |= _vacating(dialect, change.old_guards, old, own)
        for guard in missing:
            if replaced := change.old_guards.counterpart(guard):
                edits[EntityId("plugins", replaced["id"])] = None
            edits[EntityId("plugins", guard["id"])] = _without(guard, "instance_name")
            for id_, placeholder in _placeholders(dialect, guard):
                if change.held.entity(id_) is None:
                    edits[id_] = placeholder
    for route in change.to_shield:
        edits |= {EntityId("routes", each["id"]): each for each in _copies(_without(route, "service"))}
    return edits


def _vacating(dialect: Dialect, old_guards: _Guards, old: Fields, coming: list[Fields]) -> Edits:
    """For an id that passes to other requests, as when a rule is put in front. Its guards go ahead of it."""
    id_ = EntityId("routes", old["id"])
    if guards := old_guards.of(old):
        is_replaced = any(
            each["name"] == new["name"] and not _is_same_guard(each, new) for each in guards for new in coming
        )
        return {id_: _without(old, "service")} if is_replaced else {}
    edits: Edits = {id_: _unmatchable(dialect, old["id"])}
    for copy in _copies(old):
        edits[EntityId("routes", copy["id"])] = copy
        for plugin in old_guards.on(old["id"]):
            own = {"id": entity_id("plugins", plugin["id"] + copy["id"]), "route": copy["id"]}
            edits[EntityId("plugins", own["id"])] = _without(plugin, "instance_name") | own
    return edits


def _copies(route: Fields) -> Iterator[Fields]:
    """They have the lowest ids, so they are added first and lose every tie.

    There is one for each path, as Kong would give the parts of one route ids of its own.
    """
    for path in route.get("paths") or [None]:
        copy = _without(route, "id", "name", "tags") | ({"paths": [path]} if path else {})
        id_ = entity_id("routes", orjson.dumps(copy, option=orjson.OPT_SORT_KEYS).decode())
        yield {"id": f"00000000-0000{id_[13:]}", **copy}


def _placeholders(dialect: Dialect, plugin: Fields) -> Iterator[tuple[EntityId, Fields]]:
    """Kong files a plugin under the ids that it names, whatever else those entities say."""
    if id_ := plugin.get("route"):
        yield EntityId("routes", id_), _unmatchable(dialect, id_)
    if id_ := plugin.get("service"):
        yield EntityId("services", id_), {"id": id_, "host": NOWHERE}
    if id_ := plugin.get("consumer"):
        yield EntityId("consumers", id_), {"id": id_, "custom_id": id_}


def _unmatchable(dialect: Dialect, id_: str) -> Fields:
    if dialect.router == "expressions":
        return {"id": id_, "expression": f'http.host == "{NOWHERE}"'}
    return {"id": id_, "hosts": [NOWHERE]}


def _is_placeholder(route: Fields) -> bool:
    return "service" not in route and _hosts(route) == {NOWHERE}


def _all_but_exposed(dialect: Dialect, change: _Change) -> Rendered:
    """The wanted config, in which the exposed routes still match nothing, or are still closed."""
    edits = {
        EntityId("routes", route["id"]): (
            _unmatchable(dialect, route["id"]) if change.is_new(route["id"]) else _without(route, "service")
        )
        for route, _ in change.exposed
    }
    return _rendered(dialect, change.wanted, edits)


def _closing(dialect: Dialect, change: _Change) -> Rendered:
    """The wanted config, in which the exposed routes lead nowhere yet."""
    edits = {EntityId("routes", route["id"]): _without(route, "service") for route, _ in change.exposed}
    return _rendered(dialect, change.wanted, edits)


def _rendered(dialect: Dialect, base: Contents, edits: Mapping[EntityId, Fields | None]) -> Rendered:
    upserts = {id_: orjson.dumps(fields) for id_, fields in edits.items() if fields}
    return Document(dialect, base.apply(Diff(upserts, tuple(edits.keys() - upserts.keys())))).rendered()


def _only(contents: Contents, section: str) -> Contents:
    return Contents({name: buckets for name, buckets in contents.sections.items() if name == section})


def _entities(contents: Contents, section: str, sign: re.Pattern[bytes] | None = None) -> Iterator[Fields]:
    for bucket in contents.buckets(section):
        if sign is None or sign.search(bucket.joined):
            yield from orjson.loads(b"[%b]" % bucket.joined[:-1])


def _is_guard(plugin: Fields) -> bool:
    """Those that we generate for filters are tagged as their route's object."""
    if plugin["name"] in HARMLESS_PLUGINS or not plugin.get("enabled", True):
        return False
    if plugin["name"] == OWN_PLUGIN:
        return bool(_client_checks(plugin))
    owner = _owner(plugin)
    return owner is None or owner.kind.endswith("Plugin")


def _client_checks(own_plugin: Fields) -> list[object]:
    ports = ((own_plugin.get("config") or {}).get("listeners") or {}).get("ports") or ()
    return [
        (it["port"], it["clients"]) for it in ports if it.get("clients") and not it["clients"]["optional"]
    ]


def _is_same_guard(one: Fields, other: Fields) -> bool:
    if one["name"] == OWN_PLUGIN:
        return _client_checks(one) == _client_checks(other)
    return _owner(one) == _owner(other) or one.get("config") == other.get("config")


def _place(plugin: Fields) -> str | None:
    return plugin.get("route") or plugin.get("service")


def _slot(plugin: Fields) -> object:
    """Kong has one plugin of a name for each place and consumer."""
    return _place(plugin), plugin["name"], plugin.get("consumer")


def _owner(entity: Fields) -> Key | None:
    return tagged_object(entity.get("tags", ()))


def _match(route: Fields) -> bytes:
    return orjson.dumps([route.get(name) or None for name in _MATCH], option=orjson.OPT_SORT_KEYS)


def _reach(route: Fields) -> tuple[bytes, str | None]:
    return _match(route), route.get("service")


def _hosts(route: Fields) -> set[str]:
    """`*` stands for a wildcard, and for any host."""
    expression = route.get("expression")
    hosts = _hosts_allowed(_TOKEN.finditer(expression)) if expression else route.get("hosts") or ["*"]
    return {"*" if "*" in host else host.partition(":")[0] for host in hosts}


def _hosts_allowed(tokens: Iterator[re.Match[str]], *, is_whole: bool = True) -> set[str]:
    """By an expression, read up to its closing bracket. `||` binds tighter than `&&`."""
    bound: set[str] = set()
    either: set[str] = set()
    for token in tokens:
        if token[0] == ")":
            break
        if token[0] == "&&":
            bound, either = bound or (set() if "*" in either else either), set()
            if bound and is_whole:
                break
        elif token[0] == "(":
            either |= _hosts_allowed(tokens, is_whole=False)
        elif token[0] != "||":
            either.add(token["host"] or "*")  # So a negation, too, allows any.
    return bound or either or {"*"}


def _without(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}
