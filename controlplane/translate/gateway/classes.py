"""GatewayClasses: which are ours, and which fleet their Gateways ask for."""

from controlplane.resources.gateway import GatewayClass
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import ClassReport, Condition
from controlplane.translate.core.view import View
from controlplane.translate.gateway.conditions import ACCEPTED, refused

FLEET_ANNOTATION = "fleetgate.io/fleet"
PER_GATEWAY = "per-gateway"
# On a class that is held when a change of --gateway-api-controller-name would take its routes away.
HELD_FOR_ANNOTATION = "fleetgate.io/held-for"


def is_ours(view: View, gateway_class: GatewayClass) -> bool:
    names = gateway_class.spec.controller_name, gateway_class.metadata.annotations.get(HELD_FOR_ANNOTATION)
    return view.options.gateway_controller_name in names


def class_refusal(gateway_class: GatewayClass) -> Condition | None:
    """A misspelt annotation must not put a Gateway's keys on the default fleet."""
    asked = gateway_class.metadata.annotations.get(FLEET_ANNOTATION, PER_GATEWAY)
    if asked == PER_GATEWAY:
        return None
    return refused(
        "InvalidParameters",
        f"{gateway_class.key} has {FLEET_ANNOTATION}: {asked!r}; the only value is {PER_GATEWAY!r}",
    )


def translate_class(view: View, gateway_class: GatewayClass) -> Outcome | None:
    if not is_ours(view, gateway_class):
        return None
    draft = OutcomeDraft()
    accepted = class_refusal(gateway_class) or ACCEPTED
    if accepted.status and gateway_class.spec.parameters_ref:
        accepted = accepted._replace(message="parametersRef has no effect: Fleetgate deploys no proxies")
    if accepted.message:
        draft.warn(accepted.message)
    features = _supported_features(view, own_fleets=FLEET_ANNOTATION in gateway_class.metadata.annotations)
    return draft.outcome(gateway_class, (), ClassReport((accepted,), features))


def _supported_features(view: View, *, own_fleets: bool) -> tuple[str, ...]:
    can = view.capabilities
    features = can.features | can.own_fleet_features if own_fleets else can.features
    # A kind's features are named after it.
    unwatched = tuple(view.options.unwatched_kinds)
    return tuple(sorted(name for name in features if not name.startswith(unwatched)))
