"""The conditions that most Gateway API objects share."""

from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.reports import Condition

ACCEPTED = Condition("Accepted", True, "Accepted")
RESOLVED = Condition("ResolvedRefs", True, "ResolvedRefs")


class Unresolved(Invalid):
    """A reference that cannot be followed. Its arguments are the message and the spec's reason."""

    def __str__(self) -> str:
        return str(self.args[0])

    @property
    def condition(self) -> Condition:
        return unresolved(self.args[1], str(self))


def refused(reason: str, message: str) -> Condition:
    return Condition("Accepted", False, reason, message)


def unresolved(reason: str, message: str) -> Condition:
    return Condition("ResolvedRefs", False, reason, message)


def unprogrammed(reason: str, message: str) -> Condition:
    return Condition("Programmed", False, reason, message)


def resolved_refs(failures: list[Condition]) -> Condition:
    """One condition for all of an object's references, with the reason of the first that failed."""
    if not failures:
        return RESOLVED
    return failures[0]._replace(message="; ".join(dict.fromkeys(each.message for each in failures)))
