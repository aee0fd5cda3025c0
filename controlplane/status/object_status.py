"""Where one object stands: its verdict, and whether each of its fleets serves it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from controlplane.fleet.member import Member
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET, EVERY_FLEET
from controlplane.resources.base import Key
from controlplane.status.convergence import Floor, lagging
from controlplane.translate.core.outcome import Effect, Outcome, Problem
from controlplane.translate.core.reports import (
    ClassReport,
    Condition,
    GatewayReport,
    PolicyReport,
    RouteReport,
)

# The one reason for holding a version back that is no cause for a warning.
ROLLING_OUT = "RollingOut"


class HeldInPart(Condition):
    """The object's own version is served, and a change to what it relies on is held back."""


class Situation(Protocol):
    """What status is computed from."""

    def outcomes(self, key: Key) -> Mapping[Dialect, Outcome]: ...

    def losses(self, key: Key) -> list[str]:
        """What the object claims and other objects won."""

    def fleet_names(self) -> Collection[str]: ...

    def dialects(self, fleet: str) -> Collection[Dialect]: ...

    def members(self, fleet: str) -> Collection[Member]: ...

    def floor(self, fleet: str) -> Floor: ...

    def held_back(self, key: Key) -> Condition | None:
        """Why a new version is kept from the proxies on purpose, if it is."""


@dataclass(frozen=True, slots=True)
class InFleet:
    outcome: Outcome  # Of the dialect that fares worst.
    placed: bool
    served: bool  # By every member, now, and to stay.
    held_back: Condition | None = None

    @property
    def waiting(self) -> bool:
        return self.placed and not self.served and not self.outcome.faults


@dataclass(frozen=True, slots=True)
class ObjectStatus:
    outcome: Outcome  # Of the fleet that fares worst.
    fleets: Mapping[str, InFleet]
    problems: tuple[Problem, ...]

    @property
    def waiting(self) -> bool:
        return any(each.waiting for each in self.fleets.values())

    @property
    def served(self) -> bool:
        """Whether it is sound, is meant for some fleet, and every proxy of those fleets serves it now."""
        placed = [each for each in self.fleets.values() if each.placed]
        return bool(placed) and not self.outcome.faults and all(each.served for each in placed)


def status_of(situation: Situation, key: Key) -> ObjectStatus | None:
    """None for an object that is not ours."""
    outcomes = situation.outcomes(key)
    if not outcomes:
        return None
    fleets, held_back = {}, situation.held_back(key)
    for fleet in sorted({name for outcome in outcomes.values() for name in _fleets_of(situation, outcome)}):
        own = [outcomes[dialect] for dialect in situation.dialects(fleet) if dialect in outcomes]
        worst = max(own or outcomes.values(), key=_badness)
        placed = any(each.fleet in (fleet, EVERY_FLEET) for each in worst.placements)
        served = placed and not held_back and situation.floor(fleet).serves(key, outcomes)
        fleets[fleet] = InFleet(worst, placed, served, held_back)
    judged = [each.outcome for each in fleets.values()] or list(outcomes.values())
    problems = dict.fromkeys(problem for outcome in judged for problem in outcome.problems)
    if held_back and held_back.reason != ROLLING_OUT and not isinstance(held_back, HeldInPart):
        problems[Problem(Effect.WARNING, held_back.message)] = None
    losses = (Problem(Effect.WARNING, loss) for loss in situation.losses(key))
    worst = max(judged, key=_badness)
    if isinstance(worst.report, ClassReport):  # Neither of two dialects need have all that the other has.
        reports = (outcomes[each].report for each in situation.dialects(DEFAULT_FLEET) if each in outcomes)
        claims = [each.supported_features for each in reports if isinstance(each, ClassReport)]
        common = tuple(name for name in worst.report.supported_features if all(name in it for it in claims))
        worst = replace(worst, report=replace(worst.report, supported_features=common))
    return ObjectStatus(worst, fleets, (*problems, *losses))


def lagging_in(situation: Situation, fleet: str, key: Key) -> list[Member]:
    return lagging(situation.members(fleet), key, situation.outcomes(key))


def _badness(outcome: Outcome) -> tuple[int, ...]:
    features = len(outcome.report.supported_features) if isinstance(outcome.report, ClassReport) else 0
    return len(outcome.faults), len(outcome.problems), -len(outcome.placements), -features


def _fleets_of(situation: Situation, outcome: Outcome) -> Iterator[str]:
    for placement in outcome.placements:
        if placement.fleet == EVERY_FLEET:
            yield from [name for name in situation.fleet_names() if situation.members(name)] or [
                DEFAULT_FLEET
            ]
        else:
            yield placement.fleet
    match outcome.report:
        case RouteReport(parents=parents) | PolicyReport(ancestors=parents):
            yield from (parent.fleet for parent in parents if parent.fleet != EVERY_FLEET)
        case GatewayReport(fleet=fleet):
            yield fleet
        case ClassReport():
            yield DEFAULT_FLEET
