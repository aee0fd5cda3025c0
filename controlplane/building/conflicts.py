"""Settles what a fleet gets when objects share an entity, or claim one thing in different ways."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from controlplane.model.backends import Service
from controlplane.model.entity import Entity
from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import Sni
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import UpstreamRef

Claim = Entity | UpstreamRef
Seniority = tuple[str, str, str]
Rivals = dict[Claim, dict[Key, Seniority]]


class _Lone(NamedTuple):
    """The only claim on a slot, as nearly all are. It is a seventh the size of the same as Rivals."""

    item: Claim
    owner: Key
    seniority: Seniority


def slot_of(item: Claim) -> Hashable:
    """What the item claims."""
    if isinstance(item, Route):
        return item.match
    if isinstance(item, StreamRoute):
        return item.protocol, item.ports, item.snis
    return item.__class__.__name__, item.name


class ConflictResolver:
    def __init__(self) -> None:
        self._slots: dict[Hashable, Rivals | _Lone] = {}
        self._touched: set[Hashable] = set()
        self._losers: dict[Hashable, set[Key]] = {}
        self._losses: dict[Key, dict[Hashable, str]] = {}
        self._warnings: Mapping[Key, tuple[str, ...]] = {}
        # Owners whose `losses` have changed, for the caller to drain.
        self.retold: set[Key] = set()

    def add(self, owner: Key, seniority: Seniority, items: Iterable[Claim]) -> None:
        for item in items:
            slot = slot_of(item)
            lone = _Lone(item, owner, seniority)
            if self._slots.setdefault(slot, lone) is not lone:
                rivals = self._slots[slot] = self._rivals(slot)
                rivals.setdefault(item, {})[owner] = seniority
            self._touched.add(slot)

    def remove(self, owner: Key, items: Iterable[Claim]) -> None:
        for item in items:
            slot = slot_of(item)
            self._touched.add(slot)
            if isinstance(rivals := self._slots[slot], _Lone):
                del self._slots[slot]
                continue
            del rivals[item][owner]
            if not rivals[item]:
                del rivals[item]
            if not rivals:
                del self._slots[slot]

    def touch(self, items: Iterable[Claim]) -> None:
        self._touched.update(map(slot_of, items))

    def items(self) -> Iterator[Claim]:
        for slot in self._slots:
            yield from self._rivals(slot)

    def owners(self, item: Claim) -> list[Key]:
        return sorted(self._rivals(slot_of(item)).get(item, ()))

    def losses(self, owner: Key) -> list[str]:
        return sorted({*self._losses.get(owner, {}).values(), *self._warnings.get(owner, ())})

    def warn(self, warnings: Mapping[Key, tuple[str, ...]]) -> None:
        """Replace the conflicts that only the renderer can see."""
        if warnings is not self._warnings:
            self.retold.update(owner for owner, _ in warnings.items() ^ self._warnings.items())
            self._warnings = warnings

    def note(self, slot: Hashable, item: Claim, message: str) -> None:
        """Right after the slot has settled, tell all that claim the item."""
        told = {owner: self._losses[owner][slot] for owner in self._losers.get(slot, ())}
        self._tell(slot, dict.fromkeys(self._rivals(slot)[item], message) | told)

    def settle(self) -> Iterator[tuple[Hashable, list[Claim]]]:
        """Yield what each touched slot now serves. Every route is served: its precedence does the rest."""
        while self._touched:
            slot = self._touched.pop()
            if not isinstance(found := self._slots.get(slot), dict) and slot not in self._losers:
                yield slot, [found.item] if found else []
                continue
            rivals = self._rivals(slot)
            ranked = _ranked(rivals) if len(rivals) > 1 else list(rivals)
            if len(ranked) > 1 or slot in self._losers:
                self._tell(slot, dict(_lost(ranked, rivals)))
            yield slot, ranked if ranked and isinstance(ranked[0], Route) else ranked[:1]
        # Popping never shrinks a set, and each later `pop` would search the first build's whole table.
        self._touched.clear()

    def _rivals(self, slot: Hashable) -> Rivals:
        found = self._slots.get(slot, {})
        return {found.item: {found.owner: found.seniority}} if isinstance(found, _Lone) else found

    def _tell(self, slot: Hashable, messages: dict[Key, str]) -> None:
        for owner in self._losers.pop(slot, set()) | messages.keys():
            losses = self._losses.pop(owner, {})
            if losses.pop(slot, None) != messages.get(owner):
                self.retold.add(owner)
            if owner in messages:
                losses[slot] = messages[owner]
            if losses:
                self._losses[owner] = losses
        if messages:
            self._losers[slot] = set(messages)


def _ranked(rivals: Rivals) -> list[Claim]:
    def rank(item: Claim) -> tuple[object, ...]:
        if isinstance(item, Route | StreamRoute):
            return item.precedence, item.name
        # The text only orders two claims of one object, which must not depend on their arrival.
        return min((seniority, owner) for owner, seniority in rivals[item].items()), repr(item)

    return sorted(rivals, key=rank)


def _lost(ranked: list[Claim], rivals: Rivals) -> Iterator[tuple[Key, str]]:
    for item in ranked[1:]:
        winners = rivals[ranked[0]]
        if thing := _describe(item, ranked[0]):
            winner = min(winners, key=lambda owner: (winners[owner], owner))
            for owner in rivals[item].keys() - winners.keys():
                # Between routes in KIC's form, Kong may go by their ids rather than by their age.
                takes = "may take" if isinstance(item, Route) and item.kic else "takes"
                yield owner, f"{winner} also claims {thing}, and {takes} precedence"


def _describe(item: Claim, winner: Claim) -> str | None:
    """Name the loss, where it makes a difference to the loser."""
    match item, winner:
        case Route(match=match), _:
            return f"requests for {match.host.name if match.host else '*'}{match.path.value}"
        case StreamRoute(), _:
            return f"{item.protocol} traffic for {', '.join(map(str, item.snis or item.ports))}"
        case Sni(), _:
            return f"the certificate for {item.name}"
        case Service(), Service(origin=origin) if replace(item, origin=origin) != winner:
            return f"the settings of service {item.name}"
    return None
