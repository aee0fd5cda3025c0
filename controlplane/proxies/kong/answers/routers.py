"""Which route each of Kong's three routers picks. Where Kong leaves that to chance, all that it may pick.

The sources are kong/router/transform.lua, atc.lua and traditional.lua, as of 3.9.
"""

import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from controlplane.proxies.kong.answers import conditions as c
from controlplane.proxies.kong.answers.conditions import Clause, NotUnderstood, Predicate, Request
from controlplane.proxies.kong.answers.config import Route

_SPLIT_IDS = uuid.UUID("7f145bf9-0dce-4f91-98eb-debbce4b9f6b")
_ONE_LABEL = re.compile(r"\^\[\^\.\]\+((?:\\\.|[\w-])+)\$")
_SCHEMES = {"grpc": "http", "grpcs": "https", "tls_passthrough": "tcp"}
# The bits of `traditional`'s categories.
_BY_HOST, _BY_HEADER, _BY_PATH, _BY_METHOD, _BY_SNI, _BY_PORT = 64, 32, 16, 8, 4, 1


@dataclass(eq=False)
class Entry:
    """One way to match a route."""

    route: Route
    clause: Clause
    # The higher wins. They differ for a priority that depends on whether LuaJIT has compiled Kong's code.
    least: tuple[Any, ...]
    most: tuple[Any, ...]
    path: str = ""  # As written, on `traditional`.
    on_host: Clause = field(init=False)
    on_path: Clause = field(init=False)
    on_rest: Clause = field(init=False)

    def __post_init__(self) -> None:
        self.on_host = tuple(each for each in self.clause if each[0].field == c.HOST)
        self.on_path = tuple(each for each in self.clause if each[0].field == c.PATH)
        self.on_rest = tuple(each for each in self.clause if each[0].field not in (c.HOST, c.PATH))

    @cached_property
    def host_keys(self) -> set[str]:
        """Names, and suffixes with their first dot. The empty key is for any host."""
        return _narrowest({host_key(test) for test in condition} for condition in self.on_host)

    @cached_property
    def prefixes(self) -> set[str]:
        """Each path that it matches begins with one of these."""
        return _narrowest(
            {
                "" if test.negated or test.lower or test.operator == "!=" else test.shape.prefix
                for test in each
            }
            for each in self.on_path
        )


def _narrowest(choices: Iterable[set[str]]) -> set[str]:
    return next((keys for keys in choices if "" not in keys), {""})


def host_key(test: Predicate) -> str:
    if test.negated:
        return ""
    if test.operator == "~":
        return found[1].replace("\\", "") if (found := _ONE_LABEL.fullmatch(test.value)) else ""
    is_key = test.operator == "==" or (test.operator == "=^" and test.value.startswith("."))
    return str(test.value) if is_key else ""


class PathIndex:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._by_prefix: defaultdict[str, list[Entry]] = defaultdict(list)
        self._lengths: set[int] = set()

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        for prefix in entry.prefixes:
            self._by_prefix[prefix].append(entry)
            self._lengths.add(len(prefix))

    def near(self, path: str) -> Iterator[Entry]:
        for length in self._lengths:
            if length <= len(path):
                yield from self._by_prefix.get(path[:length], ())


