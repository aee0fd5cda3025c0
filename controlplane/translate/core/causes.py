"""What is wrong with one object, as errors and warnings."""

from collections.abc import Iterator
from typing import Literal

from controlplane.translate.core.outcome import Effect, Outcome
from controlplane.translate.core.reports import (
    ClassReport,
    Condition,
    GatewayReport,
    PolicyReport,
    Report,
    RouteReport,
)

Severity = Literal["error", "warning"]
_GOOD_WHEN_TRUE = ("Accepted", "ResolvedRefs", "Programmed")


def causes_of(outcome: Outcome) -> Iterator[tuple[Severity, str]]:
    """A cause that is both a problem and a false condition is given once, as the graver of the two."""
    is_error = {problem.message: problem.effect is not Effect.WARNING for problem in outcome.problems}
    for place, condition in conditions_of(outcome.report):
        if not condition.status and condition.type in _GOOD_WHEN_TRUE:
            cause = condition.message or condition.reason
            for message in [each for each in is_error if cause in each or each in cause] or [place + cause]:
                is_error[message] = is_error.get(message, False) or condition.type != "ResolvedRefs"
    for message, error in is_error.items():
        yield "error" if error else "warning", message


def conditions_of(report: Report | None) -> Iterator[tuple[str, Condition]]:
    if isinstance(report, GatewayReport | ClassReport):
        yield from (("", condition) for condition in report.conditions)
    if isinstance(report, GatewayReport):
        for listener in report.listeners:
            yield from ((f"listener {listener.name}: ", condition) for condition in listener.conditions)
    if isinstance(report, RouteReport | PolicyReport):
        for parent in report.parents if isinstance(report, RouteReport) else report.ancestors:
            yield from (("", condition) for condition in parent.conditions)
