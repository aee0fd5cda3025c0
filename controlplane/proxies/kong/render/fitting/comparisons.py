"""What fitting routes to each other would take, counted without doing it."""

from controlplane.model.routes import Route
from controlplane.proxies.kong.render.fitting.fitter import Fitter
from controlplane.proxies.kong.render.fitting.overlap import meet
from controlplane.proxies.kong.render.fitting.shapes import has_exact_host

_GLANCE = 1 / 4  # Of the time that a pair takes: to see that two share no request, or which is the higher.


class ComparisonCounter(Fitter):
    def count_in(self, route: Route) -> float:
        if route.kic:
            return 0
        own = self._routes[self._role(route)].at(route.match)
        own.append(route)
        return self._pairs(route, own)

    def count_out(self, route: Route) -> float:
        if route.kic:
            return 0
        index = self._routes[self._role(route)]
        pairs = self._pairs(route, index.at(route.match))
        index.remove(route.match, route)
        return pairs

    def _pairs(self, route: Route, own: list[Route]) -> float:
        """A route meets each that it threatens and, for its level, one on each other path that it shares."""
        match, role, pairs = route.match, self._role(route), 0.0
        has_levels, bulk = self._dialect.router == "traditional_compatible", match.bulk
        for other, index in self._routes.items():
            threats = role.threatens(other) + other.threatens(role)
            for near in index.near(match) if threats or has_levels else ():
                if has_levels and near is not own and has_exact_host(near[0].match) == has_exact_host(match):
                    pairs += _GLANCE * (1 + len(near) * (len(own) == 1))
                for each in (it.match for it in near if it is not route) if threats else ():
                    pairs += threats * max(bulk, each.bulk) * (1 if meet(each, match) else _GLANCE)
        return pairs