class Router:
    """`traditional_compatible` and `expressions`, for either HTTP or streams."""

    def __init__(self, flavour: str) -> None:
        self.entries: list[Entry] = []
        self.not_understood: dict[Route, str] = {}
        self.work = 0  # How often a route was tried.
        self._flavour = flavour
        self._by_host: defaultdict[str, PathIndex] = defaultdict(PathIndex)

    def add(self, route: Route) -> None:
        try:
            if route.expression and self._flavour != "expressions":
                raise NotUnderstood(f"an expression, which the router {self._flavour} does not take")
            if route.sources or any(each.ip or not route.is_stream for each in route.destinations):
                raise NotUnderstood("a match on an address")
            entries = list(self._entries(route))
        except NotUnderstood as error:
            self.not_understood[route] = str(error)
            return
        self.entries += entries
        for entry in entries:
            for key in entry.host_keys:
                self._by_host[key].add(entry)

    def indexes(self, host: str) -> list[PathIndex]:
        keys = (host, *(host[dot:] for dot, each in enumerate(host) if each == "."), "")
        return [self._by_host[key] for key in dict.fromkeys(keys) if key in self._by_host]

    def candidates(self, request: Request) -> list[Entry]:
        """Those whose host and path match."""
        near = (each for index in self.indexes(request[c.HOST]) for each in index.near(request[c.PATH]))
        return [
            each for each in dict.fromkeys(near) if self.meets(request, each, each.on_host + each.on_path)
        ]

    def meets(self, request: Request, entry: Entry, clause: Clause) -> bool:
        self.work += 1
        if entry.route in self.not_understood:
            return False
        try:
            return c.meets(request, clause)
        except NotUnderstood as error:
            self.not_understood[entry.route] = str(error)
            return False

    def winners(self, candidates: Iterable[Entry], request: Request) -> list[Entry]:
        matching = [each for each in candidates if self.meets(request, each, each.on_rest)]
        return self._chosen(matching, request) if matching else []

    def also_heeds(self, candidates: Iterable[Entry]) -> list[Clause]:
        """What bears on the choice among these, although none of them asks for it."""
        return []

    def _chosen(self, matching: list[Entry], request: Request) -> list[Entry]:
        return _best(matching)

    def _entries(self, route: Route) -> Iterator[Entry]:
        schemes = c.one_of()
        if self._flavour == "expressions" and route.protocols not in (
            ("https",),
            ("tls",),
            ("tls_passthrough",),
        ):
            schemes = c.one_of(
                *(Predicate(c.SCHEME, "==", _SCHEMES.get(each, each)) for each in route.protocols)
            )
        if route.expression:
            pieces = [(c.parse(route.expression), (0xFF << 56 | route.priority,) * 2)]
        else:
            by_length: defaultdict[int, list[str]] = defaultdict(list)
            for path in route.paths:
                by_length[0 if path.startswith("~") else len(path)].append(path)
            groups = list(by_length.values()) or [[]]
            pieces = [(_clauses(route, paths, self._flavour), _priorities(route, paths)) for paths in groups]
        for number, (clauses, (least, most)) in enumerate(pieces, start=1):
            # Of equal priorities the higher id wins. One that a config leaves out, Kong makes up.
            id_ = str(uuid.uuid5(_SPLIT_IDS, f"{route.id}#{number}")) if len(pieces) > 1 else route.id
            for place, clause in enumerate(c.all_of(clauses, schemes)):
                if "/" in route.id:
                    yield Entry(route, clause, (least, ""), (most, "~"))
                else:
                    yield Entry(route, clause, (least, id_, -place), (most, id_, -place))


def _best(entries: Sequence[Entry]) -> list[Entry]:
    bar = max(each.least for each in entries)
    return [each for each in entries if each.most >= bar]


def _priorities(route: Route, paths: Sequence[str]) -> tuple[int, int]:
    """Kong means to shift within 64 bits, and shifts its counts within 32. Their sign may then spread."""
    if route.is_stream:
        priority = bool(route.snis) << 61 | bool(route.destinations) << 2
        return priority, priority
    kinds = sum(map(bool, (route.methods, route.hosts, route.headers, route.snis, paths)))
    is_regex = bool(paths) and paths[0].startswith("~")
    by_path = route.regex_priority << 19 if is_regex else len(paths[0].encode()) if paths else 0
    counts = (kinds << 29 | min(len(route.headers), 255) << 20 | by_path) & 0xFFFFFFFF
    is_plain = bool(route.hosts) and not any("*" in host for host in route.hosts)
    priority = is_plain << 60 | is_regex << 51 | counts
    return priority, priority | 0xFFFFFFFF << 32 if counts >> 31 else priority


