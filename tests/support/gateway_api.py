"""Manifests that only the Gateway API's tests need, and translation without a cluster."""

from controlplane.app.offline import build
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET, FleetSpec
from controlplane.model.routes import Route
from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.resources.base import Key
from controlplane.resources.documents import as_fetched
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.options import Options
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki

GROUP = "gateway.networking.k8s.io"
KONG, CADDY = ASSUMED["kong"], ASSUMED["caddy"]
TRADITIONAL = Dialect("kong", "traditional_compatible", (3, 9))
PUBLISHED = FleetSpec(DEFAULT_FLEET, "kong", publish_service=Key("Service", "app", "proxy"))
USUAL = {
    "default_fleet": FleetSpec(DEFAULT_FLEET, "kong"),
    "admin_port_names": tuple((kind, driver.admin_api.port_names) for kind, driver in DRIVERS.items()),
}
FROM_ALL = {"allowedRoutes": {"namespaces": {"from": "All"}}}


def own_fleet_class(name="own"):
    return m.gateway_class(name, annotations={"fleetgate.io/fleet": "per-gateway"})


def fleet_label(gateway):
    return {f"{GROUP}/gateway-name": gateway}


def with_spec(manifest, **fields):
    return manifest | {"spec": manifest["spec"] | fields}


def route(kind, name, *rules, parents=({"name": "gw"},), hostnames=(), **meta):
    spec = {"parentRefs": list(parents), "rules": list(rules)}
    if hostnames:
        spec["hostnames"] = list(hostnames)
    return m.resource(m.GATEWAY_API, kind, name, spec=spec, **meta)


def to(*services, port=80, **fields):
    """A rule for these Services, each a name or a whole backendRef."""
    refs = [each if isinstance(each, dict) else {"name": each, "port": port} for each in services]
    return {"backendRefs": refs, **fields}


def listener_set(name, *listeners, gateway=None, **meta):
    spec = {"parentRef": gateway or {"name": "gw"}, "listeners": list(listeners)}
    return m.resource(m.GATEWAY_API, "ListenerSet", name, spec=spec, **meta)


def reference_grant(from_kind, from_namespace, to_kind, namespace, to_name=None):
    target = {"group": "", "kind": to_kind} | ({"name": to_name} if to_name else {})
    spec = {"from": [{"group": GROUP, "kind": from_kind, "namespace": from_namespace}], "to": [target]}
    return m.resource(f"{GROUP}/v1beta1", "ReferenceGrant", to_kind.lower(), namespace, spec=spec)


def resources(*manifests):
    """Models in namespace `app` unless they name another, each younger than the one before."""
    for age, manifest in enumerate(m.documents(manifests)):
        kind = BY_NAME[manifest["kind"]]
        metadata = {"creationTimestamp": f"2025-01-01T00:{age // 60:02}:{age % 60:02}Z"} | manifest[
            "metadata"
        ]
        if kind.namespaced:
            metadata.setdefault("namespace", "app")
        yield as_fetched(parse(kind, manifest | {"metadata": metadata}))


class Translated:
    def __init__(self, *manifests, dialect=KONG, **options):
        self.build = build(resources(m.gateway_class(), manifests), Options(**USUAL | options), dialect)

    def outcome(self, kind, name):
        found = (each for key, each in self.build.outcomes.items() if (key.kind, key.name) == (kind, name))
        return next(found, None)

    def entities(self, type_, fleet=DEFAULT_FLEET):
        found = (each for each in self.build.all_series[fleet].entities() if isinstance(each, type_))
        return sorted(found, key=lambda each: (each.name, repr(each)))

    @property
    def routes(self):
        return self.entities(Route)

    def reasons(self, kind, name, listener=None):
        """Reasons by condition type, with `!` for False. Of a route, those for its first parent."""
        report = self.outcome(kind, name).report
        if listener:
            report = next(each for each in report.listeners if each.name == listener)
        elif entries := getattr(report, "parents", None) or getattr(report, "ancestors", None):
            report = entries[0]
        return {each.type: ("" if each.status else "!") + each.reason for each in report.conditions}


BACKEND_CA = m.resource("v1", "ConfigMap", "ca", data={"ca.crt": pki.CA.cert_pem.bytes().decode()})


def backend_tls_policy(name, hostname="a.test", section=None, ca="ca", kind="ConfigMap", **validation):
    target = {"group": "", "kind": "Service", "name": "a"} | ({"sectionName": section} if section else {})
    validation |= {"hostname": hostname, "caCertificateRefs": [{"group": "", "kind": kind, "name": ca}]}
    return m.resource(
        m.GATEWAY_API, "BackendTLSPolicy", name, spec={"targetRefs": [target], "validation": validation}
    )


def validating_clients(*more, class_name="own", ca="ca", dialect=CADDY):
    """Port 8443 validates clients and has the route; port 9443 does neither."""
    validation = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": ca}]}
    listeners = [
        m.listener(name, port, "HTTPS", secret="cert") for name, port in (("shut", 8443), ("open", 9443))
    ]
    tls = {"frontend": {"default": {"validation": validation}, "perPort": [{"port": 9443, "tls": {}}]}}
    return Translated(
        own_fleet_class(),
        with_spec(m.gateway(listeners=listeners, class_name=class_name), tls=tls),
        m.tls_secret("cert", "a.test"),
        m.resource("v1", "ConfigMap", "ca", data={"ca.crt": pki.CA.cert_pem.bytes().decode()}),
        m.httproute("r", "a", gateway={"name": "gw", "sectionName": "shut"}),
        more,
        dialect=dialect,
        gateway_fleet_namespaces=frozenset(["app"]),
    )


def stream_ingress(kind, name, port, service, host=None, **spec):
    rule = {"port": port, "backend": {"serviceName": service, "servicePort": 80}} | (
        {"host": host} if host else {}
    )
    annotations = {"kubernetes.io/ingress.class": "kong"}
    return m.resource(
        "configuration.konghq.com/v1beta1",
        kind,
        name,
        annotations=annotations,
        spec={"rules": [rule], **spec},
    )
