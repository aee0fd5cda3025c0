"""Whether every proxy of a fleet serves a version of an object."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from controlplane.building.config import ConfigVersion, Series
from controlplane.fleet.member import Member
from controlplane.model.dialect import Dialect
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome

# An object's present version and entities, as each dialect's translation has them.
Outcomes = Mapping[Dialect, Outcome]


@dataclass(frozen=True)
class Floor:
    """The oldest versions that a fleet's members hold. Whatever they contain, every member serves.

    It is empty while the fleet has no member, or has one that holds nothing: all of none is not convergence.
    """

    oldest: frozenset[tuple[Dialect, ConfigVersion]] = frozenset()

    def serves(self, key: Key, outcomes: Outcomes) -> bool:
        return bool(self.oldest) and all(
            _contains(version, dialect, key, outcomes) for dialect, version in self.oldest
        )


def floor_of(members: Iterable[Member]) -> Floor:
    oldest: dict[Series, tuple[Dialect, ConfigVersion]] = {}
    for member in members:
        if not member.counts:
            continue
        if member.held is None or member.dialect is None:
            return Floor()
        known = oldest.get(member.held.series)
        if known is None or member.held.number < known[1].number:
            oldest[member.held.series] = member.dialect, member.held
    return Floor(frozenset(oldest.values()))


def lagging(members: Iterable[Member], key: Key, outcomes: Outcomes) -> list[Member]:
    @functools.cache  # Most members hold one version, and asking it can mean comparing entities.
    def has_it(held: ConfigVersion | None, dialect: Dialect | None) -> bool:
        return bool(held and dialect and _contains(held, dialect, key, outcomes))

    behind = (member for member in members if member.counts and not has_it(member.held, member.dialect))
    return sorted(behind, key=lambda member: (member.name, member.id))


def _contains(version: ConfigVersion, dialect: Dialect, key: Key, outcomes: Outcomes) -> bool:
    return dialect in outcomes and version.contains(key, outcomes[dialect])
