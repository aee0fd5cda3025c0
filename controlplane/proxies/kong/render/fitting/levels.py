"""Priorities for `traditional_compatible`, which leaves a config ten bits of `regex_priority`.

Kong shifts that as a 32-bit number, and ORs into it the count of the route's kinds of match and, from the
second bit up, of its headers. Setting those bits beforehand takes both counts out of the order. Ten bits are
too few for a band and a rank, so a route's level is just above those of the lower routes that it shares
requests with. Kong puts exact hosts first by itself, so each has its own levels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.proxies.kong.render.fitting import shapes
from controlplane.proxies.kong.render.fitting.clashes import Clash, Clashes, clash, plain_http_clash
from controlplane.proxies.kong.render.fitting.fit import Guards
from controlplane.proxies.kong.render.fitting.overlap import OverlapIndex, meet
from controlplane.proxies.kong.render.order import Entry

_KINDS_BITS = 3 << 10
_TOP_OF_EXACT_HOST = 1023
_TOP_OF_THE_REST = 511  # The beacon is above it.
_MOST_HEADERS = 255
# Of the routes on one path, those below this many are taken to share requests with the next.
_MOST_COMPARED = 64


class _Node(NamedTuple):
    """A Kong route."""

    floor: Entry
    routes: tuple[Route, ...]

    @property
    def families(self) -> set[str]:
        """Its exact hosts. Wildcards and routes with no host are one family."""
        hosts = (route.match.host for route in self.routes)
        return {"" if host is None or host.is_wildcard else host.name for host in hosts}


class _Step(NamedTuple):
    height: int
    route: Route


class _Ladder:
    """Finds the highest of the routes placed so far that shares requests with another."""

    def __init__(self) -> None:
        # Each step, with the highest of its list up to it.
        self._steps = OverlapIndex[tuple[_Step, _Step]]()

    def place(self, node: _Node, height: int) -> None:
        for route in node.routes:
            steps, step = self._steps.at(route.match), _Step(height, route)
            steps.append((step, steps[-1][1] if steps and steps[-1][1].height > height else step))

    def below(self, node: _Node) -> Iterator[tuple[_Step, Route]]:
        """Steps that include the highest, each with the node's route that it meets."""
        for route in node.routes:
            for steps in self._steps.near(route.match):
                found = -1
                for number, (step, highest) in enumerate(islice(reversed(steps), _MOST_COMPARED + 1)):
                    if highest.height <= found:
                        break
                    if number == _MOST_COMPARED:
                        yield highest, route
                    elif step.height > found and meet(step.route.match, route.match):
                        found = step.height
                        yield step, route

    def height_under(self, node: _Node) -> int:
        return max((step.height for step, _ in self.below(node)), default=-1)


