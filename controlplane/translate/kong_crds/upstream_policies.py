"""KongUpstreamPolicy: how a Service's traffic is spread over its pods."""

from typing import Any

import orjson

from controlplane.resources.base import Key
from controlplane.resources.core import Service
from controlplane.resources.kong import HashSource, KongUpstreamPolicy, UpstreamPolicySpec
from controlplane.translate.core.accepted import Part, accepted_part, check_lists
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import InUse
from controlplane.translate.core.outcome import Invalid, Outcome, Placement, version_of
from controlplane.translate.core.reports import Condition, ParentReport, PolicyReport
from controlplane.translate.core.values import Annotations
from controlplane.translate.core.view import Index, View

MAX_ANCESTORS = 16  # The CRD's limit.
_ALGORITHMS = ("round-robin", "consistent-hashing", "least-connections", "latency", "sticky-sessions")


def balancing_of(view: View, draft: OutcomeDraft, service: Service) -> str | None:
    """A policy guards nothing, so a Service whose policy cannot be used is served without it."""
    if (key := _policy_key(service)) is None:
        return None
    draft.uses.add(key)
    part = view.derive(_usable, key)
    if part.fault:
        served = f"with the last accepted version of {key}" if part.value else "without its upstream policy"
        draft.unresolved(f"{service.key} is served {served}: {part.fault}")
    return part.value


def translate_upstream_policy(view: View, policy: KongUpstreamPolicy) -> Outcome | None:
    if (in_use := view.fact(InUse, policy.key)) is None:
        return None
    draft, part = OutcomeDraft(), _build(view, policy)
    if part.fault:
        draft.broken(part.fault)
    accepted = Condition("Accepted", not part.fault, "Invalid" if part.fault else "Accepted", part.fault)
    ancestors = []
    for service in view.select(_SERVICES, policy.key):
        if (served := view.fact(InUse, service.key)) and served.fleets:
            kind, namespace, name = service.key
            reference = orjson.dumps({"group": "core", "kind": kind, "name": name, "namespace": namespace})
            ancestors.append(ParentReport(reference.decode(), min(served.fleets), (accepted,)))
    report = PolicyReport(tuple(ancestors[:MAX_ANCESTORS]), programmed=True)
    return draft.outcome(policy, map(Placement, sorted(in_use.fleets)), report)


def _policy_key(service: Service) -> Key | None:
    name = Annotations(service).text("upstream-policy")
    return Key("KongUpstreamPolicy", service.metadata.namespace, name) if name else None


_SERVICES = Index(Service, lambda _view, service: filter(None, [_policy_key(service)]))


def _usable(view: View, key: Key) -> Part[str]:
    return accepted_part(view, KongUpstreamPolicy, key, _build)


def _build(view: View, policy: KongUpstreamPolicy) -> Part[str]:
    try:
        check_lists(view, policy)
        encoded = orjson.dumps(_fields(view, policy.spec), option=orjson.OPT_SORT_KEYS)
    except Invalid as error:
        return Part(version_of(policy), None, str(error))
    return Part(version_of(policy), encoded.decode())


def _fields(view: View, spec: UpstreamPolicySpec) -> dict[str, Any]:
    if spec.algorithm not in (None, *_ALGORITHMS):
        raise Invalid(f"algorithm must be one of {', '.join(_ALGORITHMS)}")
    if spec.slots is not None and not 10 <= spec.slots <= 65536:
        raise Invalid("slots must be from 10 to 65536")
    sticky = spec.sticky_sessions
    if (sticky or spec.algorithm == "sticky-sessions") and not view.capabilities.has_sticky_sessions:
        raise Invalid("sticky sessions need Kong 3.11 or later")
    if spec.hash_on_fallback and (not spec.hash_on or spec.hash_on.cookie):
        raise Invalid("hashOnFallback needs a hashOn that is not a cookie")
    if spec.hash_on_fallback and spec.hash_on_fallback == spec.hash_on:
        raise Invalid("hashOnFallback must differ from hashOn")
    fields = {
        "algorithm": spec.algorithm,
        "slots": spec.slots,
        "healthchecks": spec.healthchecks.model_dump(exclude_none=True) if spec.healthchecks else None,
        "sticky_sessions_cookie": sticky.cookie if sticky else None,
        "sticky_sessions_cookie_path": sticky.cookie_path if sticky else None,
        **_hashing("hash_on", spec.hash_on),
        **_hashing("hash_fallback", spec.hash_on_fallback),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _hashing(field: str, source: HashSource | None) -> dict[str, str | None]:
    if source is None:
        return {}
    given = source.model_dump(exclude_none=True, exclude={"cookie_path"})
    if len(given) != 1:
        raise Invalid("a hash takes exactly one of input, header, cookie, queryArg and uriCapture")
    ((kind, value),) = given.items()
    if kind == "input":
        return {field: value}
    if kind == "cookie":  # Kong has one cookie, whichever of the two hashes uses it.
        return {field: kind, "hash_on_cookie": value, "hash_on_cookie_path": source.cookie_path}
    return {field: kind, f"{field}_{kind}": value}
