"""Requests that between them meet the routes of two configs in every way that those tell apart.

Hosts come first, then paths for each host, then the rest for the few routes that have both.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.model.paths import escaped
from controlplane.model.regexes.witnesses import witnesses
from controlplane.proxies.comparison import Example
from controlplane.proxies.kong.answers import conditions as c
from controlplane.proxies.kong.answers import lua
from controlplane.proxies.kong.answers.conditions import Clause, NotUnderstood, Predicate, Request
from controlplane.proxies.kong.answers.config import Route
from controlplane.proxies.kong.answers.gateway import (
    CONTENT_TYPE,
    DEFAULT_PORTS,
    GRPC,
    NAMES_PORT,
    Gateway,
    authority_of,
    query_of,
)
from controlplane.proxies.kong.answers.routers import Entry, host_key

MOST_STEPS = 1_000_000  # Requests, and other work by what it costs beside one.
STRANGER, STRANGE_PORT = "other.example", 1
_METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "PROPFIND")
_MOST_VARIANTS = 2048
_MOST_SHARED_PATHS = 20_000
_USUAL_PORTS = {80: "http", 8000: "http", 443: "https", 8443: "https"}
_OVER_TLS = ((Predicate(c.SCHEME, "==", "https"),),)
_OF_GRPC = ((Predicate(CONTENT_TYPE, "^=", GRPC),),)
_TOO_MANY = "there are too many combinations to try"

Fields = dict[str, Any]


class Trial(NamedTuple):
    request: Request
    candidates: Sequence[list[Entry]]  # For each gateway.


def example_of(request: Request) -> Example:
    sni = request.get(c.SNI, "")
    if c.HOST not in request:
        return Example("", f"{request[c.SCHEME]}://{sni or STRANGER}:{request[c.PORT]}")
    url = f"{request[c.SCHEME]}://{authority_of(request)}{escaped(request[c.PATH])}{query_of(request)}"
    headers = (
        f"{name.removeprefix(c.HEADERS).replace('_', '-')}: {value}"
        for name, value in request.items()
        if name.startswith(c.HEADERS)
    )
    return Example(request[c.METHOD], url, tuple(headers), "" if sni == request[c.HOST] else sni)


class Examples:
    def __init__(self, gateways: Sequence[Gateway], dialect: Dialect) -> None:
        self.uncovered: dict[Route, str] = {}  # Routes for which some case may be missing, and why.
        self._gateways = gateways
        self._listens = dialect.listens or ()
        self._steps = 0.0
        self._texts: dict[tuple[frozenset[Predicate], bool], tuple[list[str], bool]] = {}
        self._variants: dict[tuple[frozenset[Clause], str], tuple[list[Fields], bool]] = {}

    def trials(self) -> Iterator[Trial | None]:
        """None is for a step that gave no request."""
        hosts: defaultdict[str, list[Entry]] = defaultdict(list, {STRANGER: []})
        for gateway in self._gateways:
            for entry in gateway.http.entries:
                for host in self._hosts_of(gateway, entry):
                    hosts[host].append(entry)
                yield None
        # Which of two such wildcards wins shows only on a host that has both ends.
        for start in [host for host in hosts if host.endswith(f".{STRANGER}")]:
            for end in [host for host in hosts if host.startswith("x.")][:_MOST_VARIANTS]:
                hosts[start.removesuffix(STRANGER) + end[2:]] += hosts[start]
        for host, own in hosts.items():
            yield from self._on_host(host, own, len(hosts))
        yield from self._streams()

    def _hosts_of(self, gateway: Gateway, entry: Entry) -> set[str]:
        if not entry.on_host or entry.route.is_fleetgates:
            hosts = {STRANGER}
        else:
            hosts = {host for each in entry.on_host for test in each for host in self._hosts_for(entry, test)}
        for function in gateway.handling(entry.route).before:
            for host, _ in function.tests if isinstance(function, lua.HostFilter) else ():
                hosts |= {host.name.replace("*", "x"), host.name.replace("*", "x.x")}
        return hosts

    def _hosts_for(self, entry: Entry, test: Predicate) -> list[str]:
        key = host_key(test._replace(negated=False))
        if key or test.operator == "^=":
            return [f"x{key}", f"x.x{key}"] if key.startswith(".") else [key or test.value + STRANGER]
        self.uncovered[entry.route] = "its hosts are neither names nor wildcards"
        return [STRANGER]

    def _on_host(self, host: str, own: list[Entry], hosts: int) -> Iterator[Trial | None]:
        if self._is_spent():
            self._give_up(own, _TOO_MANY)
            return
        indexes = [index for gateway in self._gateways for index in gateway.http.indexes(host)]
        entries = list(dict.fromkeys(entry for index in indexes for entry in index.entries))
        if (len(entries) - len(own)) * hosts > _MOST_SHARED_PATHS:
            # Away from its own paths, a host is answered like any other under the same wildcard.
            prefixes = tuple({prefix for entry in own for prefix in entry.prefixes})
            stems = {prefix[:length] for prefix in prefixes for length in range(len(prefix))}
            entries = [e for e in entries if any(p in stems or p.startswith(prefixes) for p in e.prefixes)]
            self._steps += len(entries) / 10
        paths = yield from self._texts_for(c.PATH, entries)
        tried = set(paths := list(dict.fromkeys(["/", *paths])))
        for number, path in enumerate(paths):
            if self._is_spent():
                self._give_up(own, _TOO_MANY)
                return
            place = {c.HOST: host, c.PATH: path, c.CLIENT_PORT: 1024}
            candidates = [gateway.http.candidates(place) for gateway in self._gateways]
            by_path = any(
                entry.route.strips_path or gateway.handling(entry.route).answers_by_path
                for gateway, found in zip(self._gateways, candidates, strict=True)
                for entry in found
            )
            if by_path and path in tried:
                # The rest of a path, and a query, are kept or dropped in several ways.
                longer = (path.removesuffix("/") + end for end in ("/", "/x", "/x/"))
                paths += [each for each in longer if each not in tried]
            variants = yield from self._variants_for(host, [entry for found in candidates for entry in found])
            for variant in variants:
                self._steps += 1
                yield Trial(place | variant, candidates)
                if by_path and (number < 2 or path.endswith("/x")):
                    yield Trial(place | {f"{c.QUERIES}x": "1"} | variant, candidates)
            yield None

    def _texts_for(self, field: str, entries: Sequence[Entry]) -> Generator[None, None, list[str]]:
        tests = set()
        for entry in entries:
            for test in (test for each in entry.clause if each[0].field == field for test in each):
                tests.add(Predicate(field, test.operator, test.value))
                if not test.shape.is_exact:
                    self.uncovered[entry.route] = "its regex is too intricate to derive every case from"
            yield None
        if (key := (frozenset(tests), field == c.PATH)) not in self._texts:
            shapes = [test.shape for test in sorted(tests)]
            exact = [term for each in shapes if each.is_exact for term in (each.term, *each.lookaheads)]
            room = 20_000 + sum(20 * len(test.value) for test in tests)
            texts, states = [], 0
            for states, text in enumerate(islice(witnesses(exact, paths=key[1]), room), start=1):  # noqa: B007
                texts += [text] if text else []
                yield None
            for shape in (shape for shape in shapes if not shape.is_exact):
                for text in islice(witnesses([shape.term], paths=key[1]), 200):
                    texts += [text] if text else []
                    yield None
            self._steps += states / 10
            self._texts[key] = texts, states < room
        texts, is_complete = self._texts[key]
        if not is_complete:
            self._give_up([each for each in entries if _has_regex(each)] or entries, _TOO_MANY)
        return texts

    def _variants_for(self, host: str, entries: list[Entry]) -> Generator[None, None, list[Fields]]:
        """The rest of each request, one for each set of `entries` that it meets."""
        clauses = {_OVER_TLS, *(entry.on_rest for entry in entries)}
        clauses.update(each for gateway in self._gateways for each in gateway.http.also_heeds(entries))
        if any(entry.route.is_grpc for entry in entries):
            clauses.add(_OF_GRPC)
        fields = {each[0].field for clause in clauses for each in clause}
        if (key := (frozenset(clauses), host if c.SNI in fields else "")) not in self._variants:
            tests = {test for clause in clauses for each in clause for test in each}
            choices = [self._connections(host, tests), _methods(tests, _OF_GRPC in clauses)]
            for field in sorted(each for each in fields if each.startswith((c.HEADERS, c.QUERIES))):
                texts = yield from self._texts_for(field, entries)
                texts = [*[GRPC] * (field == CONTENT_TYPE), *texts, *map(str.upper, texts)]
                choices.append([{}, *({field: text} for text in texts)])
            self._variants[key] = yield from _combinations(list(clauses), choices)
        variants, is_complete = self._variants[key]
        if not is_complete:
            self._give_up(entries, _TOO_MANY)
        return [each if c.SNI in fields or c.SNI not in each else each | {c.SNI: host} for each in variants]

    def _connections(self, host: str, tests: set[Predicate]) -> list[Fields]:
        protocols = _USUAL_PORTS | {each.port: each.protocol for each in self._listens}
        ports = sorted({test.value for test in tests if test.field == c.PORT})
        names = [host, *_server_names(test for test in tests if test.field == c.SNI), STRANGER]
        connections = []
        for scheme, default in DEFAULT_PORTS.items():
            others = [port for port in (*ports, STRANGE_PORT) if protocols.get(port, scheme) == scheme]
            for port in dict.fromkeys((default, *others)):
                fields = {c.SCHEME: scheme, c.PORT: port} | ({NAMES_PORT: True} if port != default else {})
                connections += [fields | {c.SNI: name} for name in names] if scheme == "https" else [fields]
        return sorted(connections, key=lambda each: (each[c.PORT] == STRANGE_PORT, NAMES_PORT in each))

    def _streams(self) -> Iterator[Trial | None]:
        candidates = [gateway.stream.entries for gateway in self._gateways]
        requests: dict[tuple[str, int, str], None] = {}
        for entry in (entry for entries in candidates for entry in entries):
            tests = [test for condition in entry.clause for test in condition]
            ports = [test.value for test in tests if test.field == c.PORT and test.operator == "=="]
            names = [*_server_names(test for test in tests if test.field == c.SNI), STRANGER]
            for protocol in (each.removesuffix("_passthrough") for each in entry.route.protocols):
                for port in (
                    ports or [each.port for each in self._listens if each.protocol == protocol] or [1]
                ):
                    requests |= dict.fromkeys((protocol, port, name * (protocol == "tls")) for name in names)
            yield None
        for protocol, port, name in requests:
            request = {c.SCHEME: protocol, c.PORT: port, c.CLIENT_PORT: 1024} | (
                {c.SNI: name} if name else {}
            )
            yield Trial(request, candidates)

    def _is_spent(self) -> bool:
        return self._steps + sum(each.http.work for each in self._gateways) / 100 > MOST_STEPS

    def _give_up(self, entries: Iterable[Entry], cause: str) -> None:
        self.uncovered |= {entry.route: cause for entry in entries}


def _has_regex(entry: Entry) -> bool:
    return any(test.operator == "~" for condition in entry.clause for test in condition)


def _server_names(tests: Iterable[Predicate]) -> list[str]:
    keys = sorted(
        {host_key(test) or test.value + STRANGER * (test.operator == "^=") for test in tests} - {""}
    )
    return [f"x{key}" if key.startswith(".") else key for key in keys]


def _methods(tests: set[Predicate], for_grpc: bool) -> list[Fields]:
    named = sorted({test.value for test in tests if test.field == c.METHOD})
    return [{c.METHOD: method} for method in dict.fromkeys((*["POST"] * for_grpc, *_METHODS, *named))]


def _combinations(
    clauses: list[Clause], choices: list[list[Fields]]
) -> Generator[None, None, tuple[list[Fields], bool]]:
    """One choice from each list for each set of clauses met, and whether that is all.

    An answer changes between two routes, so a request needs no more headers than two routes ask for.
    """
    found: dict[int, Fields] = {(1 << len(clauses)) - 1: {}}
    most_optional = 2 * max(map(_optional, ({each[0].field for each in clause} for clause in clauses)))
    is_complete = True
    for options in choices:
        fields = {field for option in options for field in option}
        own = [tuple(each for each in clause if each[0].field in fields) for clause in clauses]
        masks: dict[int, Fields] = {}
        for option in options:
            masks.setdefault(sum(_meets(option, each) << number for number, each in enumerate(own)), option)
            yield None
        found, before = {}, found
        for mask, option in masks.items():
            for met, chosen in before.items():
                if met & mask not in found and _optional(both := chosen | option) <= most_optional:
                    found[met & mask] = both
            yield None
            if len(found) > _MOST_VARIANTS:
                is_complete = False
                break
    return list(found.values()), is_complete


def _optional(fields: Iterable[str]) -> int:
    return sum(field.startswith((c.HEADERS, c.QUERIES)) for field in fields)


def _meets(request: Request, clause: Clause) -> bool:
    try:
        return c.meets(request, clause)
    except NotUnderstood:
        return False  # The router finds the same, and says so.
