"""Every kind's translator, and the judging of an object by it."""

from typing import cast

from controlplane.resources.base import Key, OnDemand, Resource
from controlplane.resources.core import Service
from controlplane.translate.backends.certificates import CA_LABEL, translate_labelled_ca
from controlplane.translate.backends.published import translate_publish_service
from controlplane.translate.backends.rotations import translate_secret
from controlplane.translate.core.judging import Translate, judge_with
from controlplane.translate.core.namesakes import apart_from_gateway_routes
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import Steps, View, in_steps
from controlplane.translate.gateway.classes import translate_class
from controlplane.translate.gateway.gateways import translate_gateway, translate_listener_set
from controlplane.translate.gateway.http_routes import translate_http_route
from controlplane.translate.gateway.policy_status import translate_policy
from controlplane.translate.gateway.stream_ingresses import translate_stream_ingress
from controlplane.translate.gateway.stream_routes import translate_stream_route
from controlplane.translate.held import keep_guarded
from controlplane.translate.ingress.ingresses import translate_ingress
from controlplane.translate.ingress.unheeded import report_unheeded
from controlplane.translate.kong_crds import unserved
from controlplane.translate.kong_crds.consumers import translate_consumer
from controlplane.translate.kong_crds.plugin_objects import translate_plugin
from controlplane.translate.kong_crds.upstream_policies import translate_upstream_policy
from controlplane.translate.kong_crds.vaults import translate_vault

TRANSLATORS: dict[str, Translate] = {
    "Ingress": translate_ingress,
    "KongPlugin": translate_plugin,
    "KongClusterPlugin": translate_plugin,
    "KongConsumer": translate_consumer,
    "KongUpstreamPolicy": translate_upstream_policy,
    "KongVault": translate_vault,
    "Secret": translate_secret,
    "ConfigMap": translate_labelled_ca,
    "KongConsumerGroup": unserved.translate_consumer_group,
    "KongCustomEntity": unserved.translate_custom_entity,
    "KongIngress": unserved.translate_kong_ingress,
    "KongLicense": unserved.translate_license,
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


def is_idle_stub(resource: Resource) -> bool:
    """It has no outcome, and most Secrets are like it, so none is worth remembering a judgement of."""
    is_stub = isinstance(resource, OnDemand) and not resource.loaded_version
    return is_stub and CA_LABEL not in resource.metadata.labels


def judge(view: View, key: Key) -> Steps[Outcome | None]:
    return judge_with(view, key, _translate, view.lowering.unsupported)


def _translate(view: View, resource: Resource) -> Steps[Outcome | None]:
    if (translate := TRANSLATORS.get(resource.key.kind)) is None:
        return translate_publish_service(view, cast(Service, resource))
    outcome = yield from in_steps(translate(view, resource))
    return outcome and report_unheeded(view, apart_from_gateway_routes(keep_guarded(view, outcome)))
