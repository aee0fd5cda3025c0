"""Keeps one team's route names, and so its ids, out of another's reach.

An Ingress's routes are named after its namespace, and a Gateway API route's after its kind. So in a namespace
called `httproute`, an Ingress with dots in its name could take the name of any HTTPRoute's route.
"""

from dataclasses import replace

from controlplane.model.routes import Route, StreamRoute
from controlplane.translate.core.outcome import Outcome

_KIND_PREFIXES = ("httproute", "grpcroute", "tlsroute", "tcproute", "udproute")


def apart_from_gateway_routes(outcome: Outcome) -> Outcome:
    kind, namespace, _ = outcome.resource.key
    if namespace not in _KIND_PREFIXES or not kind.endswith("Ingress"):
        return outcome
    placements = []
    for placement in outcome.placements:
        entities = (
            replace(each, name=f"{each.name}.ingress") if isinstance(each, Route | StreamRoute) else each
            for each in placement.entities
        )
        placements.append(replace(placement, entities=tuple(entities)))
    return replace(outcome, placements=tuple(placements))
