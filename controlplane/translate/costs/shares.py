"""Shares out what is limited for a namespace as a whole among its objects.

Those that are as a proxy accepted them, and new ones, go first, oldest first. What an edit adds comes after
all of them, so it is the edit that breaks and no other object. Only the objects and the record decide, so
every replica shares alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from controlplane.translate.costs.limits import MIB, NO_USE, Limits, Use, in_units


@dataclass(frozen=True, slots=True)
class Room:
    """A fact about an object that cannot have all that it asks for: the most that it can."""

    use: Use


def use_excess(limits: Limits, use: Use, room: Room | None = None) -> str | None:
    most = limits.for_a_namespace
    allowed = room.use if room else most
    if use.regex_bytes > allowed.regex_bytes:
        name, is_alone = "namespace_regex_mebibytes", use.regex_bytes > most.regex_bytes
        size = f"at least {in_units(use.regex_bytes, MIB):,}" if is_alone else f"{use.regex_bytes / MIB:.3f}"
        finding = f"its matches compile to {size} MiB of regular expressions"
    elif use.consumer_plugins > allowed.consumer_plugins:
        name, is_alone = "namespace_consumer_plugins", use.consumer_plugins > most.consumer_plugins
        finding = (
            f"its plugins, one for each consumer on each route or service, weigh {use.consumer_plugins:,}"
        )
    else:
        return None
    others = "" if is_alone else ", which the namespace's other objects leave no room for"
    return f"{finding}{others}, and the limit for a namespace is {limits.stated(name)}"


class Shares:
    def __init__(self, view: View) -> None:
        self._view = view
        self._askers: dict[str, dict[Key, Outcome]] = {}  # By namespace.
        self._granted: dict[str, dict[Key, Use]] = {}

    def note(self, key: Key, outcome: Outcome | None) -> None:
        """Given each new outcome, it has the view's `Room` facts brought up to date."""
        before = self._askers.get(key.namespace, {}).get(key)
        if outcome and (outcome.use != NO_USE or outcome.accepted_use not in (None, NO_USE)):
            self._askers.setdefault(key.namespace, {})[key] = outcome
            if before and _claim(before) == _claim(outcome):
                return
        elif before:
            del self._askers[key.namespace][key]
            self._view.set_fact(Room, key, None)
        else:
            return
        self._view.when_settled(self._share, key.namespace)

    def room_for(self, key: Key) -> Room:
        """What the other objects of its namespace leave."""
        others = [use for other, use in self._granted.get(key.namespace, {}).items() if other != key]
        most = self._view.options.limits.for_a_namespace
        return Room(Use(*(limit - sum(taken) for limit, *taken in zip(most, *others, strict=True))))

    def _share(self, namespace: str) -> None:
        askers = self._askers[namespace]
        keys = sorted(askers, key=lambda key: (askers[key].resource.seniority, key))
        most = self._view.options.limits.for_a_namespace
        columns = [list(_allot([askers[key] for key in keys], *each)) for each in enumerate(most)]
        self._granted[namespace] = dict(zip(keys, map(Use, *columns), strict=True))
        for key, granted in self._granted[namespace].items():
            asked = tuple(map(max, askers[key].use, askers[key].accepted_use or NO_USE))
            room = (
                limit if wish <= given else given
                for wish, given, limit in zip(asked, granted, most, strict=True)
            )
            self._view.set_fact(Room, key, None if granted == asked else Room(Use(*room)))
        if not askers:
            del self._askers[namespace], self._granted[namespace]


def _claim(outcome: Outcome) -> object:
    return outcome.resource.seniority, outcome.use, outcome.accepted_use


def _allot(askers: list[Outcome], column: int, left: int) -> Iterator[int]:
    granted = []
    for each in askers:
        first = (each.use if each.accepted_use is None else each.accepted_use)[column]
        granted.append(first if first <= left else 0)
        left -= granted[-1]
    for each, given in zip(askers, granted, strict=True):
        more = each.use[column] - given
        if 0 < more <= left:
            left, given = left - more, given + more
        yield given
