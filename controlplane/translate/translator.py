"""Keeps every object's outcome, and every upstream's targets, current for one dialect."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from controlplane.model.backends import Upstream
from controlplane.model.lowering import Lowering
from controlplane.resources.base import Key, Resource
from controlplane.translate.backends import upstreams
from controlplane.translate.core.facts import InUse, Rejection
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.view import Call, NotYetKnown, Raised, View
from controlplane.translate.costs.outgrown import Outgrown
from controlplane.translate.costs.overlaps import Crowds
from controlplane.translate.costs.shares import Shares
from controlplane.translate.costs.targets import Targets
from controlplane.translate.judge import TRANSLATORS, is_idle_stub, judge

_Way = tuple[str, str | None]  # A user's kind, and a fleet that it is in.


class OutcomeChanges(NamedTuple):
    outcomes: dict[Key, Outcome | None]
    upstreams: set[UpstreamRef]


class Translator:
    """Apply changes, exhaust `view.settle()`, then `publish`. Until then `outcomes` stays as it was."""

    def __init__(self, options: Options, lowering: Lowering) -> None:
        self.view = View(options, lowering)
        self.shares = Shares(self.view)
        self.crowds, self._targets = Crowds(self.view), Targets(self.view)
        self._outgrown = Counter[Key]()
        self.outcomes: dict[Key, Outcome] = {}
        self.upstreams: dict[UpstreamRef, Upstream] = {}
        self._users = Counter[UpstreamRef]()
        self._uses: dict[Key, dict[_Way, int]] = {}
        self.unpublished = OutcomeChanges({}, set())

    def apply(self, changes: Mapping[Key, Resource | None]) -> None:
        self.view.apply(changes)
        for key, resource in changes.items():
            if key.kind not in TRANSLATORS and key != self.view.options.default_fleet.publish_service:
                continue
            call = (judge, key)
            if resource is None or is_idle_stub(resource):
                self.view.forget(call)
                self._judged(call, None)
            else:
                self.view.observe(call, self._judged)

    def publish(self) -> None:
        delta, self.unpublished = self.unpublished, OutcomeChanges({}, set())
        for key, outcome in delta.outcomes.items():
            if outcome is None:
                self.outcomes.pop(key, None)
            else:
                self.outcomes[key] = outcome

    def _judged(self, call: Call, outcome: Outcome | Raised | None) -> None:
        if isinstance(outcome, Raised):
            if outcome.type is NotYetKnown:
                return
            raise RuntimeError(f"judging {call[1]} raised {outcome}")
        key = call[1]
        earlier = self.unpublished.outcomes.get(key, self.outcomes.get(key))
        if outcome is None and earlier is None:
            return
        self.unpublished.outcomes[key] = outcome
        self.shares.note(key, outcome)
        self.crowds.note(key, outcome)
        if (outcome and outcome.outgrown) or (earlier and earlier.outgrown):
            self._count_outgrown(outcome, earlier)
        self._count_uses(outcome, earlier)
        self._count_upstreams(outcome, earlier)

    def _count_outgrown(self, outcome: Outcome | None, earlier: Outcome | None) -> None:
        before, after = (each.outgrown if each else () for each in (earlier, outcome))
        self._outgrown = self._outgrown + Counter(after) - Counter(before)
        for key in (*before, *after):
            self.view.set_fact(Outgrown, key, Outgrown(users) if (users := self._outgrown[key]) else None)

    def _count_uses(self, outcome: Outcome | None, earlier: Outcome | None) -> None:
        before, after = _uses_of(earlier), _uses_of(outcome)
        for used, way in (*(after - before), *(before - after)):
            counts = self._uses.setdefault(used, {})
            counts[way] = counts.get(way, 0) + (1 if (used, way) in after else -1)
            if not counts[way]:
                del counts[way]
            if not counts:
                del self._uses[used]
            self.view.set_fact(InUse, used, _in_use(frozenset(counts)) if counts else None)

    def _count_upstreams(self, outcome: Outcome | None, earlier: Outcome | None) -> None:
        before, after = _upstreams_of(earlier), _upstreams_of(outcome)
        if before == after:
            return
        for ref in after:
            self._users[ref] += 1
            self.view.observe((upstreams.resolve, ref), self._resolved)
        for ref in before:
            self._users[ref] -= 1
            if not self._users[ref]:
                del self._users[ref]
                self.upstreams.pop(ref, None)
                self._targets.note(ref, None)
                self.view.forget((upstreams.resolve, ref))

    def _resolved(self, call: Call, upstream: Upstream | Raised) -> None:
        ref = call[1]
        if isinstance(upstream, Raised):
            bug = f"{upstream.type.__name__} at {upstream.place}"
            cause = f"Fleetgate failed on the endpoints of {ref.name} ({bug})"
            self._reject_users(ref, f"{cause}; please report this")
            upstream = Upstream(ref.name, ref.origin, ())
        self.upstreams[ref] = upstream
        self._targets.note(ref, upstream)
        self.unpublished.upstreams.add(ref)

    def _reject_users(self, ref: UpstreamRef, cause: str) -> None:
        for key, outcome in {**self.outcomes, **self.unpublished.outcomes}.items():
            if outcome and ref in _upstreams_of(outcome):
                self.view.set_fact(Rejection, key, Rejection(outcome.version, cause))


@lru_cache(maxsize=256)
def _in_use(ways: frozenset[_Way]) -> InUse:
    """Most Services are used alike, and can share one."""
    return InUse(frozenset(fleet for _, fleet in ways if fleet), frozenset(kind for kind, _ in ways))


def _uses_of(user: Outcome | None) -> set[tuple[Key, _Way]]:
    if user is None:
        return set()
    fleets: list[str | None] = [each.fleet for each in user.placements]
    return {(used, (user.resource.key.kind, fleet)) for fleet in fleets or [None] for used in user.uses}


def _upstreams_of(outcome: Outcome | None) -> list[UpstreamRef]:
    return [ref for each in outcome.placements for ref in each.upstreams] if outcome else []
