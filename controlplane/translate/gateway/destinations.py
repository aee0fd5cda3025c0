"""The fleets that a route goes to, and the outcome that it has across them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import Certificate
from controlplane.resources.routes import AnyRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Effect, Outcome
from controlplane.translate.core.reports import Condition, RouteReport
from controlplane.translate.core.view import Steps, View
from controlplane.translate.gateway.attachment import Attachment
from controlplane.translate.gateway.backend_refs import Backends
from controlplane.translate.gateway.certificates import client_certificate
from controlplane.translate.gateway.conditions import Unresolved, resolved_refs
from controlplane.translate.gateway.splits import report_splits


@dataclass(frozen=True, slots=True)
class Destination:
    """Listeners that can share a route's services: those of one fleet that show backends one certificate."""

    fleet: str
    client: Certificate | None = None
    client_fault: str = ""

    def can_reach(self, draft: OutcomeDraft, backends: Backends) -> bool:
        if backends.verification and self.client_fault:
            draft.close(f"the Gateway's client certificate cannot be used: {self.client_fault}")
            return False
        return bool(backends.valid)


def place_route(
    view: View,
    draft: OutcomeDraft,
    route: AnyRoute,
    attachments: list[Attachment],
    backends: list[Backends],
    failures: list[Condition],
    add: Callable[[Destination, list[Attachment]], Iterator[Route | StreamRoute]],
) -> Steps[Outcome]:
    """`add` gives one destination's routes, and drafts what they refer to. Each fleet gets only its own."""
    secured = any(each.verification for each in backends)
    fleets: dict[str, dict[Destination, list[Attachment]]] = defaultdict(lambda: defaultdict(list))
    for attachment in attachments:
        if attachment.serving:
            fleets[attachment.parent.fleet][_destination(view, attachment, secured)].append(attachment)

    placements = []
    for fleet, destinations in fleets.items():
        for destination, attached in destinations.items():
            routes: list[Route | StreamRoute] = []
            for each in add(destination, attached):
                if routes:
                    yield
                routes.append(each)
            draft.entities += routes
        placements.append(draft.placement(fleet))
        draft.entities.clear()
        draft.upstreams.clear()

    backend_failures = [failure for each in backends for failure in each.failures]
    for failure in backend_failures:
        draft.no_backend(failure.message)
    for clash in filter(None, (each.clash for each in backends)):
        draft.close(clash)
    lacking = report_splits(view, draft, route)
    resolved = resolved_refs(backend_failures + failures)
    faults = [problem.message for problem in draft.problems if problem.effect is Effect.BROKEN]
    parents = tuple(attachment.report(faults, resolved) for attachment in attachments)
    if lacking:
        parents = tuple(replace(each, conditions=(*each.conditions, lacking)) for each in parents)
    for attachment, parent in zip(attachments, parents, strict=True):
        if not attachment.doors:
            draft.warn(parent.conditions[0].message)
        elif not attachment.serving:
            draft.warn(attachment.doors[0][0].obstacle)
    return draft.outcome(route, placements, RouteReport(parents))


def _destination(view: View, attachment: Attachment, secured: bool) -> Destination:
    parent = attachment.parent
    try:
        return Destination(parent.fleet, view.derive(client_certificate, parent.gateway) if secured else None)
    except Unresolved as error:
        return Destination(parent.fleet, None, str(error))
