"""Ingresses and HTTPRoutes for the oracle's backends and Gateways."""

from tests.support.objects import annotated
from tests.support.sandbox import manifests as m


def ingress(name, host, *paths, to="one", **annotations):
    """Each path is its type and its text."""
    made = m.ingress(name, to, host, namespace="shop", annotations=annotated(annotations))
    http = made["spec"]["rules"][0]["http"]
    http["paths"] = [http["paths"][0] | {"pathType": kind, "path": text} for kind, text in paths]
    return made


def route(name, host, gateway, *rules, **annotations):
    """Each rule is a backend and its prefixes."""
    written = [
        {
            "matches": [{"path": {"type": "PathPrefix", "value": each}} for each in prefixes],
            "backendRefs": [{"name": to, "port": 80}],
        }
        for to, *prefixes in rules
    ]
    meta = {"namespace": "shop", "annotations": annotated(annotations)}
    return m.httproute(name, gateway=gateway, hostnames=[host], rules=written, **meta)
