"""The rules of an HTTPRoute or GRPCRoute, read once for all of the listeners that it is on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from controlplane.model.lowering import Inexpressible, Timeouts
from controlplane.model.origin import Origin
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Handling, Match
from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.kinds import KONG
from controlplane.resources.routes import (
    BackendObject,
    GRPCRoute,
    GRPCRule,
    HTTPMatch,
    HTTPRoute,
    HTTPRule,
    PathMatch,
)
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.translate.costs.closing import covering
from controlplane.translate.gateway.backend_refs import (
    Backends,
    backends_differ,
    backends_of,
    mirror_backends,
)
from controlplane.translate.gateway.conditions import unresolved
from controlplane.translate.gateway.filters import Treatment, treatment_of
from controlplane.translate.gateway.matches import RuleMatch, matches_of
from controlplane.translate.gateway.splits import passed_over
from controlplane.translate.ingress.annotations import RouteAnnotations
from controlplane.translate.kic.forms import follows_kic
from controlplane.translate.kong_crds.plugin_references import plugin_names
from controlplane.translate.kong_crds.plugins import attach_plugins


@dataclass(frozen=True, slots=True)
class ReadRule:
    index: int
    share: float
    spec: HTTPRule | GRPCRule
    origin: Origin
    matches: list[RuleMatch]
    treatment: Treatment
    timeouts: Timeouts
    backends: Backends
    plugins: tuple[Plugin, ...] | None  # None where the rule must refuse its requests.
    failures: list[Condition]
    mirrored: Mapping[BackendObject, Backends]  # Where its mirrors lead, and those of its backends.


def read_rules(
    view: View, draft: OutcomeDraft, route: HTTPRoute | GRPCRoute, annotations: RouteAnnotations
) -> list[ReadRule]:
    shared_plugins = attach_plugins(view, draft, route)
    plugins = None if annotations.closed else shared_plugins
    written: Sequence[HTTPRule | GRPCRule] = route.spec.rules
    return [
        _read(view, draft, route, annotations.handling, plugins, index, part, share)
        for index, rule in enumerate(written)
        for part, share in _parts(view, route, rule)
    ]


def closing_rules(view: View, rules: list[ReadRule], most: int) -> list[ReadRule]:
    """A rule that refuses the requests of the guarded ones, with at most so many matches."""
    guarded = [rule for rule in rules if rule.plugins != () or _have_plugins(view, rule.backends)]
    if not (starts := covering([each.match.path for rule in guarded for each in rule.matches], most)):
        return []
    types = {"regex": "RegularExpression", "starts_with": "PathPrefix"}
    written = tuple(HTTPMatch(path=PathMatch(type=types[kind], value=text)) for kind, text in starts)
    closing = replace(
        guarded[0],
        share=1.0,
        spec=HTTPRule().model_copy(update={"matches": written}),
        matches=[RuleMatch(Match(path=start), rank) for start, rank in starts.items()],
        treatment=Treatment(Handling()),
        backends=Backends(),
        plugins=None,
    )
    return [closing]


def _parts(
    view: View, route: HTTPRoute | GRPCRoute, rule: HTTPRule | GRPCRule
) -> Iterator[tuple[HTTPRule | GRPCRule, float]]:
    """Where backends differ, there is a rule for each, with its `Route.share`."""
    backends = [each for each in rule.backend_refs if each.weight]
    if not view.capabilities.shares_routes or not (
        len({each.filters for each in backends}) > 1 or (backends[1:] and backends_differ(view, route, rule))
    ):
        yield rule, 1.0
        return
    idle = passed_over(view, route, rule)
    backends = [each for each in backends if each not in idle]
    total = sum(each.weight for each in backends)
    for backend, reached in zip(backends, accumulate(each.weight for each in backends), strict=True):
        yield rule.model_copy(update={"backend_refs": (backend,)}), reached / total


def _read(
    view: View,
    draft: OutcomeDraft,
    route: HTTPRoute | GRPCRoute,
    handling: Handling,
    plugins: tuple[Plugin, ...] | None,
    index: int,
    rule: HTTPRule | GRPCRule,
    share: float,
) -> ReadRule:
    backends = backends_of(view, route, rule)
    guarded = (
        plugins != () or any(each.extension_ref for each in rule.filters) or _have_plugins(view, backends)
    )
    matches, fault = matches_of(view.capabilities.regex_engine, rule, guarded=guarded)
    try:
        if fault:
            raise fault
        treatment = treatment_of(
            view.capabilities, rule, backends, matches, handling, like_kic=follows_kic(view)
        )
        if backends.verification and not backends.parts:
            verifying = view.lowering.verifying(treatment.handling, backends.verification.hostname)
            treatment = replace(treatment, handling=verifying)
    except (Invalid, Inexpressible) as error:
        draft.broken(f"rules[{index}]: {error}")
        treatment, plugins = Treatment(handling), None
    failures: list[Condition] = []
    if treatment.extensions:
        extended, failures = _extended_plugins(view, draft, route, treatment)
        plugins = None if plugins is None else extended
    origin = origin_of(route, f"k8s-named-route-rule:{rule.name}") if rule.name else origin_of(route)
    timeouts = view.lowering.timeouts(treatment.request_timeout_ms, treatment.backend_timeout_ms)
    mirrored = {
        each.reference: mirror_backends(view, route, each.reference)
        for part in (treatment, *treatment.parts)
        for each in part.mirrors
    }
    for failure in (failure for each in mirrored.values() for failure in each.failures):
        draft.unresolved(failure.message)
        failures.append(failure)
    return ReadRule(
        index, share, rule, origin, matches, treatment, timeouts, backends, plugins, failures, mirrored
    )


def _have_plugins(view: View, backends: Backends) -> bool:
    services = (view.get(Service, each.namespace, each.service) for each in backends.valid)
    return any(service and plugin_names(service) for service in services)


def _extended_plugins(
    view: View, draft: OutcomeDraft, route: HTTPRoute | GRPCRoute, treatment: Treatment
) -> tuple[tuple[Plugin, ...] | None, list[Condition]]:
    names, failures = [], []
    for reference in treatment.extensions:
        if (reference.group, reference.kind) != (KONG, "KongPlugin"):
            message = f"ExtensionRef {reference.name} is not a KongPlugin of group {KONG}"
            draft.close(message)
            failures.append(unresolved("InvalidKind", message))
            continue
        names.append(reference.name)
        plugin = Key("KongPlugin", route.metadata.namespace, reference.name)
        if not (view.peek(plugin) or view.peek(Key("KongClusterPlugin", "", reference.name))):
            failures.append(unresolved("ExtensionRefNotFound", f"{plugin} does not exist"))
    plugins = attach_plugins(view, draft, route, names)
    return None if failures else plugins, failures
