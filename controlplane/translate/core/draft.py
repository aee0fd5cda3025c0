"""What is gathered while one object is translated."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from controlplane.model.entity import Entity
from controlplane.resources.base import Key, Resource
from controlplane.translate.core.outcome import Effect, Outcome, Placement, Problem, UpstreamRef, version_of
from controlplane.translate.core.reports import Report

_MANY = 4096


@dataclass(slots=True)
class OutcomeDraft:
    problems: list[Problem] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)  # Of what counts towards the object's own version.
    uses: set[Key] = field(default_factory=set)
    entities: list[Entity] = field(default_factory=list)
    upstreams: list[UpstreamRef] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.problems.append(Problem(Effect.WARNING, message))

    def unresolved(self, message: str) -> None:
        """Warn that the object is served without something that it refers to."""
        self.problems.append(Problem(Effect.WARNING, message, unresolved=True))

    def no_backend(self, message: str) -> None:
        self.problems.append(Problem(Effect.WARNING, message, unresolved=True, no_backend=True))

    def broken(self, message: str) -> None:
        self.problems.append(Problem(Effect.BROKEN, message))

    def too_costly(self, message: str) -> None:
        self.problems.insert(0, Problem(Effect.BROKEN, message, costly=True))

    def close(self, message: str) -> None:
        self.problems.append(Problem(Effect.CLOSED, message))

    def placement(self, fleet: str, *entities: Entity) -> Placement:
        drafted: Iterable[Entity] = self.entities
        if len(self.entities) > _MANY:  # Each service adds the same CAs again, and hashing them is slow.
            drafted = dict(zip(map(id, drafted), drafted, strict=True)).values()
        return Placement(
            fleet, tuple(dict.fromkeys((*entities, *drafted))), tuple(dict.fromkeys(self.upstreams))
        )

    def outcome(self, resource: Resource, placements: Iterable[Placement], report: Report | None) -> Outcome:
        return Outcome(
            version_of(resource, self.versions),
            resource,
            tuple(placements),
            tuple(dict.fromkeys(self.problems)),
            report,
            uses=frozenset(self.uses),
        )
