"""Manifests that were written for a real cluster, such as KIC's examples, as estates."""

import itertools

from tests.oracle import estates, furniture
from tests.support.sandbox import manifests as m

CLUSTER_SCOPED = ("Namespace", "GatewayClass", "IngressClass", "KongClusterPlugin", "KongVault")
# Pods are stood in for. KIC reads the others only behind feature gates that are off by default.
LEFT_OUT = ("Deployment", "BackendTLSPolicy", "KongServiceFacade")


def read(folder):
    """An estate for each file with an Ingress, an HTTPRoute or a GRPCRoute."""
    for path in sorted(folder.glob("*.yaml")):
        objects = [each for each in m.documents(path) if each["kind"] not in LEFT_OUT]
        if estates.routing(objects):
            yield estates.Estate(f"example-{path.stem}", _completed(objects))


def _completed(objects):
    for each in objects:
        if each["kind"] == "ReferenceGrant":  # One of KIC's examples leaves it out.
            each.setdefault("apiVersion", "gateway.networking.k8s.io/v1beta1")
        if each["kind"] not in CLUSTER_SCOPED:
            each["metadata"].setdefault("namespace", "default")
    names = sorted({each["metadata"].get("namespace", "default") for each in objects} - {"default"})
    namespaces = (m.resource("v1", "Namespace", name) for name in names)
    everything = (*furniture.installation(), *namespaces, *objects, *_endpoint_slices(objects))
    by_key = {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in everything
    }
    return list(by_key.values())


def _endpoint_slices(objects):
    """Services that share a rule's traffic share an address, so that a probe has one answer."""
    numbers, addresses = itertools.count(10), {}
    for route in estates.routing(objects):
        for rule in route["spec"].get("rules", ()):
            shared = [reference["name"] for reference in rule.get("backendRefs", ())]
            if len(shared) > 1:
                addresses |= dict.fromkeys(shared, f"192.0.2.{next(numbers)}")
    for service in (each for each in objects if each["kind"] == "Service"):
        metadata = service["metadata"]
        speaks_tls = (metadata.get("annotations") or {}).get("konghq.com/protocol") in ("https", "grpcs")
        number = furniture.TLS_PORT if speaks_tls else furniture.PLAIN_PORT
        ports = [{"name": port.get("name", ""), "port": number} for port in service["spec"]["ports"]]
        address = addresses.get(metadata["name"]) or f"192.0.2.{next(numbers)}"
        yield m.endpoint_slice(metadata["name"], [address], ports=ports, namespace=metadata["namespace"])
