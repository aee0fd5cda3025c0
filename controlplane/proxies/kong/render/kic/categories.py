"""Keeps the beacon from changing the answers of Kong's `traditional` router.

That router files routes in categories, by their kinds of match. A request has a category too: the kinds for
which any route names its value. If some route is in that category, the search skips the ones above it. Those
could not match, except that plain HTTP meets every list of server names. So the beacon must name GET only if
a route does, and must add no category that a plain request can have.
"""

from collections import Counter

from controlplane.model.routes import Route
from controlplane.proxies.kong.render.beacon import USUAL_KINDS, BeaconKinds
from dataplane_client import beacon


class Categories:
    def __init__(self) -> None:
        self._with_snis = 0
        self._with_beacons_method = 0
        self._like_beacon = Counter[bool]()  # With a host, headers and a path; by whether with methods.

    def count(self, route: Route, step: int) -> None:
        match = route.match
        self._with_beacons_method += step * (beacon.METHOD in match.methods)
        if match.snis and match.schemes != ("http",):
            self._with_snis += step
        elif match.host and match.headers and route.kic and route.kic.paths:
            self._like_beacon[bool(match.methods)] += step

    @property
    def beacon_kinds(self) -> BeaconKinds:
        if not self._with_snis:
            return USUAL_KINDS
        method = self._with_beacons_method > 0
        # Where routes have the category of the beacon's probes, a beacon above them would be skipped.
        return BeaconKinds(method=method, sni=not self._like_beacon[method])
