"""Kong's TCP and UDP ingresses."""

from controlplane.resources.base import Frozen, Items, Resource
from controlplane.resources.gateway import Port


class StreamBackend(Frozen):
    service_name: str
    service_port: Port


class StreamRule(Frozen):
    port: Port
    backend: StreamBackend
    host: str = ""


class StreamTls(Frozen):
    hosts: Items[str] = ()
    secret_name: str = ""


class StreamIngressSpec(Frozen):
    rules: Items[StreamRule] = ()
    tls: Items[StreamTls] = ()


class TCPIngress(Resource):
    spec: StreamIngressSpec = StreamIngressSpec()


class UDPIngress(Resource):
    spec: StreamIngressSpec = StreamIngressSpec()
