"""What an object's status should be, given what it is. Others' entries and fields are kept."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

import orjson

from controlplane.resources.base import Key
from controlplane.resources.kinds import GATEWAY_API
from controlplane.status import addresses
from controlplane.status.conditions import PROGRAMMED, Json, find, merge, stamp
from controlplane.status.object_status import ObjectStatus
from controlplane.status.programmed import OTHER_REASONS, ROUTE_REASONS, Reasons, describe_faults, programmed
from controlplane.translate.core.outcome import Effect, Outcome
from controlplane.translate.core.reports import (
    AddressReport,
    ClassReport,
    Condition,
    GatewayReport,
    ListenerId,
    ParentReport,
    PolicyReport,
    ProgrammedReport,
    RouteReport,
)

# Kinds with no class, which several installations may serve at once.
SHARED_KINDS = ("KongPlugin", "KongClusterPlugin")
SHARED_SUFFIX = ".fleetgate.io/Programmed"


class StatusContext(Protocol):
    controller_name: str
    ingress_class: str

    def addresses(self, fleet: str, *, udp: bool = False) -> list[str]: ...

    def attached_routes(self, listener: ListenerId) -> int: ...

    def explain_wait(self, key: Key, fleets: Collection[str]) -> Condition:
        """May raise `TooEarly`."""

    def may_remove(self, key: Key, parent: Key) -> bool:
        """Whether an entry for `parent` under our controller name is ours, not another installation's."""


def desired_status(
    key: Key, object_status: ObjectStatus | None, stored: Json, around: StatusContext, now: str
) -> Json:
    report = object_status.outcome.report if object_status else None
    if object_status is None:
        return _withdrawn(key, stored, around, now)
    subject = _Subject(key, object_status, stored, around, now)
    match report:
        case AddressReport():
            return stored | subject.load_balancer(report)
        case ProgrammedReport():
            return stored | subject.kong_conditions()
        case RouteReport():
            return stored | subject.entries("parents", report.parents, ROUTE_REASONS)
        case PolicyReport():
            reasons = OTHER_REASONS if report.programmed else None
            return stored | subject.entries("ancestors", report.ancestors, reasons)
        case GatewayReport():
            return stored | subject.gateway(report)
        case ClassReport():
            return stored | subject.gateway_class(report)
    return stored


def parent_key(reference: Json, namespace: str) -> Key:
    return Key(reference.get("kind", "Gateway"), reference.get("namespace") or namespace, reference["name"])


@dataclass(frozen=True)
class _Subject:
    key: Key
    object_status: ObjectStatus
    stored: Json
    around: StatusContext
    now: str

    def load_balancer(self, report: AddressReport) -> Json:
        """Addresses appear once every proxy serves the object. DNS follows them, so they are never taken."""
        has_some = bool(self.stored.get("loadBalancer", {}).get("ingress"))
        found = [
            each
            for fleet in self.object_status.fleets
            for each in self.around.addresses(fleet, udp=report.udp)
        ]
        if found and (has_some or self.object_status.served):
            return {"loadBalancer": {"ingress": addresses.for_ingress(found)}}
        return {}

    def kong_conditions(self) -> Json:
        stored = self.stored.get("conditions", [])
        if self.key.kind not in SHARED_KINDS:
            own = self._programmed(
                self.object_status.fleets, self.object_status.outcome, stored, OTHER_REASONS
            )
            return {"conditions": self._merge([own], stored)}
        type_ = self.around.ingress_class + SHARED_SUFFIX
        own = self._programmed(
            self.object_status.fleets, self.object_status.outcome, stored, OTHER_REASONS, type_
        )
        return {
            "conditions": _with_summary(self._merge([own._replace(type=type_)], stored), stored, self.now)
        }

    def entries(self, field: str, reports: Iterable[ParentReport], reasons: Reasons | None) -> Json:
        def entry(report: ParentReport, stored: Json) -> Json:
            conditions = stored.get("conditions", [])
            return {
                _REFERENCE[field]: _with_namespace(
                    stored.get(_REFERENCE[field]) or orjson.loads(report.reference), self.key
                ),
                "controllerName": self.around.controller_name,
                "conditions": self._merge(self._parent_conditions(report, conditions, reasons), conditions),
            }

        return _entries(self.key, self.stored, field, reports, entry, self.around)

    def gateway(self, report: GatewayReport) -> Json:
        stored = self.stored.get("conditions", [])
        own = _given(report.conditions) or self._programmed(
            [report.fleet], self.object_status.outcome, stored
        )
        before = {each["name"]: each.get("conditions", []) for each in self.stored.get("listeners", [])}
        status: Json = {"conditions": self._merge([*report.conditions, own], stored)}
        listeners = [
            {
                "name": each.name,
                "supportedKinds": [{"group": GATEWAY_API, "kind": kind} for kind in each.supported_kinds],
                "attachedRoutes": self.around.attached_routes(ListenerId(self.key, each.name)),
                "conditions": self._merge([_for_listener(own), *each.conditions], before.get(each.name, [])),
            }
            for each in report.listeners
        ]
        if listeners or "listeners" in self.stored:
            status["listeners"] = listeners
        if report.attached_listener_sets is not None:
            status["attachedListenerSets"] = report.attached_listener_sets
        if self.key.kind == "Gateway" and (found := self.around.addresses(report.fleet)):
            status["addresses"] = addresses.for_gateway(found)
        return status

    def gateway_class(self, report: ClassReport) -> Json:
        status: Json = {"conditions": self._merge(report.conditions, self.stored.get("conditions", []))}
        if report.supported_features or "supportedFeatures" in self.stored:
            status["supportedFeatures"] = [{"name": name} for name in sorted(report.supported_features)]
        return status

    def _parent_conditions(
        self, report: ParentReport, stored: list[Json], reasons: Reasons | None
    ) -> list[Condition]:
        in_fleet = self.object_status.fleets.get(report.fleet)
        outcome = in_fleet.outcome if in_fleet else self.object_status.outcome
        if isinstance(outcome.report, RouteReport):
            # Whether a listener takes the route depends on what that fleet's own proxies listen on.
            report = next(
                (own for own in outcome.report.parents if own.reference == report.reference), report
            )
        conditions = {condition.type: condition for condition in report.conditions}
        accepted = conditions.get("Accepted")
        if accepted and accepted.status and any(fault.effect is Effect.BROKEN for fault in outcome.faults):
            reason = "UnsupportedValue" if isinstance(outcome.report, RouteReport) else "Invalid"
            conditions["Accepted"] = Condition("Accepted", False, reason, describe_faults(outcome))
        if reasons and PROGRAMMED not in conditions:
            fleets = [report.fleet] if in_fleet else list(self.object_status.fleets)
            refused = accepted is not None and not accepted.status
            conditions[PROGRAMMED] = self._programmed(() if refused else fleets, outcome, stored, reasons)
        return list(conditions.values())

    def _programmed(
        self,
        fleets: Collection[str],
        outcome: Outcome,
        stored: list[Json],
        reasons: Reasons = OTHER_REASONS,
        type_: str = PROGRAMMED,
    ) -> Condition:
        return programmed(
            [self.object_status.fleets[fleet] for fleet in fleets],
            outcome,
            find(stored, type_),
            reasons,
            lambda: self.around.explain_wait(self.key, fleets),
        )

    def _merge(self, conditions: Iterable[Condition], stored: list[Json]) -> list[Json]:
        return merge(conditions, stored, self.object_status.outcome.resource.metadata.generation, self.now)


