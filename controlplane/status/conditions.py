"""Conditions as Kubernetes stores them."""

from collections.abc import Iterable
from typing import Any

from controlplane.translate.core.reports import Condition

Json = dict[str, Any]

PROGRAMMED = "Programmed"
MAX_MESSAGE = 4096


def find(stored: Iterable[Json], type_: str) -> Json | None:
    return next((condition for condition in stored if condition.get("type") == type_), None)


def stamp(condition: Condition, stored: Iterable[Json], generation: int, now: str) -> Json:
    """`lastTransitionTime` moves only when the status does."""
    status = str(condition.status)
    before = find(stored, condition.type) or {}
    return {
        "type": condition.type,
        "status": status,
        "reason": condition.reason,
        "message": condition.message[:MAX_MESSAGE],
        "observedGeneration": generation,
        "lastTransitionTime": before.get("lastTransitionTime", now)
        if before.get("status") == status
        else now,
    }


def merge(conditions: Iterable[Condition], stored: list[Json], generation: int, now: str) -> list[Json]:
    """Ours replace the stored ones. Those with a domain prefix belong to others, and stay."""
    ours = {each.type: stamp(each, stored, generation, now) for each in conditions}
    foreign = {each["type"]: each for each in stored if "/" in each["type"]}
    return [condition for _, condition in sorted((foreign | ours).items())]
