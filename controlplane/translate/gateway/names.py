"""KIC's names for the routes and services of HTTPRoutes and GRPCRoutes. Dashboards and counters use them."""

import hashlib
from collections.abc import Hashable

from controlplane.model.routes import Host
from controlplane.resources.base import Key
from controlplane.resources.routes import Rule
from controlplane.translate.gateway.http_rules import ReadRule

_LONGEST_NAME = 511


def stem(route: Key) -> str:
    return f"{route.kind.lower()}.{route.namespace}.{route.name}"


def host_part(host: Host | None) -> str:
    return host.name.replace("*", "_") if host else "_"


class RouteNames:
    def __init__(self, route: Key, *, by_host: bool) -> None:
        self._stem = stem(route)
        self._by_host = by_host
        self._merges = route.kind == "HTTPRoute"
        self._first: dict[Hashable, str] = {}

    def of(self, rule: ReadRule, index: int, host: Host | None) -> str:
        if self._by_host:
            return f"{self._stem}.{host_part(host)}.{rule.index}.{index}"
        name = f"{self._stem}.{rule.index}.{index}"
        if not self._merges:
            return name
        # For the traditional routers KIC makes one route of the matches that differ only in their path.
        match = rule.matches[index].match
        alike = (rule.spec.backend_refs, rule.treatment, match.methods, match.headers, match.query)
        return self._first.setdefault(alike, name)


def combined_service_name(namespace: str, rule: Rule) -> str:
    backends = sorted(
        ".".join(
            str(part)
            for part in (each.namespace or namespace, each.name, each.port, each.weight)
            if part is not None
        )
        for each in rule.backend_refs
    )
    name = f"httproute.{namespace}.svc.{'_'.join(backends) or '_'}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"httproute.{namespace}.svc.{backends[0]}_combined.{hashlib.sha256(name.encode()).hexdigest()}"
