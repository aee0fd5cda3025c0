"""What translating one object yields."""

import enum
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.fleets import FleetSpec
from controlplane.model.origin import Origin
from controlplane.model.routes import Route
from controlplane.resources.base import Key, Resource
from controlplane.translate.core.reports import Report
from controlplane.translate.costs.limits import NO_USE, Use


class Effect(enum.Enum):
    # Served as written, and the owner should know: a missing backend or TLS Secret, an ignored annotation.
    WARNING = "warning"
    # The object's own text is at fault. Its last accepted version is served, if there is one.
    BROKEN = "broken"
    # Something that guards it is gone or cannot be resolved. It refuses requests at once.
    CLOSED = "closed"


class Problem(NamedTuple):
    effect: Effect
    message: str  # The cause, as a sentence for the object's owner. Never a Secret's value.
    rejected: bool = False  # Found by a proxy rather than by translation.
    unresolved: bool = False  # A warning about a reference, which KIC's metrics count as broken.
    costly: bool = False  # It is past a limit.
    no_backend: bool = False  # The reference that does not resolve is a route's to its backend.


class Invalid(Exception):
    """An object, or something it refers to, cannot be used. The message is for its owner."""


class Backend(NamedTuple):
    namespace: str
    service: str
    port: int  # The Service's port, not the pods'.
    weight: int | None = None
    protocol: str = "TCP"


@dataclass(frozen=True, slots=True)
class UpstreamRef:
    """An upstream less its endpoints. It is resolved apart, so that endpoints retranslate no route."""

    name: str
    origin: Origin
    backends: tuple[Backend, ...]
    host_header: str | None = None
    balancing: str | None = None


@dataclass(frozen=True, slots=True)
class Placement:
    """What an object adds to a fleet, with everything that it refers to. Objects may share entities."""

    fleet: str
    entities: tuple[Entity, ...] = ()
    upstreams: tuple[UpstreamRef, ...] = ()

    def pools(self) -> list[tuple[UpstreamRef, ...]]:
        """Upstreams that stand in for each other. A mirror's is in none, since no request depends on it."""
        routes = [each for each in self.entities if isinstance(each, Route)]
        if not any(each.choices or each.mirrors for each in routes):
            return [(each,) for each in self.upstreams]
        refs = {each.name: each for each in self.upstreams}
        by_service = {it.name: refs.get(it.upstream) for it in self.entities if isinstance(it, Service)}
        named = ([it.service for it in each.choices] or [each.service or ""] for each in routes)
        return list(dict.fromkeys(tuple(filter(None, map(by_service.get, names))) for names in named))


class Contender(NamedTuple):
    """A version of an object whose routes could overlap many of its namespace's, as it asks to be served."""

    version: str
    placements: tuple[Placement, ...]
    reach: int  # How many of its routes could.


@dataclass(frozen=True, slots=True)
class Outcome:
    version: str  # First, since it tells most outcomes apart and is quick to compare.
    resource: Resource
    # Programmed waits for each fleet named here, even for one that is given no entity.
    placements: tuple[Placement, ...] = ()
    problems: tuple[Problem, ...] = ()
    report: Report | None = None
    own_fleet: FleetSpec | None = None  # Of a Gateway that has one.
    # The earlier version that the placements come from, while this one is broken.
    fallback: Resource | None = None
    uses: frozenset[Key] = frozenset()  # Objects that are ours only while something of ours uses them.
    # What it asks of its namespace's share, and what its last accepted version does if that is another.
    use: Use = NO_USE
    accepted_use: Use | None = None
    contenders: tuple[Contender, ...] = ()
    outgrown: tuple[Key, ...] = ()  # The plugins that it keeps the last accepted configs of.

    @property
    def faults(self) -> tuple[Problem, ...]:
        """The problems that keep the object from being Programmed."""
        return tuple(problem for problem in self.problems if problem.effect is not Effect.WARNING)


def version_of(resource: Resource, attached: Iterable[str] = ()) -> str:
    """Digest the UID, the spec, our annotations, and the versions of the attached plugins."""
    content = resource.model_dump(mode="json", exclude_defaults=True, exclude={"metadata"})
    parts = (resource.metadata.uid, resource.metadata.annotations, content, sorted(set(attached)))
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
