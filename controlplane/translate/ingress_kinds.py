"""The translators of Ingress and of Kong's own kinds."""

from collections.abc import Callable
from typing import Any

from controlplane.translate.backends.certificates import translate_labelled_ca
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from controlplane.translate.ingress.ingresses import translate_ingress
from controlplane.translate.kong_crds import unserved
from controlplane.translate.kong_crds.consumers import translate_consumer
from controlplane.translate.kong_crds.plugin_objects import translate_plugin
from controlplane.translate.kong_crds.upstream_policies import translate_upstream_policy
from controlplane.translate.kong_crds.vaults import translate_vault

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
