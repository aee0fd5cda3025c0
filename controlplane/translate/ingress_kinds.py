"""The translators of Ingress and of Kong's own kinds."""

from collections.abc import Callable
from typing import Any

from controlplane.translate import unserved
from controlplane.translate.certificates import translate_labelled_ca
from controlplane.translate.consumers import translate_consumer
from controlplane.translate.ingress import translate_ingress
from controlplane.translate.outcome import Outcome
from controlplane.translate.plugin_objects import translate_plugin
from controlplane.translate.upstream_policies import translate_upstream_policy
from controlplane.translate.vaults import translate_vault
from controlplane.translate.view import View

TRANSLATORS: dict[str, Callable[[View, Any], Outcome | None]] = {
    "Ingress": translate_ingress,
    "KongPlugin": translate_plugin,
    "KongClusterPlugin": translate_plugin,
    "KongConsumer": translate_consumer,
    "KongUpstreamPolicy": translate_upstream_policy,
    "KongVault": translate_vault,
    "Secret": translate_labelled_ca,
    "ConfigMap": translate_labelled_ca,
    "KongConsumerGroup": unserved.translate_consumer_group,
    "KongCustomEntity": unserved.translate_custom_entity,
    "KongIngress": unserved.translate_kong_ingress,
    "KongLicense": unserved.translate_license,
}
