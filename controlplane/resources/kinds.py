"""The table of kinds, and the way between manifests and models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from controlplane.resources import core, gateway, kong, kong_stream, networking, routes
from controlplane.resources.base import OnDemand, Resource, Unreadable, read_metadata

NETWORKING = "networking.k8s.io"
GATEWAY_API = "gateway.networking.k8s.io"
KONG = "configuration.konghq.com"


@dataclass(frozen=True)
class Kind:
    model: type[Resource]
    group: str
    versions: tuple[str, ...]  # Best first: the first one the cluster serves is read.
    plural: str
    namespaced: bool = True
    has_status: bool = True
    switch: str = ""  # The X of --enable-controller-X, where one turns the kind off.

    @property
    def kind(self) -> str:
        return self.model.__name__

    @property
    def custom(self) -> bool:
        """Defined by a CRD, so a cluster may lack it."""
        return self.group in (GATEWAY_API, KONG)

    @property
    def on_demand(self) -> bool:
        return issubclass(self.model, OnDemand)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".lstrip("/")


V1, BETA, ALPHA = ("v1",), ("v1beta1",), ("v1alpha1",)

# fmt: off
KINDS = (
    Kind(core.Namespace, "", V1, "namespaces", namespaced=False, has_status=False),
    Kind(core.Service, "", V1, "services", has_status=False, switch="service"),
    Kind(core.Secret, "", V1, "secrets", has_status=False),
    Kind(core.ConfigMap, "", V1, "configmaps", has_status=False, switch="configmap"),
    Kind(core.EndpointSlice, "discovery.k8s.io", V1, "endpointslices", has_status=False),
    Kind(networking.Ingress, NETWORKING, V1, "ingresses", switch="ingress-networkingv1"),
    Kind(networking.IngressClass, NETWORKING, V1, "ingressclasses", namespaced=False, has_status=False,
         switch="ingress-class-networkingv1"),
    Kind(gateway.GatewayClass, GATEWAY_API, V1 + BETA, "gatewayclasses", namespaced=False,
         switch="gwapi-gateway"),
    Kind(gateway.Gateway, GATEWAY_API, V1 + BETA, "gateways", switch="gwapi-gateway"),
    Kind(gateway.ListenerSet, GATEWAY_API, V1, "listenersets", switch="gwapi-listenerset"),
    Kind(gateway.ReferenceGrant, GATEWAY_API, V1 + BETA, "referencegrants", has_status=False,
         switch="gwapi-reference-grant"),
    Kind(gateway.BackendTLSPolicy, GATEWAY_API, ("v1", "v1alpha3"), "backendtlspolicies",
         switch="gwapi-backendtlspolicy"),
    Kind(routes.HTTPRoute, GATEWAY_API, V1 + BETA, "httproutes", switch="gwapi-httproute"),
    Kind(routes.GRPCRoute, GATEWAY_API, ("v1", "v1alpha2"), "grpcroutes", switch="gwapi-grpcroute"),
    Kind(routes.TLSRoute, GATEWAY_API, ("v1", "v1alpha3", "v1alpha2"), "tlsroutes", switch="gwapi-tlsroute"),
    Kind(routes.TCPRoute, GATEWAY_API, ("v1", "v1alpha2"), "tcproutes", switch="gwapi-tcproute"),
    Kind(routes.UDPRoute, GATEWAY_API, ("v1", "v1alpha2"), "udproutes", switch="gwapi-udproute"),
    Kind(kong.KongPlugin, KONG, V1, "kongplugins", switch="kongplugin"),
    Kind(kong.KongClusterPlugin, KONG, V1, "kongclusterplugins", namespaced=False,
         switch="kongclusterplugin"),
    Kind(kong.KongConsumer, KONG, V1, "kongconsumers", switch="kongconsumer"),
    Kind(kong.KongUpstreamPolicy, KONG, BETA, "kongupstreampolicies", switch="kong-upstream-policy"),
    Kind(kong.KongVault, KONG, ALPHA, "kongvaults", namespaced=False, switch="kong-vault"),
    Kind(kong.IngressClassParameters, KONG, ALPHA, "ingressclassparameterses", has_status=False,
         switch="ingress-class-parameters"),
    Kind(kong_stream.TCPIngress, KONG, BETA, "tcpingresses", switch="tcpingress"),
    Kind(kong_stream.UDPIngress, KONG, BETA, "udpingresses", switch="udpingress"),
    # Not served. They are watched so that their owners can be told.
    Kind(kong.KongConsumerGroup, KONG, BETA, "kongconsumergroups", switch="kongconsumer"),
    Kind(kong.KongCustomEntity, KONG, ALPHA, "kongcustomentities", switch="kong-custom-entity"),
    Kind(kong.KongIngress, KONG, V1, "kongingresses", has_status=False, switch="kongingress"),
    Kind(kong.KongLicense, KONG, ALPHA, "konglicenses", namespaced=False, has_status=False,
         switch="kong-license"),
)
# fmt: on

BY_NAME = {kind.kind: kind for kind in KINDS}


def parse(kind: Kind, manifest: Mapping[str, Any]) -> Resource:
    """Read a manifest. One that does not fit comes back as `Unreadable`, unless its metadata is at fault."""
    try:
        return kind.model.model_validate(manifest)
    except ValidationError as error:
        metadata = read_metadata(manifest.get("metadata"))
        return Unreadable(metadata=metadata, kind=kind.kind, cause=describe(error))


def describe(error: ValidationError) -> str:
    """Name the fields at fault without quoting them, since they may be secret."""
    faults = error.errors(include_url=False, include_context=False, include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults)


def manifest_of(resource: Resource) -> dict[str, Any]:
    """The fields we read, in a form that `parse` reads back. Secret values come out masked."""
    kind = BY_NAME[resource.key.kind]
    fields = resource.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return {"apiVersion": kind.api_version, "kind": kind.kind, **fields}
