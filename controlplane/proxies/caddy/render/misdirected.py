"""Answers 421 where a request's Host and its connection's server name belong to different listeners.

`strict_sni_host` would not do: it also refuses another host of the same listener.
"""

from collections.abc import Iterable

from controlplane.model.routes import Host
from controlplane.model.tls import HttpsHost, rival_hostnames
from controlplane.proxies.caddy.render.conditions import LOCAL_PORT, all_of, equals, host_pattern, matches
from controlplane.proxies.caddy.render.syntax import Json, respond, route, subroute

_SERVER_NAME, _HOST = "{http.request.tls.server_name}", "{http.request.host}"
_CHOSEN, _WANTED = "{fleetgate.chosen_listener}", "{fleetgate.wanted_listener}"
_NONE = "none"


def misdirection_routes(hosts: Iterable[HttpsHost], ports: list[int]) -> list[Json]:
    return [_route(port, names) for port, names in rival_hostnames(hosts).items() if port in ports]


def _route(port: int, hostnames: list[str]) -> Json:
    names_differ = {"not": [{"vars": {_SERVER_NAME: [_HOST]}}]}
    listeners_differ = {"not": [{"vars": {_CHOSEN: [_WANTED, _NONE]}}, equals(_WANTED, [_NONE])]}
    return route(
        all_of(equals(LOCAL_PORT, [str(port)]), matches(_SERVER_NAME, "."), names_differ),
        _listener_of(_SERVER_NAME, _CHOSEN, hostnames),
        _listener_of(_HOST, _WANTED, hostnames),
        subroute(route(listeners_differ, respond(421))),
    )


def _listener_of(source: str, destination: str, hostnames: list[str]) -> Json:
    """Exact names come first, and then wildcards from the longest down."""
    named = sorted(set(hostnames) - {"*"}, key=lambda name: (name.startswith("*"), -len(name), name))
    return {
        "handler": "map",
        "source": source,
        "destinations": [destination],
        "mappings": [
            {"input_regexp": host_pattern(Host(name)), "outputs": [str(number)]}
            for number, name in enumerate(named)
        ],
        "defaults": ["any" if "*" in hostnames else _NONE],
    }
