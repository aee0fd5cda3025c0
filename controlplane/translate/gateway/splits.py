"""What the owner of a rule with several backends must be told: which gets no share, and which could not."""

from collections.abc import Iterator

from controlplane.resources.core import Service
from controlplane.resources.routes import AnyRoute, BackendRef, FilteredRule, Rule
from controlplane.translate.backends.services import TUNING, add_service, disagreement
from controlplane.translate.backends.upstreams import has_endpoints
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Backend, Effect
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_refs import MANNERS_DIFFER, resolve_all, with_remedy


def report_splits(view: View, draft: OutcomeDraft, route: AnyRoute) -> Condition | None:
    """Warn, and return the route's condition if a backend is passed over."""
    lacking: list[str] = []
    for rule in route.spec.rules:
        if len(rule.backend_refs) < 2:
            continue
        for reference, cause in _unfit_for_a_weight(view, route, rule):
            draft.warn(f"{reference.name} cannot be given a weight: {cause}")
        lacking += (
            f"Service {each.namespace}/{each.service} has no ready endpoint for port {each.port}, "
            "so its share goes to the rule's other backends"
            for each in passed_over(view, route, rule).values()
        )
    for message in lacking:
        draft.warn(message)
    if not lacking:
        return None
    return Condition("BackendsAvailable", False, "NoEndpoints", "; ".join(dict.fromkeys(lacking)))


def passed_over(view: View, route: AnyRoute, rule: Rule) -> dict[BackendRef, Backend]:
    """The weighted backends that have no endpoint, while another has."""
    weighted = {each: backend for each, backend, _ in resolve_all(view, route, rule)[0] if each.weight}
    if len(weighted) < 2:
        return {}
    empty = {each: backend for each, backend in weighted.items() if not view.derive(has_endpoints, backend)}
    return empty if len(empty) < len(weighted) else {}


def _unfit_for_a_weight(view: View, route: AnyRoute, rule: Rule) -> Iterator[tuple[BackendRef, str]]:
    """Where the proxy chooses among a rule's services, each is already made and judged at weight 0."""
    is_http = isinstance(rule, FilteredRule)
    if all(each.weight for each in rule.backend_refs) or (is_http and view.capabilities.chooses_backends):
        return
    found, _ = resolve_all(view, route, rule)
    if not (weighted := [each for each in found if each[0].weight]):
        return
    served, served_backend, served_manner = weighted[0]
    for reference, backend, manner in (each for each in found if not each[0].weight):
        if is_http and view.capabilities.shares_routes:
            cause = _fault_of(view, route, backend)
        else:
            if manner != served_manner:
                cause = MANNERS_DIFFER
            elif reference.filters != served.filters:
                cause = "the backends of one rule differ in their filters"
            else:
                pair = (view.get(Service, each.namespace, each.service) for each in (served_backend, backend))
                cause = disagreement(list(filter(None, pair)), ignoring=TUNING)
            cause = cause and with_remedy(view, rule, cause)
        if cause:
            yield reference, cause


def _fault_of(view: View, route: AnyRoute, backend: Backend) -> str | None:
    trial, name = OutcomeDraft(), backend.service
    service = add_service(view, trial, name=name, upstream=name, backends=(backend,), owner=route)
    faults = (each.message for each in trial.problems if each.effect is not Effect.WARNING)
    return next(faults, None) or (view.lowering.unsupported(service) if service else None)
