"""Which of an object's problems refuse it, and which only earn a warning."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from controlplane.admission.overlay import ProposedCluster
from controlplane.resources.base import Key
from controlplane.translate.core.causes import causes_of, conditions_of
from controlplane.translate.core.outcome import Effect, Outcome

# Other false conditions are about a parent, a Service or a Secret, which may be applied next.
_OWN_REASONS = frozenset({"UnsupportedValue", "IncompatibleFilters"})
_MOST_PROBLEMS = 32


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, other: "Findings", prefix: str = "") -> None:
        self.errors += [prefix + each for each in other.errors]
        self.warnings += [prefix + each for each in other.warnings]

    def excuse(self, errors: Iterable[str]) -> None:
        """Make warnings of these errors."""
        excused = set(errors)
        self.warnings += [each for each in self.errors if each in excused]
        self.errors = [each for each in self.errors if each not in excused]


def findings_of(outcome: Outcome, view: ProposedCluster) -> Findings:
    """What `fleetgate validate` lists. It is an error only if the object itself has to change."""
    # Each cause is compared with every other, and an answer has room for few.
    problems = sorted(outcome.problems, key=lambda each: each.effect is Effect.WARNING)[:_MOST_PROBLEMS]
    outcome = replace(outcome, problems=tuple(problems))
    own = [fault.message for fault in outcome.faults]
    own += [each.message for _, each in conditions_of(outcome.report) if each.reason in _OWN_REASONS]
    findings = Findings()
    for severity, cause in causes_of(outcome):
        is_own = any(message and message in cause for message in own)
        refuses = severity == "error" and is_own and not lies_elsewhere(cause, outcome.resource.key, view)
        (findings.errors if refuses else findings.warnings).append(cause)
    return findings


def lies_elsewhere(cause: str, subject: Key, view: ProposedCluster) -> bool:
    """Whether the cause is an object that does not exist yet, or another object's own fault."""
    if "no ReferenceGrant" in cause or "the Gateway's client certificate" in cause:
        return True
    for key, found in view.seen.items():
        if key == subject or str(key) not in cause:
            continue
        if found is None and re.search(rf"\b{re.escape(str(key))}(?![\w.-])", cause):
            return True
        if key.kind == "Service" or f"{key} cannot be used" in cause:
            return True
    return False
