"""The requests of other listeners that a route matches, as the traditional routers know no listener."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Match
from controlplane.proxies.kong.render.fitting.overlap import has_host
from controlplane.proxies.kong.render.fitting.shapes import BOTH
from controlplane.proxies.kong.render.ports import KONGS_DEFAULTS


class Stray(NamedTuple):
    """Requests that are a rival's, and that a route matches although its listeners do not."""

    scheme: str
    match: Match  # The rival's, narrowed to a host that the route should leave out.
    port: str = ""  # Else a port that the route is not on.


def strays(dialect: Dialect, own: Match, rival: Match) -> Iterator[Stray]:
    """One for each cause. Those of a scheme that the route is not for are left to `fit`."""
    schemes = set(own.schemes or BOTH).intersection(rival.schemes or BOTH)
    if not schemes:
        return
    if own.ports and (found := next(_other_ports(dialect, own, rival, schemes), None)):
        yield found
    for excepted in own.except_hosts:
        host = excepted if has_host(rival.host, excepted) else rival.host
        if has_host(excepted, host) and not any(has_host(each, host) for each in rival.except_hosts):
            yield Stray(min(schemes), replace(rival, host=host))
            return


def is_apart(own: Match, rival: Match) -> bool:
    """Whether all of the rival's requests come on other ports."""
    ports, theirs = ({listened for _, listened in each.ports} for each in (own, rival))
    return bool(ports and theirs) and ports.isdisjoint(theirs)


def _other_ports(dialect: Dialect, own: Match, rival: Match, schemes: set[str]) -> Iterator[Stray]:
    protocols: dict[int, str] = dict(dialect.listens or KONGS_DEFAULTS)
    listened = {port for _, port in own.ports}
    for dialled, port in rival.ports or [(each.port, each.port) for each in dialect.listens or ()]:
        scheme = protocols.get(port, min(schemes))
        if port not in listened and scheme in schemes:
            yield Stray(scheme, rival, str(dialled))
    # Offline. A route has ports only if its schemes have more.
    if not rival.ports and not dialect.listens and schemes == set(own.schemes or BOTH):
        yield Stray(min(schemes), rival, "PORT")
