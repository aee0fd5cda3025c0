"""`Route.precedence` as Kong's integer priorities, such that one route's arrival renumbers few others.

A priority is a band and a rank. The band comes from the route alone: how specific its host and path are.
Two routes of one band can match the same request only if they share a host and a path (or both have a
regex), and such rivals form a group, where they are ranked by their whole precedence.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route, StreamRoute
from controlplane.proxies.kong.render.fitting.shapes import is_stray_redirect, kinds
from controlplane.proxies.kong.render.quoting import normal_path

MAX_PATH_LENGTH = 2000
_PATH_BITS = 11
_EXACT_PATH, _REGEX_PATH = MAX_PATH_LENGTH + 2, MAX_PATH_LENGTH + 1
MAX_WILDCARD_LABELS = 29
_EXACT_HOST = MAX_WILDCARD_LABELS + 1  # The beacon is above it.
# The schema allows 46 bits, but some builds of LuaJIT, every arm64 one among them, keep only 31.
_RANK_BITS = 15


class Group(NamedTuple):
    host: str
    kind: str  # exact, regex, prefix or stream.
    path: str
    # `traditional` ranks first by which conditions a route has: methods, how many headers, SNIs.
    conditions: tuple[int, ...] = ()


class Entry:
    """A route in its group."""

    __slots__ = ("band", "group", "kong_id", "level", "order", "rank", "route")

    def __init__(self, dialect: Dialect, route: Route | StreamRoute) -> None:
        self.route = route
        self.rank = 0
        self.level = 0  # Its priority on `traditional_compatible`: see `fitting.levels`.
        self.kong_id = ""  # Of the Kong route that has this entry's priority, if one does.
        self.order = route.precedence
        if isinstance(route, StreamRoute):
            self.group, self.band = Group("", "stream", ""), 0
            return
        self.group, self.band = _group(dialect, route), _band(route)
        if dialect.router != "expressions" and is_stray_redirect(dialect, route):
            self.order = (2, *route.precedence[1:])

    def __lt__(self, other: "Entry") -> bool:
        if self.order != other.order:
            return self.order < other.order
        if self is other:
            return False
        own, theirs = self.route, other.route
        if (
            type(own) is Route
            and type(theirs) is Route
            and (own.name, own.origin) == (theirs.name, theirs.origin)
        ):
            # Hosts and paths of one length tie by the thousand. Their texts first differ here.
            host, other_host = own.match.host, theirs.match.host
            if host and other_host and host != other_host:
                return host < other_host
            if host == other_host and own.match.path != theirs.match.path:
                return repr(own.match.path) < repr(theirs.match.path)
        elif type(own) is StreamRoute and type(theirs) is StreamRoute:
            is_one_rule = (own.name, own.origin, own.protocol) == (
                theirs.name,
                theirs.origin,
                theirs.protocol,
            )
            if is_one_rule and own.snis != theirs.snis:
                return repr(own.snis) < repr(theirs.snis)
        return repr(own) < repr(theirs)

    def priority(self, dialect: Dialect) -> int:
        if dialect.router != "expressions" and self.group.kind == "stream":
            return self.rank + 1  # As `created_at`, of which the lowest wins.
        if dialect.router == "traditional_compatible":
            return self.level
        return self.band << _RANK_BITS | max((1 << _RANK_BITS) - 1 - self.rank, 1)

    def outranks(self, other: "Entry") -> bool:
        return self.band > other.band if self.band != other.band else self < other

    @property
    def tier(self) -> tuple[int, bool]:
        """Entries can share a priority only within a tier."""
        return self.band >> _PATH_BITS, self.group.kind == "regex"

    def groups_down_to(self, floor: "Entry") -> Iterator[Group]:
        """The groups, besides its own, that share requests with it and lie between it and `floor`."""
        host, kind, path, conditions = self.group
        if self.band == floor.band:
            return
        if kind == "exact":
            yield Group(host, "regex", "", conditions)
        longest = len(path) if kind == "exact" else len(path) - 1
        for length in range(min(len(floor.group.path), longest + 1), longest + 1):
            yield Group(host, "prefix", path[:length], conditions)


def _group(dialect: Dialect, route: Route) -> Group:
    match = route.match
    host, (kind, value) = match.host.name if match.host else "", match.path
    conditions = (
        (bool(match.methods), len(match.headers), kinds(match)[-1]) if dialect.router == "traditional" else ()
    )
    if kind == "regex":
        return Group(host, "regex", "", conditions)
    return Group(host, "exact" if kind == "exact" else "prefix", normal_path(value), conditions)


def _band(route: Route) -> int:
    last_resort, _, _, path_rank, _, path_length = cast(tuple[int, ...], route.precedence[:6])
    if last_resort:
        return 0
    host = route.match.host
    # Of two wildcards that share a host, the longer has more labels.
    labels = 0 if host is None else host.name.count(".") if host.is_wildcard else _EXACT_HOST
    return labels << _PATH_BITS | (_EXACT_PATH, _REGEX_PATH, min(-path_length, MAX_PATH_LENGTH))[path_rank]
