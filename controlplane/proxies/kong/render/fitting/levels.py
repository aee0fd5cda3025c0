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
from controlplane.proxies.kong.render.fitting.nearby import PathIndex
from controlplane.proxies.kong.render.fitting.overlap import OverlapIndex, meet, spot_of
from controlplane.proxies.kong.render.order import Entry

_KINDS_BITS = 3 << 10
_TOP_OF_EXACT_HOST = 1023
_TOP_OF_THE_REST = 511  # The beacon is above it.
_MOST_HEADERS = 255
# Of the routes on one path, those below this many are taken to share requests with the next.
_MOST_COMPARED = 64
# A change that reaches more hosts and paths than this has all of its family's levels worked out again.
_MOST_TRACED = 16


class _Node(NamedTuple):
    """A Kong route."""

    floor: Entry
    routes: tuple[Route, ...]
    spots: tuple[tuple[str, str], ...]
    families: tuple[str, ...]  # Its exact hosts. Wildcards and routes with no host are one family.
    is_plain: bool  # It matches plain HTTP only.
    is_secure: bool  # It is for HTTPS only.


_Near = Callable[[str, int, int], Iterable[_Node]]  # As `PathIndex.near`.


class _Step(NamedTuple):
    height: int
    route: Route


class _Ladder:
    """Finds the highest of the routes placed so far that shares requests with another."""

    def __init__(self) -> None:
        # Each step, with the highest of its list up to it.
        self._steps: OverlapIndex[tuple[_Step, _Step]] = OverlapIndex()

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


class _LargeFamily:
    """What a change would otherwise have to read the whole family for."""

    def __init__(self, nodes: Iterable[_Node]) -> None:
        self.paths = PathIndex[Entry]()
        self.linking = self.plain = self.secure = 0
        for node in nodes:
            self.count(node, 1)

    def count(self, node: _Node, step: int) -> None:
        edit = self.paths.add if step > 0 else self.paths.remove
        edit(node.floor, node.floor.band, {path for _, path in node.spots})
        self.linking += step * (len(node.families) > 1)
        self.plain += step * node.is_plain
        self.secure += step * node.is_secure


class Levels:
    def __init__(self, dialect: Dialect, guards: Guards, clashes: Clashes) -> None:
        self._dialect, self._guards, self._clashes = dialect, guards, clashes
        self._named: dict[str, list[_Node]] = {}
        self._families: defaultdict[str, dict[Entry, _Node]] = defaultdict(dict)
        self._large: dict[str, _LargeFamily] = {}  # Made at the first small change to one.
        self._found: dict[Entry, list[Clash]] = {}
        self._changed: defaultdict[str, list[_Node]] = defaultdict(list)  # By family.

    def remove(self, name: str) -> None:
        for node in self._named.pop(name, ()):
            self._clashes.replace(self._found.pop(node.floor, ()), ())
            for family in node.families:
                del self._families[family][node.floor]
                self._note(family, node, -1)

    def add(self, name: str, merged: Iterable[Sequence[Entry]]) -> None:
        """Take the Kong routes of one name, each as its members with the floor last."""
        for members in merged:
            routes = tuple(cast(Route, each.route) for each in members)
            node = _Node(
                members[-1],
                routes,
                tuple(spot_of(route.match) for route in routes),
                tuple(set(map(_family_of, routes))),
                all(shapes.is_kept_off_tls(self._dialect, route.match) for route in routes),
                all(shapes.claimed_schemes(route) == shapes.HTTPS for route in routes),
            )
            self._named.setdefault(name, []).append(node)
            for family in node.families:
                self._families[family][node.floor] = node
                self._note(family, node, 1)

    def settle(self, renumber: Callable[[str, int], None]) -> Iterator[None]:
        for family in list(self._changed):
            if family not in self._changed:
                continue
            nodes = sorted(self._to_climb(family), key=_place_in_order, reverse=True)
            for node, level, found in self._climb(nodes) if nodes else ():
                if node.floor.level != _KINDS_BITS | level:
                    node.floor.level = _KINDS_BITS | level
                    renumber(node.floor.kong_id, node.floor.level)
                self._clashes.replace(self._found.pop(node.floor, ()), found)
                if found:
                    self._found[node.floor] = found
                yield
        self._changed.clear()  # An emptied dict takes as long to list as it did at its fullest.

    def _note(self, family: str, node: _Node, step: int) -> None:
        self._changed[family].append(node)
        if len(self._families[family]) <= _MOST_TRACED:
            self._large.pop(family, None)
        elif large := self._large.get(family):
            large.count(node, step)

    def _to_climb(self, family: str) -> list[_Node]:
        nodes, changed = self._families[family], self._changed[family]
        if len(nodes) == 1 and len((alone := next(iter(nodes.values()))).families) == 1:
            del self._changed[family]
            return [alone]
        if len(changed) <= _MOST_TRACED < len(nodes):
            large = self._large[family] = self._large.get(family) or _LargeFamily(nodes.values())
            is_linked = large.linking or any(len(node.families) > 1 for node in changed)
            has_plain = large.plain or any(node.is_plain for node in changed)
            has_secure = large.secure or any(node.is_secure for node in changed)
            if not (is_linked or (has_plain and has_secure)):
                del self._changed[family]
                found = _traced(lambda *mark: (nodes[each] for each in large.paths.near(*mark)), changed)
                return list(nodes.values()) if found is None else found
        return _touched(*self._linked(family))

    def _linked(self, first: str) -> tuple[list[_Node], list[_Node]]:
        """The routes of a family and of those that Kong routes link to it, and any that came or went."""
        nodes: dict[Entry, _Node] = {}
        changed: list[_Node] = []
        waiting, seen = [first], {first}
        while waiting:
            family = waiting.pop()
            changed += self._changed.pop(family, ())
            for node in self._families[family].values():
                if nodes.setdefault(node.floor, node) is node and len(node.routes) > 1:
                    waiting += set(node.families) - seen
                    seen.update(node.families)
            if not self._families[family]:
                del self._families[family]
        return list(nodes.values()), changed

    def _climb(self, nodes: list[_Node]) -> Iterator[tuple[_Node, int, list[Clash]]]:
        """From the lowest up."""
        ladder, plain = _Ladder(), _Ladder()
        is_mixed = _is_mixed(nodes)
        for node in _with_secure_sunk(nodes) if is_mixed else nodes:
            match = node.routes[0].match
            top = _TOP_OF_EXACT_HOST if shapes.has_exact_host(match) else _TOP_OF_THE_REST
            level = _usual_level(node.routes[-1])
            if len(nodes) > 1:
                level = max(level, ladder.height_under(node) + 1)
            headers = min(len(match.headers), _MOST_HEADERS) << 1
            while level & headers != headers:
                level += 1
            found = []
            if level >= top - 1:
                level = top if self._guards(node.routes[0]) else top - 1
                found += self._ties(ladder, node, level)
            if is_mixed and node.is_secure:
                found += self._hidden(plain, node)
            if len(nodes) > 1:
                ladder.place(node, level)
            if is_mixed and node.is_plain:
                plain.place(node, level)
            yield node, level, found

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


