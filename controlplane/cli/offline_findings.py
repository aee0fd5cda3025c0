"""What is wrong with a set of manifests, by file and object."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from controlplane.cli.manifests import Manifests
from controlplane.resources.base import Key, Unreadable
from controlplane.runtime.offline import Build
from controlplane.translate.outcome import Effect, Outcome
from controlplane.translate.reports import (
    ClassReport,
    Condition,
    GatewayReport,
    PolicyReport,
    Report,
    RouteReport,
)

Severity = Literal["error", "warning"]
_GOOD_WHEN_TRUE = ("Accepted", "ResolvedRefs", "Programmed")


class Finding(NamedTuple):
    file: str
    key: Key
    severity: Severity
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.key}: {self.severity}: {self.cause}"


def findings_of(manifests: Manifests, built: Build) -> list[Finding]:
    found = {
        Finding(file, key, "error", "this kind is not served") for key, file in manifests.unknown.items()
    }
    for key, resource in manifests.resources.items():
        file = manifests.files[key]
        if isinstance(resource, Unreadable):
            found.add(Finding(file, key, "error", f"it cannot be read: {resource.cause}"))
        elif outcome := built.outcomes.get(key):
            found.update(Finding(file, key, *each) for each in _causes(outcome))
    return sorted(found)


def _causes(outcome: Outcome) -> Iterator[tuple[Severity, str]]:
    """A cause that is both a problem and a false condition is given once, as the graver of the two."""
    is_error = {problem.message: problem.effect is not Effect.WARNING for problem in outcome.problems}
    for place, condition in _conditions(outcome.report):
        if not condition.status and condition.type in _GOOD_WHEN_TRUE:
            cause = condition.message or condition.reason
            for message in [each for each in is_error if cause in each or each in cause] or [place + cause]:
                is_error[message] = is_error.get(message, False) or condition.type != "ResolvedRefs"
    for message, error in is_error.items():
        yield "error" if error else "warning", message


def _conditions(report: Report | None) -> Iterator[tuple[str, Condition]]:
    if isinstance(report, GatewayReport | ClassReport):
        yield from (("", condition) for condition in report.conditions)
    if isinstance(report, GatewayReport):
        for listener in report.listeners:
            yield from ((f"listener {listener.name}: ", condition) for condition in listener.conditions)
    if isinstance(report, RouteReport | PolicyReport):
        for parent in report.parents if isinstance(report, RouteReport) else report.ancestors:
            yield from (("", condition) for condition in parent.conditions)