class Levels:
    def __init__(self, dialect: Dialect, guards: Guards, clashes: Clashes) -> None:
        self._dialect, self._guards, self._clashes = dialect, guards, clashes
        self._named: dict[str, list[_Node]] = {}
        self._families: defaultdict[str, dict[Entry, _Node]] = defaultdict(dict)
        self._found: dict[Entry, list[Clash]] = {}
        self._stale: set[str] = set()

    def remove(self, name: str) -> None:
        for node in self._named.pop(name, ()):
            self._clashes.replace(self._found.pop(node.floor, ()), ())
            for family in node.families:
                del self._families[family][node.floor]
                self._stale.add(family)

    def add(self, name: str, merged: Iterable[Sequence[Entry]]) -> None:
        """Take the Kong routes of one name, each as its members with the floor last."""
        for members in merged:
            node = _Node(members[-1], tuple(cast(Route, each.route) for each in members))
            self._named.setdefault(name, []).append(node)
            for family in node.families:
                self._families[family][node.floor] = node
                self._stale.add(family)

    def settle(self, renumber: Callable[[str, int], None]) -> Iterator[None]:
        while self._stale:
            nodes = sorted(self._linked(self._stale.pop()), key=_place_in_order, reverse=True)
            for node, level, found in self._climb(nodes):
                if node.floor.level != _KINDS_BITS | level:
                    node.floor.level = _KINDS_BITS | level
                    renumber(node.floor.kong_id, node.floor.level)
                self._clashes.replace(self._found.pop(node.floor, ()), found)
                if found:
                    self._found[node.floor] = found
                yield
        self._stale.clear()  # Popping never shrinks a set.

    def _linked(self, first: str) -> Iterable[_Node]:
        """A family's routes, and those of each family that shares a Kong route with it."""
        nodes: dict[Entry, _Node] = {}
        waiting, seen = [first], {first}
        while waiting:
            family = waiting.pop()
            self._stale.discard(family)
            for node in self._families[family].values():
                if nodes.setdefault(node.floor, node) is node and len(node.routes) > 1:
                    waiting += node.families - seen
                    seen |= node.families
            if not self._families[family]:
                del self._families[family]
        return nodes.values()

    def _climb(self, nodes: list[_Node]) -> Iterator[tuple[_Node, int, list[Clash]]]:
        """From the lowest up."""
        ladder, plain = _Ladder(), _Ladder()
        plain_nodes = {node.floor for node in nodes if self._is_plain(node)}
        secure_nodes = {node.floor for node in nodes if _is_secure(node)} if plain_nodes else set()
        for node in _with_secure_sunk(nodes, plain_nodes, secure_nodes):
            match = node.routes[0].match
            top = _TOP_OF_EXACT_HOST if shapes.has_exact_host(match) else _TOP_OF_THE_REST
            level = max(ladder.height_under(node) + 1, _usual_level(node.routes[-1]))
            headers = min(len(match.headers), _MOST_HEADERS) << 1
            while level & headers != headers:
                level += 1
            found = []
            if level >= top - 1:
                level = top if self._guards(node.routes[0]) else top - 1
                found += self._ties(ladder, node, level)
            if node.floor in secure_nodes:
                found += self._hidden(plain, node)
            ladder.place(node, level)
            if secure_nodes and node.floor in plain_nodes:
                plain.place(node, level)
            yield node, level, found

    def _is_plain(self, node: _Node) -> bool:
        return all(shapes.is_kept_off_tls(self._dialect, route.match) for route in node.routes)

    def _ties(self, ladder: _Ladder, node: _Node, level: int) -> list[Clash]:
        outcome = "too many routes overlap there, so a guarded one gets them, or else any"
        pairs = ((route, step.route) for step, route in ladder.below(node) if step.height >= level)
        tied = (pair for pair in pairs if meet(pair[0].match, pair[1].match))
        return _first(
            clash(self._dialect, own, other, min(shapes.served_schemes(own)), outcome) for own, other in tied
        )

    def _hidden(self, plain: _Ladder, node: _Node) -> list[Clash]:
        """For the routes of plain HTTP that had to stay below this one."""
        own = node.routes[0]
        status = own.lent_status if isinstance(own, shapes.Fitted) else None
        return _first(
            plain_http_clash(self._dialect, step.route, route, status)
            for step, route in plain.below(node)
            if (status is None or shapes.upgrade_status(step.route) != status)
            if meet(step.route.match, route.match)
        )


def _first(clashes: Iterable[Clash]) -> list[Clash]:
    return sorted(clashes)[:1]


def _place_in_order(node: _Node) -> tuple[object, ...]:
    """The order that merging counts on."""
    return -node.floor.band, node.floor.rank, node.floor.kong_id


def _is_secure(node: _Node) -> bool:
    return all(shapes.claimed_schemes(route) == shapes.HTTPS for route in node.routes)


def _with_secure_sunk(nodes: list[_Node], plain: set[Entry], secure: set[Entry]) -> list[_Node]:
    """A route for HTTPS matches plain HTTP too. So it goes as low as its rivals over TLS allow."""
    if not secure:
        return nodes
    over_tls, places = _Ladder(), {}
    for number, node in enumerate(nodes):
        places[node.floor] = over_tls.height_under(node) if node.floor in secure else number
        if node.floor not in plain:
            over_tls.place(node, places[node.floor])
    return sorted(nodes, key=lambda node: places[node.floor])


def _usual_level(route: Route) -> int:
    """It leaves gaps, so that one route's arrival seldom moves another."""
    host, (kind, path) = route.match.host, route.match.path
    if route.precedence[0]:
        return 0
    of_path = {"exact": 56, "regex": 48}.get(kind, 6 + 6 * min(path.rstrip("/").count("/"), 6))
    return of_path + (64 * min(host.name.count("."), 3) if host and host.is_wildcard else 0)
