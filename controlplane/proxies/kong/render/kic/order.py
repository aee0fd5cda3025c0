"""KIC's priorities, and what settles a tie.

KIC ranks all Gateway API routes of one priority by age. Only those that can share a request are ranked
here, which gives the same order and renumbers few routes.

Between other routes of one priority, `traditional` goes by the accidents of a sort, so the guarded route and
then the older is put first. The other routers take the higher id. Ids are KIC's, so its choice stands, except
that a guarded route is put first where a config can say so.
"""

from datetime import datetime

from controlplane.model.dialect import Dialect
from controlplane.model.routes import KicForm, Route
from controlplane.proxies.kong.render.order import Entry, Group

_LAST_RANK = {"HTTPRoute": 2**12 - 1, "GRPCRoute": 2**8 - 1}
_BY_PATH = 2**17 - 1  # The bits of an Ingress's priority that come from its paths. The next ones are free.
_RANK_BITS = 14


class KicEntry(Entry):
    __slots__ = ("form",)
    route: Route

    def __init__(self, dialect: Dialect, route: Route, form: KicForm) -> None:
        self.route, self.form = route, form
        self.rank, self.band, self.kong_id, self.order = 0, 0, "", route.precedence
        self.group = _group(dialect, route, form)

    def priority(self, dialect: Dialect) -> int:
        """`priority`, or on `traditional` the `created_at`, of which the lowest wins."""
        form, kind = self.form, self.route.origin.key.kind
        if dialect.router == "traditional":
            created = _seconds(self.group.path) | (not form.guarded) << 32
            return created << _RANK_BITS | min(self.rank + 1, 2**_RANK_BITS - 1)
        if kind in _LAST_RANK:
            return form.priority + max(_LAST_RANK[kind] - self.rank, 0)
        return form.priority and form.priority + (form.priority & _BY_PATH) + form.guarded


def _group(dialect: Dialect, route: Route, form: KicForm) -> Group:
    match = route.match
    host = match.host.name if match.host else ""
    if dialect.router == "traditional":
        return Group("", "kic", str(route.precedence[2]), (form.guarded,))
    if dialect.router == "traditional_compatible":
        written = repr((sorted(form.paths), match.methods, match.headers, match.snis))
        return Group(host, "kic", written, (form.priority, form.has_exact_hosts))
    is_apart = match.path.type != "regex" and route.origin.key.kind != "GRPCRoute"
    return Group(host, "kic", match.path.value if is_apart else "", (form.priority,))


def _seconds(timestamp: str) -> int:
    try:
        return min(max(int(datetime.fromisoformat(timestamp).timestamp()), 0), 2**32 - 1)
    except ValueError:  # A manifest that no cluster has seen.
        return 0
