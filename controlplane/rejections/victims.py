"""Which objects to withhold from a config that a proxy cannot take. The same facts give the same choice."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from controlplane.rejections.usage import Usage
from controlplane.resources.base import Key
from controlplane.resources.kong import PluginResource
from controlplane.translate.core.facts import LastAccepted, Withheld
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from controlplane.translate.costs.sizes import size_of
from controlplane.translate.costs.withholding import whole_namespace

# Some room is left over, so that the next small change is not refused too.
FILL = 0.98
# A namespace whose changes make up this much of the config has caused the excess, even if another is larger.
LARGE_GROWTH = 0.05
# A withheld namespace keeps this much of the room for the closed routes of its oldest objects.
CLOSED_SHARE = 0.1


class Victim(NamedTuple):
    key: Key
    saves: float  # Bytes.
    falls_back: bool = False  # On its last accepted version.
    closes_until: tuple[str, ...] = ()  # See `Withheld`.


class Candidates:
    def __init__(
        self, usage: Usage, view: View, pending: Collection[Key], proven: Mapping[Key, Outcome]
    ) -> None:
        """`pending` are those that no proxy has served in their present form."""
        self._usage, self._view, self._pending, self._proven = usage, view, pending, proven
        self._outcomes = usage.outcomes

    def to_fit(self, room: int) -> list[Victim]:
        """Changes that have yet to go live come first. Only then does a namespace lose what it has."""
        usage = self._usage
        use = Counter[str]({name: int(size) for name, size in usage.by_namespace.items() if name})
        if not use:
            return []
        largest, large = _largest(use), LARGE_GROWTH * usage.size
        excess, margin = float(usage.size - room), room * (1 - FILL)
        # A plugin's routes have grown with it, and may be fine without the edit.
        edit = max(self._plugin_edits(), key=lambda each: (each.saves, each.key), default=None)
        if edit and edit.saves >= (min(large, excess) if edit.key.namespace == largest else large):
            return [edit]
        chosen: dict[Key, Victim] = {}
        growth = self._newest_last(self._growth())
        for name in sorted(growth, key=lambda name: (-use[name], name)):
            if name == largest or sum(each.saves for each in growth[name]) >= large:
                while growth[name] and excess + margin > 0:
                    victim = growth[name].pop()
                    chosen[victim.key] = victim
                    excess -= victim.saves
        if not chosen:
            return self._evictions(use, excess + margin, room)
        # A small newcomer need not wait with the large one that came before it.
        for victim in reversed(list(chosen.values())):
            if excess + margin + victim.saves <= 0:
                excess += chosen.pop(victim.key).saves
        return list(chosen.values())

    def suspects(self) -> list[Victim]:
        """Of killing a proxy, likeliest first: those with the largest entities."""

        def bulk(victim: Victim) -> float:
            return victim.saves / max(size_of(self._usage.parts_of(self._outcomes[victim.key])).entities, 1)

        edits = sorted(self._plugin_edits(), key=lambda each: (-each.saves, each.key))
        others = (
            Victim(key, self._usage.of(self._outcomes[key]), self._can_fall_back(key))
            for key in self._pending
            if self._usage.parts_of(self._outcomes[key]) and not self._view.fact(Withheld, key)
        )
        edited = {each.key for each in edits}
        return edits + sorted(
            (each for each in others if each.key not in edited), key=lambda each: (-bulk(each), each.key)
        )

    def _evictions(self, use: Counter[str], excess: float, room: int) -> list[Victim]:
        served = self._newest_last(
            Victim(key, self._usage.of(outcome))
            for key, outcome in self._outcomes.items()
            if key.namespace and self._usage.parts_of(outcome) and not self._is_bare(key)
        )
        # Objects that share entities do not each save them.
        shares = {
            name: use[name] / max(sum(it.saves for it in each), use[name], 1) for name, each in served.items()
        }
        chosen: list[Victim] = []
        while excess > 0 and (use := +use):
            if served.get(name := _largest(use)):
                victim = served[name].pop()
                victim = victim._replace(saves=victim.saves * shares[name])
            elif any(each.key.namespace == name for each in chosen):
                break  # What is left of it shows in the next config.
            elif whole := self._view.fact(Withheld, whole_namespace(name)):
                victim = Victim(whole_namespace(name), use[name])
                if not whole.closes_until:
                    del use[name]
                    continue
            else:
                victim = self._all_but_oldest(name, use[name], min(use[name] - excess, CLOSED_SHARE * room))
            use[name] -= int(victim.saves) + 1
            chosen.append(victim)
            excess -= victim.saves
        return chosen

    def _all_but_oldest(self, namespace: str, use: int, kept_bytes: float) -> Victim:
        """Only closed routes are left of it. The oldest are the likeliest to have had requests."""
        own = (outcome for key, outcome in self._outcomes.items() if key.namespace == namespace)
        victim = Victim(whole_namespace(namespace), use)
        by_age = sorted(own, key=_seniority)
        for seniority, outcomes in groupby(by_age, _seniority):  # Objects of several kinds can share one.
            if size := sum(map(self._usage.of, outcomes)):
                if (kept_bytes := kept_bytes - size) < 0:
                    break
                victim = victim._replace(saves=victim.saves - size, closes_until=seniority)
        return victim

    def _growth(self) -> Iterator[Victim]:
        for key in self._pending:
            if key.namespace and not self._view.fact(Withheld, key):
                size, falls_back = self._usage.of(self._outcomes[key]), self._can_fall_back(key)
                if (growth := size - self._usage.of(self._proven.get(key))) > 0:
                    yield Victim(key, growth if falls_back else size, falls_back)

    def _plugin_edits(self) -> Iterator[Victim]:
        edited = {
            key: (resource, accepted.resource)
            for key in self._pending
            if isinstance(resource := self._outcomes[key].resource, PluginResource)
            if self._can_fall_back(key) and not self._view.fact(Withheld, key)
            if (accepted := self._view.fact(LastAccepted, key))
        }
        copies = Counter(
            plugin.origin.key
            for outcome in (self._outcomes.values() if edited else ())
            for part in self._usage.parts_of(outcome)
            for plugin in getattr(part, "plugins", ())
        )
        for key, (now, before) in edited.items():
            growth = len(now.model_dump_json()) - len(before.model_dump_json())
            yield Victim(key, growth * max(copies[key], 1) * self._usage.scale, falls_back=True)

    def _can_fall_back(self, key: Key) -> bool:
        outcome, accepted = self._outcomes[key], self._view.fact(LastAccepted, key)
        return bool(accepted and accepted.resource != outcome.resource and not outcome.fallback)

    def _is_bare(self, key: Key) -> bool:
        fact = self._view.fact(Withheld, whole_namespace(key.namespace)) or self._view.fact(Withheld, key)
        return fact is not None and not fact.falls_back

    def _newest_last(self, victims: Iterator[Victim]) -> dict[str, list[Victim]]:
        by_namespace = defaultdict[str, list[Victim]](list)
        for each in sorted(victims, key=lambda each: (self._outcomes[each.key].resource.seniority, each.key)):
            by_namespace[each.key.namespace].append(each)
        return by_namespace


def _seniority(outcome: Outcome) -> tuple[str, ...]:
    return outcome.resource.seniority


def _largest(use: Mapping[str, int]) -> str:
    return min(use, key=lambda name: (-use[name], name))
