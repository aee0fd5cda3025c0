"""The beacon's two routes, above all others. `other` must never take a probe that `serving` matches.

A live Kong's plugin answers the beacon, so there it is one route, which is the same in every config.
"""

from typing import Any, NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.model.ids import entity_id
from controlplane.model.plugins import OWN_PLUGIN
from dataplane_client import beacon

_TOP_EXPRESSION = 2**46 - 1
_TOP_TRADITIONAL = 2**31 - 1
# `traditional_compatible` shifts this by 19 within a signed 32-bit number, so one more is negative.
_TOP_COMPATIBLE = 2**12 - 1

_Match = dict[str, Any]


class BeaconKinds(NamedTuple):
    """What the routes match on `traditional`, besides a host, a header and a path."""

    method: bool
    sni: bool


USUAL_KINDS = BeaconKinds(method=True, sni=False)


def beacon_routes(dialect: Dialect, digest: str, kinds: BeaconKinds = USUAL_KINDS) -> list[dict[str, Any]]:
    host = beacon.host(digest)
    is_expressions = dialect.router == "expressions"
    serving, other = _expressions(dialect, host) if is_expressions else _traditional(dialect, host, kinds)
    return [
        {
            "id": entity_id("routes", f"fleetgate-beacon~{name}"),
            "name": f"fleetgate-beacon~{name}",
            "protocols": ["https"],
            "https_redirect_status_code": status,
            **match,
        }
        for name, status, match in (
            ("serving", beacon.SERVING, serving),
            ("other", beacon.NOT_SERVING, other),
        )
    ]


def live_beacon(dialect: Dialect, kinds: BeaconKinds) -> dict[str, dict[str, Any]]:
    """By section."""
    if dialect.router == "expressions":
        expression = f'http.host =^ "{beacon.HOST_SUFFIX}" && {_any_scheme(dialect)}'
        match = {"expression": expression, "priority": _TOP_EXPRESSION}
    else:
        serving, other = _traditional(dialect, "", kinds)
        match = serving | {"hosts": other["hosts"]}
    name = "fleetgate-beacon~serving"
    route = {"id": entity_id("routes", name), "name": name, "protocols": ["http", "https"], **match}
    plugin = {"name": OWN_PLUGIN, "route": route["id"], "config": {"beacon": True}}
    return {"routes": route, "plugins": {"id": entity_id("plugins", name), **plugin}}


def _any_scheme(dialect: Dialect) -> str:
    """Kong caches matches by the fields in use, less the scheme. These two tell HTTP's from HTTPS's."""
    always = 'http.path ^= "/"' if dialect.is_before(3, 6) else "net.dst.port >= 0"
    return f'({always} || tls.sni != "")'


def _expressions(dialect: Dialect, host: str) -> tuple[_Match, _Match]:
    """They share no request, since some builds of LuaJIT keep all of a priority in compiled code only."""
    rest = _any_scheme(dialect)
    serving = f'http.host == "{host}" && {rest}'
    other = f'http.host =^ "{beacon.HOST_SUFFIX}" && http.host != "{host}" && {rest}'
    return (
        {"expression": serving, "priority": _TOP_EXPRESSION},
        {"expression": other, "priority": _TOP_EXPRESSION},
    )


def _traditional(dialect: Dialect, host: str, kinds: BeaconKinds) -> tuple[_Match, _Match]:
    probe = {"paths": [f"~{beacon.PATH}$"], "headers": {beacon.HEADER: [beacon.HEADER_VALUE]}}
    serving = {"hosts": [host], **probe, "methods": [beacon.METHOD]}
    if dialect.router == "traditional":
        if not kinds.method:
            del serving["methods"]
        if kinds.sni:
            serving["snis"] = [beacon.host("unused")]
        other = serving | {"hosts": [beacon.ANY_HOST]}
        return serving | {"regex_priority": _TOP_TRADITIONAL}, other | {
            "regex_priority": _TOP_TRADITIONAL - 1
        }
    # A fourth kind of match overflows Kong's `get_priority`. Such a route is above all that have three, but
    # its rank among its like depends on whether LuaJIT had compiled that function. So `other` has three.
    # Naming a port puts the listener's in the key of Kong's cache of matches, which lacks the scheme.
    other = {"hosts": [beacon.ANY_HOST, f"{beacon.ANY_HOST}:80"], **probe}
    return serving | {"regex_priority": _TOP_COMPATIBLE}, other | {"regex_priority": _TOP_COMPATIBLE}
