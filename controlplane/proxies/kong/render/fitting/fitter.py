"""Keeps every route fitted to the others, and fits again only those that a change shares requests with."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect
from controlplane.model.routes import Host, Route
from controlplane.proxies.kong.render.fitting import shapes
from controlplane.proxies.kong.render.fitting.clashes import Clashes
from controlplane.proxies.kong.render.fitting.fit import Fit, fit
from controlplane.proxies.kong.render.fitting.overlap import OverlapIndex, meet

_CLOSED = frozenset({"closed"})


class _Role(NamedTuple):
    """Tells which routes can take another's requests. Most cannot, and are never compared."""

    claimed: frozenset[str]
    overreach: frozenset[str]  # The schemes that it matches and should not.
    jumps_queue: bool
    yields: bool  # Even to routes that do not jump the queue.
    ports: tuple[tuple[int, int], ...]
    except_hosts: tuple[Host, ...]

    def threatens(self, other: "_Role") -> bool:
        if self.jumps_queue or other.yields or self.overreach & other.claimed:
            return True
        return self.ports not in ((), other.ports) or self.except_hosts not in ((), other.except_hosts)


class Fitter:
    def __init__(self, dialect: Dialect, clashes: Clashes) -> None:
        self._dialect, self._clashes = dialect, clashes
        self._routes: defaultdict[_Role, OverlapIndex[Route]] = defaultdict(OverlapIndex)
        self._counts: dict[Route, int] = {}
        self._fits: dict[Route, Fit] = {}  # Of those that are not rendered as they are, or that clash.
        self._stale: dict[Route, bool] = {}  # Whether each has been rendered.
        self._arrived_or_left: list[tuple[Route, _Role]] = []
        self._service_guards: dict[str, frozenset[str]] = {}

    def add(self, route: Route) -> None:
        self._counts[route] = count = self._counts.get(route, 0) + 1
        if count == 1:
            role = self._role(route)
            self._routes[role].at(route.match).append(route)
            self._stale.setdefault(route, False)
            self._arrived_or_left.append((route, role))

    def remove(self, route: Route) -> None:
        if count := self._counts.pop(route) - 1:
            self._counts[route] = count
            return
        role = self._role(route)
        self._routes[role].remove(route.match, route)
        self._stale.setdefault(route, True)
        self._arrived_or_left.append((route, role))

    def set_service(self, name: str, service: Service | None) -> None:
        guards = frozenset(each.name for each in service.plugins if each.is_guard) if service else None
        if self._service_guards.pop(name, None) != (guards or None):
            # Guards count only where the order cannot be kept, which is always a clash.
            self._stale = {route: True for route, found in self._fits.items() if found.clashes} | self._stale
        if guards:
            self._service_guards[name] = guards

    def guards(self, route: Route) -> frozenset[str]:
        if route.service is None and route.handling.redirect is None:
            return _CLOSED
        own = frozenset(each.name for each in route.plugins if each.is_guard)
        return own | self._service_guards.get(route.service or "", frozenset())

    def settle(self) -> Iterator[tuple[set[Route], set[Route]]]:
        """Yields often: the routes to take out of the config, and those to put in."""
        if not self._stale:
            return
        changed, self._arrived_or_left = self._arrived_or_left, []
        if not all(map(self._stale.__contains__, self._counts)):
            for route, role in changed:
                for other in self._meeting(route, [each for each in self._routes if each.threatens(role)]):
                    self._stale.setdefault(other, True)
                yield set(), set()
        stale, self._stale, roles = self._stale, {}, dict(changed)
        for route, was_rendered in stale.items():
            before = self._fits.pop(route, None) or Fit((route,) if was_rendered else ())
            is_present = route in self._counts
            after = self.fit(route, roles.get(route)) if is_present else Fit(())
            if is_present and (after.clashes or after.routes != (route,)):
                self._fits[route] = after
            self._clashes.replace(before.clashes, after.clashes)
            old, new = set(before.routes), set(after.routes)
            yield old - new, new - old

    def fit(self, route: Route, role: _Role | None = None) -> Fit:
        threatened = list(filter((role or self._role(route)).threatens, self._routes))
        rivals = [each for each in self._meeting(route, threatened) if each != route] if threatened else []
        return fit(self._dialect, route, rivals, self.guards)

    def _meeting(self, route: Route, roles: list[_Role]) -> Iterator[Route]:
        for role in roles:
            for routes in self._routes[role].near(route.match):
                yield from (each for each in routes if meet(each.match, route.match))

    def _role(self, route: Route) -> _Role:
        dialect, claimed = self._dialect, shapes.claimed_schemes(route)
        has_conditions = dialect.router == "traditional" and any(shapes.kinds(route.match)[1:])
        return _Role(
            claimed,
            shapes.taken_schemes(dialect, route) - claimed,
            has_conditions or shapes.overflows(dialect, route.match),
            shapes.is_stray_redirect(dialect, route) or shapes.may_be_skipped(dialect, route.match),
            route.match.ports,
            route.match.except_hosts,
        )
