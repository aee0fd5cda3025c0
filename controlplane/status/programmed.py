"""The Programmed condition."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from controlplane.fleet.member import Member, State
from controlplane.status.conditions import PROGRAMMED, Json
from controlplane.status.object_status import HeldInPart, InFleet
from controlplane.translate.core.outcome import Outcome, version_of
from controlplane.translate.core.reports import Condition

NAMED_PROXIES = 5
_SERVED = "Every proxy serves version"
_STUCK = (State.UNREACHABLE, State.INCOMPATIBLE, State.REJECTED)


class Reasons(NamedTuple):
    served: str
    broken: str


ROUTE_REASONS = Reasons("ConfiguredInGateway", "TranslationError")
OTHER_REASONS = Reasons("Programmed", "Invalid")


class TooEarly(Exception):
    """The object has only just begun to wait. Saying so now would cost a second write for nothing."""


def programmed(
    fleets: Iterable[InFleet],
    outcome: Outcome,
    stored: Json | None,
    reasons: Reasons,
    explain_wait: Callable[[], Condition],
) -> Condition:
    if outcome.faults:
        return Condition(PROGRAMMED, False, reasons.broken, describe_faults(outcome))
    placed = [each for each in fleets if each.placed]
    if not placed:
        return Condition(PROGRAMMED, False, "Invalid", "It is not accepted, so no proxy is given it.")
    served = Condition(PROGRAMMED, True, reasons.served, f"{_SERVED} {outcome.version}.")
    if held_back := placed[0].held_back:
        stands = isinstance(held_back, HeldInPart) and _already(served, stored, outcome)
        return served if stands else held_back
    if all(each.served for each in placed) or _already(served, stored, outcome):
        return served
    return _left_by_kic(stored, outcome) or explain_wait()


def _left_by_kic(stored: Json | None, outcome: Outcome) -> Condition | None:
    """KIC's True stands while we take over. A KIC that still runs loads no route of a Pending Gateway."""
    wanted = ("True", outcome.resource.metadata.generation)
    if not stored or wanted != (stored.get("status"), stored.get("observedGeneration")):
        return None
    message = stored.get("message", "")
    return None if message.startswith(_SERVED) else Condition(PROGRAMMED, True, stored["reason"], message)


def _already(served: Condition, stored: Json | None, outcome: Outcome) -> bool:
    # The message names the version, which makes the cluster the memory that survives a failover.
    wanted = ("True", served.message, outcome.resource.metadata.generation)
    return stored is not None and wanted == tuple(
        map(stored.get, ("status", "message", "observedGeneration"))
    )


def describe_faults(outcome: Outcome) -> str:
    causes = [fault.message.rstrip(".") for fault in outcome.faults]
    message = "; ".join(dict.fromkeys(causes)) + "."
    if earlier := outcome.fallback:
        generation = earlier.metadata.generation
        served = f"The last accepted version (generation {generation}, spec {version_of(earlier)}) is served."
        return f"{served} This one is broken: {message}"
    return message


def pending(behind: Sequence[Member]) -> Condition:
    if not behind:
        return Condition(PROGRAMMED, False, "Pending", "The fleet has no proxies.")
    names = [
        f"{member.name} ({member.state.value})" if member.state in _STUCK else member.name
        for member in behind[:NAMED_PROXIES]
    ]
    more = f" and {len(behind) - NAMED_PROXIES} more" if len(behind) > NAMED_PROXIES else ""
    message = f"Waiting for {', '.join(names)}{more}."
    # A rejection's cause may name another team's objects, so that is for the admin API alone.
    if stuck := next((each for each in behind if each.last_error and each.state is not State.REJECTED), None):
        message += f" {stuck.name}: {stuck.last_error}"
    return Condition(PROGRAMMED, False, "Pending", message)
