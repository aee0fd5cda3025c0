"""Inputs to translation that are no Kubernetes objects. Each is kept for one dialect and one object."""

from dataclasses import dataclass

from controlplane.resources.base import Resource
from controlplane.resources.core import ServicePort


@dataclass(frozen=True, slots=True)
class Rejection:
    """A proxy refused this version of the object."""

    version: str
    cause: str


@dataclass(frozen=True, slots=True)
class Withheld:
    """A proxy cannot take a config that has this version of the object, or any that weighs as much."""

    version: str  # Empty for a whole namespace.
    cause: str
    weight: int  # 0 where only that version is meant. For a whole namespace, the length of its objects.
    falls_back: bool  # Whether its last accepted version is served meanwhile.
    is_fatal: bool  # The proxy dies, as opposed to saying that the config is too large.
    is_suspect: bool  # It may have been withheld along with the real cause of death.
    # It is let in again once that fleet's config, with the bytes that withholding saves, fits in the room.
    fleet: str
    saves: int
    room: int
    # In a whole namespace, objects up to this seniority keep their closed routes.
    closes_until: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class LastAccepted:
    """The newest version of the object that a proxy has served."""

    resource: Resource


@dataclass(frozen=True, slots=True)
class LostPorts:
    """Ports that the Service had, and that the routes of an earlier revision may still ask for."""

    ports: tuple[ServicePort, ...]


@dataclass(frozen=True, slots=True)
class InUse:
    """Outcomes name the object in their `uses`."""

    fleets: frozenset[str]
    kinds: frozenset[str]  # Of the users.


@dataclass(frozen=True, slots=True)
class RefusedParts:
    """Entities that a proxy refused, filed under the object that they come from.

    They are known by their content, since that may come from a Service or Secret, which is no part of the
    version of the objects that serve it.
    """

    causes: tuple[tuple[str, str], ...]  # By `refusals.mark_of`.


# Looked for at every object, and hardly ever there.
REFUSALS = (Rejection, Withheld, RefusedParts)
