"""What fitting an object's routes to each other would take, counted without doing it."""

from collections.abc import Iterator, Sequence

from controlplane.model.routes import Route
from controlplane.proxies.kong.render.fitting.fitter import Fitter


class ComparisonCounter(Fitter):
    def count(self, routes: Sequence[Route]) -> Iterator[int]:
        """A route meets each that it threatens and, for its level, one on each path that it shares."""
        for route in routes:
            self.add(route)
            yield 0
        has_levels = self._dialect.router == "traditional_compatible"
        for route in routes:
            role = self._role(route)
            yield sum(
                len(near) if role.threatens(other) else 1
                for other, index in self._routes.items()
                if has_levels or role.threatens(other)
                for near in index.near(route.match)
            )
