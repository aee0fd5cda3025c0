"""Small builders of manifests. Each takes `namespace`, `labels` and `annotations` too."""

import base64
from pathlib import Path

import yaml

from tests.support.sandbox import pki

GATEWAY_API = "gateway.networking.k8s.io/v1"
NETWORKING = "networking.k8s.io/v1"
RBAC = "rbac.authorization.k8s.io"


def documents(source):
    """Yield each object in a dict, YAML text, a file, or any nesting of those."""
    if isinstance(source, dict):
        yield source
    elif isinstance(source, Path):
        yield from documents(source.read_text(encoding="utf-8"))
    elif isinstance(source, str):
        yield from filter(None, yaml.load_all(source, Loader=yaml.CSafeLoader))
    else:
        for part in source:
            yield from documents(part)


def resource(api_version, kind, name, /, namespace=None, labels=None, annotations=None, **fields):
    metadata = _present(name=name, namespace=namespace, labels=labels, annotations=annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def port(name, number, target=None, protocol="TCP", app_protocol=None):
    return _present(
        name=name,
        port=number,
        targetPort=target or number,
        protocol=protocol,
        appProtocol=app_protocol,
    )


def service(name, ports=None, namespace=None, labels=None, annotations=None, **spec):
    spec = {"ports": ports or [port("http", 80, 8080)], **spec}
    return resource("v1", "Service", name, namespace, labels, annotations, spec=spec)


def endpoint(address, ready=True, terminating=False, **fields):
    conditions = {"ready": ready and not terminating, "serving": ready, "terminating": terminating}
    return {"addresses": [address], "conditions": conditions, **fields}


def endpoint_slice(service, endpoints, port=8080, *, name=None, ports=None, labels=None, **meta):
    """Endpoints are addresses, things with an address, or what `endpoint` returns."""
    endpoints = [
        each if isinstance(each, dict) else endpoint(getattr(each, "address", each)) for each in endpoints
    ]
    is_ipv6 = any(":" in each["addresses"][0] for each in endpoints)
    return resource(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        name or service,
        labels={"kubernetes.io/service-name": service, **(labels or {})},
        addressType="IPv6" if is_ipv6 else "IPv4",
        endpoints=endpoints,
        ports=[{"name": "http", "port": port}] if ports is None else ports,
        **meta,
    )


def backend(name, *endpoints, port=80, target_port=None, namespace=None, **service_fields):
    """A Service and its EndpointSlice."""
    target = target_port or next((each.port for each in endpoints if hasattr(each, "port")), 8080)
    ports = [{"name": "http", "port": port, "targetPort": target}]
    return [
        service(name, ports, namespace, **service_fields),
        endpoint_slice(name, endpoints, target, namespace=namespace),
    ]


def ingress_class(name="kong", controller="ingress-controllers.konghq.com/kong", **meta):
    return resource(NETWORKING, "IngressClass", name, spec={"controller": controller}, **meta)


def ingress(
    name,
    service,
    host=None,
    path="/",
    path_type="Prefix",
    port=80,
    tls_secret=None,
    class_name="kong",
    **meta,
):
    target = {"service": {"name": service, "port": {"number": port}}}
    paths = [{"path": path, "pathType": path_type, "backend": target}]
    spec = _present(
        ingressClassName=class_name,
        rules=[_present(host=host, http={"paths": paths})],
        tls=tls_secret and [_present(hosts=host and [host], secretName=tls_secret)],
    )
    return resource(NETWORKING, "Ingress", name, spec=spec, **meta)


def gateway_class(name="kong", controller="konghq.com/kic-gateway-controller", **meta):
    meta.setdefault("annotations", {"konghq.com/gatewayclass-unmanaged": "true"})
    return resource(GATEWAY_API, "GatewayClass", name, spec={"controllerName": controller}, **meta)


def listener(name="http", port=80, protocol="HTTP", hostname=None, secret=None, **fields):
    tls = secret and {"mode": "Terminate", "certificateRefs": [{"name": secret}]}
    return _present(name=name, port=port, protocol=protocol, hostname=hostname, tls=tls) | fields


def gateway(name="gw", listeners=None, class_name="kong", **meta):
    spec = {"gatewayClassName": class_name, "listeners": listeners or [listener()]}
    return resource(GATEWAY_API, "Gateway", name, spec=spec, **meta)


def httproute(name, service=None, gateway="gw", hostnames=(), path="/", port=80, rules=None, **meta):
    """`gateway` is a name or a whole parentRef."""
    default_rule = _present(
        matches=[{"path": {"type": "PathPrefix", "value": path}}],
        backendRefs=service and [{"name": service, "port": port}],
    )
    spec = _present(
        parentRefs=[gateway if isinstance(gateway, dict) else {"name": gateway}],
        hostnames=list(hostnames) or None,
        rules=[default_rule] if rules is None else rules,
    )
    return resource(GATEWAY_API, "HTTPRoute", name, spec=spec, **meta)


def secret(name, data, type="Opaque", **meta):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return resource("v1", "Secret", name, type=type, data=encoded, **meta)


def tls_secret(name, *hosts, **meta):
    identity = pki.issue(*hosts)
    data = {"tls.crt": identity.cert_pem, "tls.key": identity.key_pem}
    return secret(name, data, "kubernetes.io/tls", **meta)


def rule(group, resources, verbs):
    return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}


def grant(role_kind, name, rules, service_account, service_account_namespace, **meta):
    """A Role or ClusterRole, and its binding to a service account."""
    subject = {
        "kind": "ServiceAccount",
        "name": service_account,
        "namespace": service_account_namespace,
    }
    role = {"apiGroup": RBAC, "kind": role_kind, "name": name}
    return [
        resource(f"{RBAC}/v1", role_kind, name, rules=list(rules), **meta),
        resource(f"{RBAC}/v1", f"{role_kind}Binding", name, roleRef=role, subjects=[subject], **meta),
    ]


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}