_REFERENCE = {"parents": "parentRef", "ancestors": "ancestorRef"}
_MAX_ENTRIES = {"parents": 32, "ancestors": 16}


def _entries(
    key: Key,
    stored: Json,
    field: str,
    reports: Iterable[ParentReport],
    entry: Callable[[ParentReport, Json], Json],
    around: StatusContext,
) -> Json:
    """Put ours in place of the old ones, in order, so that two controllers never reorder each other."""
    wanted = {_identity(orjson.loads(report.reference), key): report for report in reports}
    entries = []
    for old in stored.get(field, []):
        reference = old[_REFERENCE[field]]
        if old.get("controllerName") != around.controller_name:
            entries.append(old)
        elif report := wanted.pop(_identity(reference, key), None):
            entries.append(entry(report, old))
        elif not around.may_remove(key, parent_key(reference, key.namespace)):
            entries.append(old)
    entries += [entry(report, {}) for report in wanted.values()]
    return {field: entries[: _MAX_ENTRIES[field]]} if entries or field in stored else {}


def _with_namespace(reference: Json, key: Key) -> Json:
    """The API lets it be left out, but KIC panics on such an entry, which would bar the way back."""
    return reference | {"namespace": parent_key(reference, key.namespace).namespace}


def _identity(reference: Json, key: Key) -> tuple[object, ...]:
    return parent_key(reference, key.namespace), reference.get("sectionName"), reference.get("port")


def _withdrawn(key: Key, stored: Json, around: StatusContext, now: str) -> Json:
    """Take back what we said of an object that is no longer ours. Addresses stay for its new owner."""
    for field in _REFERENCE.keys() & stored.keys():
        return stored | _entries(key, stored, field, (), lambda _, old: old, around)
    conditions = stored.get("conditions", [])
    if own := find(conditions, around.ingress_class + SHARED_SUFFIX):
        rest = [each for each in conditions if each is not own]
        return stored | {"conditions": _with_summary(rest, conditions, now)}
    return stored


def _with_summary(conditions: list[Json], stored: list[Json], now: str) -> list[Json]:
    """Add Programmed, as the worst of what each installation says. All compute the same, so none fights."""
    rest = [each for each in conditions if each["type"] != PROGRAMMED]
    says = [each for each in rest if each["type"].endswith(SHARED_SUFFIX)]
    if not says:
        return rest
    # An installation that is gone never moves on to a newer generation, and must not hold the others.
    worst = min(says, key=lambda each: (-each["observedGeneration"], each["status"] == "True", each["type"]))
    summary = Condition(PROGRAMMED, worst["status"] == "True", worst["reason"], worst["message"])
    return [stamp(summary, stored, worst["observedGeneration"], now), *rest]


def _given(conditions: Iterable[Condition]) -> Condition | None:
    return next((condition for condition in conditions if condition.type == PROGRAMMED), None)


def _for_listener(gateway: Condition) -> Condition:
    return gateway if gateway.status or gateway.reason == "Pending" else gateway._replace(reason="Invalid")
