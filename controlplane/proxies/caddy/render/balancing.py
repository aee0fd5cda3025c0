"""Weights, hashing and health checks: what an upstream and its policy mean to Caddy."""

from typing import Any, NamedTuple

import orjson

from controlplane.model.backends import Target, Upstream
from controlplane.model.paths import escaped
from controlplane.proxies.caddy.render.conditions import equals
from controlplane.proxies.caddy.render.support import TOKEN
from controlplane.proxies.caddy.render.syntax import Json, duration, literal, route, subroute

# Caddy hashes on few things, so the key travels in a header, which the backend does not get.
HASH_HEADER = "Fleetgate-Hash"

# A backend on this port could be a proxy's own admin API, which shows every key to whoever reaches it.
_ADMIN_PORT = 2019
_DEFAULT_WEIGHT = 100
_WEIGHT_TOLERANCE = 0.02
_MOST_SLOTS = 1000
_FAILURE_MEMORY = "30s"
_UNHEALTHY_STATUSES = (429, 500, 503)


class Balancing(NamedTuple):
    addresses: list[str]
    selection: Json
    health_checks: Json
    hashing: Json | None = None  # A handler that fills `HASH_HEADER`.


def of_upstream(upstream: Upstream) -> Balancing:
    policy = orjson.loads(upstream.balancing) if upstream.balancing else {}
    checks = _health_checks(policy.get("healthchecks") or {})
    targets = [target for target in upstream.targets if target.weight != 0 and target.port != _ADMIN_PORT]
    addresses = list(map(_address, targets))
    slots = _slots([target.weight or _DEFAULT_WEIGHT for target in targets])
    if len(set(slots)) > 1:
        if "active" in checks:  # Which would probe an address once for each time it is listed.
            return Balancing(addresses, {"policy": "weighted_round_robin", "weights": slots}, checks)
        return Balancing(_interleaved(addresses, slots), {"policy": "round_robin"}, checks)
    if policy.get("algorithm") in ("least-connections", "latency"):
        return Balancing(addresses, {"policy": "least_conn"}, checks)
    if hashing := _hashing(policy):
        return Balancing(addresses, {"policy": "header", "field": HASH_HEADER}, checks, hashing)
    return Balancing(addresses, {"policy": "round_robin"}, checks)


def _address(target: Target) -> str:
    return f"[{target.host}]:{target.port}" if ":" in target.host else f"{target.host}:{target.port}"


def _slots(weights: list[int]) -> list[int]:
    """The smallest whole numbers in nearly the same proportions."""
    if len(set(weights)) <= 1:
        return [1] * len(weights)
    lightest, scale = min(weights), 1
    finest = max(_MOST_SLOTS, 4 * len(weights)) / sum(weights)
    while scale / lightest < finest:
        exact = [weight * scale / lightest for weight in weights]
        if all(abs(round(share) - share) <= share * _WEIGHT_TOLERANCE for share in exact):
            return list(map(round, exact))
        scale += 1
    return [max(1, round(weight * finest)) for weight in weights]


def _interleaved(addresses: list[str], slots: list[int]) -> list[str]:
    """Caddy's weighted policy sends each address its share in one burst, and starts over at every load."""
    turns = (
        ((turn + (index + 0.5) / len(slots)) / count, address)
        for index, (address, count) in enumerate(zip(addresses, slots, strict=True))
        for turn in range(count)
    )
    return [address for _, address in sorted(turns)]


def _hashing(policy: Json) -> Json | None:
    no_key = equals("hash", [""])
    routes = []
    for field in ("hash_on", "hash_fallback"):
        if source := _hash_source(policy, field):
            routes.append(route(no_key, {"handler": "vars", "hash": source}))
            if policy[field] == "cookie":
                path = escaped(policy.get("hash_on_cookie_path") or "/").replace(";", "%3B")
                cookie = f"{policy['hash_on_cookie']}={{http.request.uuid}}; Path={path}; HttpOnly"
                issue = {"handler": "headers", "response": {"add": {"Set-Cookie": [cookie]}}}
                routes.append(route(no_key, {"handler": "vars", "hash": "{http.request.uuid}"}, issue))
    carry = {"handler": "headers", "request": {"set": {HASH_HEADER: ["{http.vars.hash}"]}}}
    return subroute(*routes, route({}, carry)) if routes else None


def _hash_source(policy: Json, field: str) -> str | None:
    match policy.get(field):
        case "ip" | "consumer":  # Without a consumer Kong, too, takes the address.
            return "{http.request.remote.host}"
        case "path":
            return "{http.request.uri.path}"
        case "header":
            group, name = "header", policy.get(f"{field}_header")
        case "query_arg":
            group, name = "uri.query", policy.get(f"{field}_query_arg")
        case "cookie":
            group, name = "cookie", policy.get("hash_on_cookie")
        case _:
            return None
    return f"{{http.request.{group}.{name}}}" if name and TOKEN.fullmatch(name) else None


def _health_checks(checks: Json) -> Json:
    rendered = {
        "active": _active(checks.get("active") or {}),
        "passive": _passive(checks.get("passive") or {}),
    }
    return {kind: check for kind, check in rendered.items() if check}


def _active(check: Json) -> Json | None:
    healthy, unhealthy = check.get("healthy") or {}, check.get("unhealthy") or {}
    interval = healthy.get("interval") or unhealthy.get("interval")
    failures = _failures(unhealthy)
    if not (interval and failures) or check.get("type", "http") not in ("http", "https"):
        return None
    path, mark, query = (check.get("http_path") or "/").partition("?")
    return {
        "uri": "/" + escaped(path).lstrip("/") + mark + escaped(query),
        "interval": duration(_count(interval) * 1000),
        "timeout": duration(_count(check.get("timeout")) * 1000),
        "passes": _count(healthy.get("successes")),
        "fails": failures,
        "headers": {
            name: list(map(literal, values))
            for name, values in (check.get("headers") or {}).items()
            if TOKEN.fullmatch(name)
        },
    }


def _passive(check: Json) -> Json | None:
    unhealthy = check.get("unhealthy") or {}
    if not (failures := _failures(unhealthy)):
        return None
    statuses = unhealthy.get("http_statuses") or _UNHEALTHY_STATUSES
    return {
        "fail_duration": _FAILURE_MEMORY,
        "max_fails": failures,
        "unhealthy_status": list(map(_count, statuses)) if unhealthy.get("http_failures") else [],
    }


def _failures(unhealthy: Json) -> int:
    """Kong counts three kinds of failure apart, and Caddy together."""
    limits = (unhealthy.get(kind) for kind in ("http_failures", "tcp_failures", "timeouts"))
    return min((_count(limit) for limit in limits if limit), default=0)


def _count(value: Any) -> int:
    """Within Kong's range, since a number that Caddy cannot take would cost the whole config."""
    return min(max(int(value or 1), 1), 65535)
