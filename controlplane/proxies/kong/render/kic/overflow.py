"""Keeps a route from freezing the router of `traditional_compatible`.

Four kinds of match overflow a priority. With neither a regex nor exact hosts it is then a negative Lua
number, which some builds of LuaJIT convert one way when compiled and another when not. Kong fails to find
the route again, and never rebuilds its router. A regex, or an empty list of hosts, makes it a 64-bit integer.

A regex loses the rank that a plain path has by its length, so `regex_priority` takes that over, for the route
and for its like on the hosts that it covers.
"""

from collections.abc import Iterator

from controlplane.model.dialect import Dialect
from controlplane.model.routes import KicForm, Route
from controlplane.proxies.kong.render.context import Context
from controlplane.proxies.kong.render.fitting.shapes import kinds

# Kong ORs the count of headers into the lowest three bits, and a fifth kind of match into the eleventh.
_EXACT_HOSTS, _SHIFT, _LONGEST, _HIGHEST = 1 << 11, 3, 111, 127


def overflows(dialect: Dialect, route: Route, form: KicForm) -> bool:
    return dialect.router == "traditional_compatible" and sum(kinds(route.match)) + bool(form.paths) > 3


def host_to_respell(dialect: Dialect, route: Route, form: KicForm) -> str | None:
    """The route's host, if its paths must become regexes."""
    host = route.match.host
    if host is None or form.has_exact_hosts or not overflows(dialect, route, form):
        return None
    return host.name if not form.paths or any(each.operator != "~" for each in form.paths) else None


def rank_as_regex(context: Context, route: Route, form: KicForm) -> int | None:
    """Its `regex_priority`, if it is respelt: an exact host first, then a regex, then the longer path."""
    host = route.match.host
    if host is None or not overflows(context.dialect, route, form):
        return None
    if not any(map(context.has_respelt, _covering(host.name))):
        return None
    lengths = [len(each.value) for each in form.paths if each.operator != "~"]
    if lengths or not form.paths:
        rank = min(max(lengths, default=0), _LONGEST)
    else:
        rank = min(_LONGEST + 1 + max(route.regex_priority, 0), _HIGHEST)
    return _EXACT_HOSTS * form.has_exact_hosts | rank << _SHIFT


def _covering(host: str) -> Iterator[str]:
    yield host
    yield from (f"*{host[position:]}" for position, each in enumerate(host) if each == ".")
