"""Services, their endpoints, Secrets, ConfigMaps and Namespaces."""

from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, SecretBytes, field_validator

from controlplane.resources.base import Frozen, Items, OnDemand, Resource, Shared

SERVICE_NAME_LABEL = "kubernetes.io/service-name"


class NamespaceStatus(Frozen):
    phase: str = "Active"


class Namespace(Resource):
    status: Shared[NamespaceStatus] = NamespaceStatus()


class ServicePort(Frozen):
    name: str = ""
    port: int
    target_port: int | str | None = None
    protocol: str = "TCP"
    app_protocol: str | None = None


class ServiceSpec(Frozen):
    type: str = "ClusterIP"
    ports: Shared[Items[ServicePort]] = ()
    external_name: str = ""
    cluster_ips: Items[str] = Field((), alias="clusterIPs")
    external_ips: Items[str] = Field((), alias="externalIPs")


class LoadBalancerAddress(Frozen):
    ip: str = ""
    hostname: str = ""


class LoadBalancerStatus(Frozen):
    ingress: Items[LoadBalancerAddress] = ()


class ServiceStatus(Frozen):
    load_balancer: LoadBalancerStatus = LoadBalancerStatus()


class Service(Resource):
    spec: ServiceSpec = ServiceSpec()
    status: Shared[ServiceStatus] = ServiceStatus()


class EndpointConditions(Frozen):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


# A cluster has more of these two than of anything else, and a model is four times their size.
@dataclass(frozen=True, slots=True)
class TargetRef:
    kind: Shared[str] = ""
    name: str = ""
    uid: str = ""


@dataclass(frozen=True, slots=True)
class Endpoint:
    addresses: Items[str] = ()
    conditions: Shared[EndpointConditions] = field(default_factory=EndpointConditions)
    target_ref: TargetRef | None = None


class EndpointPort(Frozen):
    name: str = ""
    port: int | None = None
    protocol: str = "TCP"


class EndpointSlice(Resource):
    address_type: Shared[str] = "IPv4"
    endpoints: Items[Endpoint] = ()
    ports: Shared[Items[EndpointPort]] = ()

    @property
    def service_name(self) -> str:
        return self.metadata.labels.get(SERVICE_NAME_LABEL, "")


class Secret(OnDemand):
    type: str = "Opaque"
    data: dict[str, SecretBytes] = Field(default_factory=dict)
    # The key pair that it had before an edit spoiled it. Only a process that saw that edit has it.
    last_good: dict[str, SecretBytes] | None = None

    @field_validator("data", mode="before")
    @classmethod
    def _decode(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data or {}
        return {name: b64decode(text) if isinstance(text, str) else text for name, text in data.items()}


class ConfigMap(OnDemand):
    data: dict[str, str] = Field(default_factory=dict)