def _family_of(route: Route) -> str:
    host = route.match.host
    return "" if host is None or host.is_wildcard else host.name


def _first(clashes: Iterable[Clash]) -> list[Clash]:
    return sorted(clashes)[:1]


def _place_in_order(node: _Node) -> tuple[object, ...]:
    """The order that merging counts on."""
    return -node.floor.band, node.floor.rank, node.floor.kong_id


def _is_mixed(nodes: list[_Node]) -> bool:
    return any(node.is_secure for node in nodes) and any(node.is_plain for node in nodes)


def _touched(nodes: list[_Node], changed: list[_Node]) -> list[_Node]:
    """Those that stand on a changed route, and all that they stand on. The rest keep their levels."""
    if len(changed) > _MOST_TRACED or len(nodes) <= _MOST_TRACED or _is_mixed(nodes + changed):
        return nodes
    if any(len(node.families) > 1 for node in changed):
        return nodes
    return nodes if (found := _traced(lambda *_: nodes, changed)) is None else found


def _traced(near: _Near, changed: list[_Node]) -> list[_Node] | None:
    above = _reached(near, changed, 1)
    return None if above is None else _reached(near, above, -1)


def _reached(near: _Near, starts: list[_Node], direction: int) -> list[_Node] | None:
    """From one route to any near it whose band is no lower, or no higher. None once that is too many."""
    found: dict[Entry, _Node] = {}
    seen: set[tuple[int, tuple[str, str]]] = set()
    while marks := {(node.floor.band, spot) for node in starts for spot in node.spots} - seen:
        seen |= marks
        if len(seen) > _MOST_TRACED:
            return None
        starts = [
            node
            for band, (host, path) in marks
            for node in near(path, band, direction)
            for own_host, own_path in node.spots
            if own_path.startswith(path) or path.startswith(own_path)
            if own_host.startswith(host) or host.startswith(own_host)
            if (node.floor.band - band) * direction >= 0
        ]
        found |= {node.floor: node for node in starts}
    return list(found.values())


def _with_secure_sunk(nodes: list[_Node]) -> list[_Node]:
    """A route for HTTPS matches plain HTTP too. So it goes as low as its rivals over TLS allow."""
    over_tls, places = _Ladder(), {}
    for number, node in enumerate(nodes):
        places[node.floor] = over_tls.height_under(node) if node.is_secure else number
        if not node.is_plain:
            over_tls.place(node, places[node.floor])
    return sorted(nodes, key=lambda node: places[node.floor])


def _usual_level(route: Route) -> int:
    """It leaves gaps, so that one route's arrival seldom moves another."""
    host, (kind, path) = route.match.host, route.match.path
    if route.precedence[0]:
        return 0
    of_path = {"exact": 56, "regex": 48}.get(kind, 6 + 6 * min(path.rstrip("/").count("/"), 6))
    return of_path + (64 * min(host.name.count("."), 3) if host and host.is_wildcard else 0)