def _clauses(route: Route, paths: Sequence[str], flavour: str) -> list[Clause]:
    is_old = flavour == "traditional"
    snis = c.one_of(*(_name_test(c.SNI, each.removesuffix(".")) for each in route.snis))
    if route.snis and not (is_old and route.is_stream):
        snis = c.any_of(c.one_of(Predicate(c.SCHEME, "!=", "tls" if route.is_stream else "https")), snis)
    hosts = [
        c.all_of(
            c.one_of(_name_test(c.HOST, name)),
            c.one_of(*[Predicate(c.PORT, "==", int(port or 0))] * bool(port)),
        )
        for name, port in map(_name_and_port, route.hosts)
    ]
    return c.all_of(
        snis,
        c.one_of(*(Predicate(c.PORT, "==", each.port) for each in route.destinations)),
        c.one_of(*(Predicate(c.METHOD, "==", method) for method in route.methods)),
        c.any_of(*hosts) if hosts else c.one_of(),
        c.one_of(*(_path_test(path, is_old) for path in paths)),
        *(c.one_of(*_header_tests(name, values, is_old)) for name, values in sorted(route.headers.items())),
    )


def _name_and_port(host: str) -> tuple[str, str]:
    name, _, port = host.partition(":")
    return (name, port) if port.isdecimal() else (host, "")


def _name_test(field: str, name: str) -> Predicate:
    if name.startswith("*"):
        return Predicate(field, "=^", name[1:])
    return Predicate(field, "^=", name[:-1]) if name.endswith("*") else Predicate(field, "==", name)


def _path_test(path: str, is_old: bool) -> Predicate:
    if not path.startswith("~"):
        return Predicate(c.PATH, "^=", path)
    # Only `traditional` anchors every branch.
    return Predicate(c.PATH, "~", f"^(?:{path[1:]})" if is_old else f"^{path[1:]}")


def _header_tests(name: str, values: Sequence[str], is_old: bool) -> Iterator[Predicate]:
    for value in values:
        if value.startswith("~*") and (len(values) == 1 or not is_old):
            yield Predicate(_header_field(name), "~", value[2:] if is_old else value[2:].lower(), lower=True)
        else:
            yield Predicate(_header_field(name), "==", value.lower(), lower=True)


def _header_field(name: str) -> str:
    return c.HEADERS + name.lower().replace("-", "_")


