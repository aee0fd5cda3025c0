"""Ingress and its class."""

from typing import Literal

from pydantic import Field

from controlplane.resources.base import Frozen, Items, Resource


class ServiceBackendPort(Frozen):
    name: str = ""
    number: int = Field(0, ge=0, le=65535)


class ServiceBackend(Frozen):
    name: str
    port: ServiceBackendPort = ServiceBackendPort()


class ResourceBackend(Frozen):
    api_group: str | None = None
    kind: str
    name: str


class IngressBackend(Frozen):
    service: ServiceBackend | None = None
    resource: ResourceBackend | None = None


class IngressPath(Frozen):
    path: str = ""
    path_type: Literal["Exact", "Prefix", "ImplementationSpecific"] = "ImplementationSpecific"
    backend: IngressBackend


class IngressPaths(Frozen):
    paths: Items[IngressPath] = ()


class IngressRule(Frozen):
    host: str = ""
    http: IngressPaths | None = None


class IngressTLS(Frozen):
    hosts: Items[str] = ()
    secret_name: str = ""


class IngressSpec(Frozen):
    ingress_class_name: str | None = None
    default_backend: IngressBackend | None = None
    rules: Items[IngressRule] = ()
    tls: Items[IngressTLS] = ()


class Ingress(Resource):
    spec: IngressSpec = IngressSpec()


class ParametersReference(Frozen):
    api_group: str | None = None
    kind: str
    name: str
    namespace: str | None = None


class IngressClassSpec(Frozen):
    controller: str = ""
    parameters: ParametersReference | None = None


class IngressClass(Resource):
    spec: IngressClassSpec = IngressClassSpec()
