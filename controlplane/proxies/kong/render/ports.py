"""A route's ports. Kong's routers go by the Host header's, but our own plugin shows them the socket's."""

from controlplane.model.dialect import Dialect, Listen
from controlplane.model.routes import Match

KONGS_DEFAULTS = (Listen(8000, "http"), Listen(8443, "https"))


def names_ports(dialect: Dialect, match: Match) -> bool:
    """Whether the router itself keeps the route to its sockets, and passes other requests on."""
    if not (match.ports and dialect.is_live):
        return False
    return dialect.router == "expressions" or (
        dialect.router == "traditional_compatible" and bool(match.host)
    )


def router_ports(dialect: Dialect, match: Match) -> list[int]:
    """Those that clients dial too, but on a live Kong none that is another socket's number."""
    others = {each.port for each in dialect.listens or ()} if dialect.is_live else set()
    dialled = {port for port, _ in match.ports} - others
    return sorted(dialled | {port for _, port in match.ports})


def sockets_of(dialect: Dialect, match: Match) -> set[int]:
    """Where the route should be served."""
    return {port for _, port in match.ports} or listening_for(dialect, *match.schemes or ("http", "https"))


def listening_for(dialect: Dialect, *schemes: str) -> set[int]:
    return {each.port for each in dialect.listens or KONGS_DEFAULTS if each.protocol in schemes}