class TraditionalRouter(Router):
    """It sorts routes into categories by their kinds of match, and tries a short list of each first.

    Which list is short, and the category that it starts from, depend on routes that do not match at all.
    """

    def __init__(self) -> None:
        super().__init__("traditional")
        self._sizes: Counter[tuple[int, int, str]] = Counter()  # Of the lists, by category, kind and value.
        self._categories: set[int] = set()
        # For each kind of match, its values, each with the first route in Kong's order that has it.
        self._first: defaultdict[int, dict[str, Entry]] = defaultdict(dict)
        self._paths = PathIndex()
        self._path_hits: dict[str, list[str]] = {}
        self._open_ended_hosts: set[str] = set()

    def _entries(self, route: Route) -> Iterator[Entry]:
        wildcards = [host for host in route.hosts if "*" in host]
        self._open_ended_hosts.update(host for host in wildcards if not host.startswith("*.") or ":" in host)
        for path in route.paths or ("",):
            is_regex = path.startswith("~")
            rank = (
                any(":" in host for host in wildcards),
                bool(route.hosts) and not wildcards,
                is_regex,
                len(route.headers),
                route.regex_priority * is_regex,
                len(path.encode()) * (not is_regex),
                -(route.created_at or 2**31),
            )
            entries = [
                Entry(route, clause, rank, rank, path)
                for clause in _clauses(route, [path] * bool(path), "traditional")
            ]
            self._file(entries[0])
            yield from entries

    def also_heeds(self, candidates: Iterable[Entry]) -> list[Clause]:
        """Plain HTTP meets a route with server names, unless the search starts below its category."""
        if not any(each.route.snis for each in candidates):
            return []
        methods = tuple(Predicate(c.METHOD, "==", each) for each in sorted(self._first[_BY_METHOD]))
        header = tuple(Predicate(each, "!=", "") for each in sorted(self._first[_BY_HEADER])[:1])
        return [(each,) for each in (methods, header) if each]

    def _file(self, entry: Entry) -> None:
        category = _category(entry)
        self._categories.add(category)
        if entry.path and entry.path not in self._first[_BY_PATH]:
            self._paths.add(entry)
        for kind, values in _values(entry).items():
            for value in values:
                self._sizes[category, kind, _key(value)] += 1
                if self._first[kind].setdefault(value, entry).least < entry.least:
                    self._first[kind][value] = entry

    def _chosen(self, matching: list[Entry], request: Request) -> list[Entry]:
        hits = self._hits(request)
        own = sum(hits) | _BY_PORT * matching[0].route.is_stream
        start = _order(own) if own in self._categories else (8, 0)
        if not (categories := {each for each in map(_category, matching) if _order(each) <= start}):
            return []
        category = max(categories, key=_order)
        members = [each for each in matching if _category(each) == category]
        if len(members) == 1:
            return members
        chosen: list[Entry] = []
        for kind, value in self._short_lists(category, hits):
            chosen += _best(
                [each for each in members if value in map(_key, _values(each).get(kind, ()))] or members
            )
        return list(dict.fromkeys(chosen))

    def _hits(self, request: Request) -> dict[int, list[str]]:
        """What the request meets of any route's. Several values of one kind are a matter of chance."""
        hits = {
            kind: [request[name]]
            for kind, name in ((_BY_METHOD, c.METHOD), (_BY_SNI, c.SNI))
            if request.get(name) in self._first[kind]
        }
        if c.HOST not in request:
            return hits
        host, hosts = request[c.HOST], self._first[_BY_HOST]
        if host in hosts or f"{host}:{request[c.PORT]}" in hosts:
            hits[_BY_HOST] = [host]
        else:
            wildcards = [f"*{host[dot:]}" for dot, each in enumerate(host) if each == "."]
            wildcards += (
                each
                for each in self._open_ended_hosts
                if _name_test(c.HOST, _name_and_port(each)[0]).passes(request)
            )
            hits[_BY_HOST] = self._earliest(_BY_HOST, wildcards)
        hits[_BY_HEADER] = self._earliest(_BY_HEADER, request)
        if (path := request[c.PATH]) not in self._path_hits:
            self._path_hits[path] = self._hits_of_path(request)
        hits[_BY_PATH] = self._path_hits[path]
        return {kind: values for kind, values in hits.items() if values}

    def _hits_of_path(self, request: Request) -> list[str]:
        paths = []
        for entry in self._paths.near(request[c.PATH]):
            if self.meets(request, entry, entry.on_path):
                paths.append(entry.path)
        regexes = self._earliest(_BY_PATH, (path for path in paths if path.startswith("~")))
        return regexes or sorted(paths, key=len)[-1:]

    def _earliest(self, kind: int, values: Iterable[str]) -> list[str]:
        first = self._first[kind]
        ranks = {value: first[value].least for value in values if value in first}
        best = max(ranks.values(), default=None)
        tied = [value for value, rank in ranks.items() if rank == best]
        if kind != _BY_HOST:
            return tied
        # One route's hosts keep their order. Its headers are a Lua table, which has none.
        return [
            value
            for value in tied
            if value == next(each for each in first[value].route.hosts if each in tied)
        ]

    def _short_lists(self, category: int, hits: dict[int, list[str]]) -> set[tuple[int, str]]:
        """Each that may be tried first. The kind 0 stands for none."""
        lists = {(0, 0, "")}
        for kind in (_BY_HOST, _BY_PATH, _BY_METHOD, _BY_SNI, _BY_HEADER):
            if category & kind and kind in hits:
                offers = [(self._sizes[category, kind, key], kind, key) for key in map(_key, hits[kind])]
                lists = {
                    offer if offer[0] and (not held[0] or offer[0] < held[0] or kind == _BY_HEADER) else held
                    for held in lists
                    for offer in offers
                }
        return {(kind, value) for _, kind, value in lists}


def _values(entry: Entry) -> dict[int, Sequence[str]]:
    route = entry.route
    return {
        _BY_HOST: route.hosts,
        _BY_HEADER: [_header_field(name) for name in route.headers],
        _BY_PATH: [entry.path] * bool(entry.path),
        _BY_METHOD: route.methods,
        _BY_SNI: route.snis,
        _BY_PORT: [str(each.port) for each in route.destinations],
    }


def _key(value: str) -> str:
    """A regex and a plain path of the same text share a list."""
    return value.removeprefix("~")


def _category(entry: Entry) -> int:
    return sum(kind for kind, values in _values(entry).items() if values)


def _order(category: int) -> tuple[int, int]:
    return category.bit_count(), category


def router_of(flavour: str) -> Router:
    return TraditionalRouter() if flavour == "traditional" else Router(flavour)
