"""Recognises the entities that a proxy has refused."""

from controlplane.model.entity import Entity
from controlplane.model.tls import Listener, Sni
from controlplane.resources.base import Key
from controlplane.translate.backends import upstreams
from controlplane.translate.core.facts import RefusedParts
from controlplane.translate.core.marks import mark_of
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.view import View


def filed_under(part: Entity | UpstreamRef) -> Key:
    return Key(type(part).__name__, "", part.name) if isinstance(part, Sni | Listener) else part.origin.key


def refusal_of(view: View, outcome: Outcome, part: Entity | UpstreamRef) -> str | None:
    refused = view.fact(RefusedParts, filed_under(part))
    if refused is None:
        return None
    causes = dict(refused.causes)
    cause = causes.get(mark_of(part, outcome.version))
    if cause is None and isinstance(part, UpstreamRef):
        return causes.get(mark_of(upstreams.resolve(view, part)))
    return cause


def whole_refusal(view: View, outcome: Outcome) -> str | None:
    """For a refusal that could be traced to the object and no further."""
    refused = view.fact(RefusedParts, outcome.resource.key)
    return dict(refused.causes).get(mark_of(outcome.placements)) if refused else None
