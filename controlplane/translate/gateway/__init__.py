"""The Gateway API, and Kong's TCP and UDP ingresses."""

from collections.abc import Callable
from typing import Any

from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from controlplane.translate.gateway.classes import translate_class
from controlplane.translate.gateway.gateways import translate_gateway, translate_listener_set
from controlplane.translate.gateway.http_routes import translate_http_route
from controlplane.translate.gateway.policy_status import translate_policy
from controlplane.translate.gateway.stream_ingresses import translate_stream_ingress
from controlplane.translate.gateway.stream_routes import translate_stream_route

TRANSLATORS: dict[str, Callable[[View, Any], Outcome | None]] = {
    "GatewayClass": translate_class,
    "Gateway": translate_gateway,
    "ListenerSet": translate_listener_set,
    "BackendTLSPolicy": translate_policy,
    "HTTPRoute": translate_http_route,
    "GRPCRoute": translate_http_route,
    "TLSRoute": translate_stream_route,
    "TCPRoute": translate_stream_route,
    "UDPRoute": translate_stream_route,
    "TCPIngress": translate_stream_ingress,
    "UDPIngress": translate_stream_ingress,
}
