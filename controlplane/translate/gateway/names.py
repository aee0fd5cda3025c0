"""KIC's names for the routes and services of HTTPRoutes and GRPCRoutes. Dashboards and counters use them."""

import hashlib

from controlplane.model.routes import Host
from controlplane.resources.base import Key
from controlplane.resources.routes import Rule

_LONGEST_NAME = 511


def stem(route: Key) -> str:
    return f"{route.kind.lower()}.{route.namespace}.{route.name}"


def host_part(host: Host | None) -> str:
    return host.name.replace("*", "_") if host else "_"


def combined_service_name(namespace: str, rule: Rule) -> str:
    backends = sorted(
        ".".join(
            str(part)
            for part in (each.namespace or namespace, each.name, each.port, each.weight)
            if part is not None
        )
        for each in rule.backend_refs
    )
    name = f"httproute.{namespace}.svc.{'_'.join(backends)}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"httproute.{namespace}.svc.{backends[0]}_combined.{hashlib.sha256(name.encode()).hexdigest()}"
