"""Withholds objects while a proxy cannot take the whole config, and lets them in again. No I/O.

No one knows exactly what fits, so each choice is an estimate, and each further refusal adds to it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import structlog

from controlplane.building.config import Config, ConfigVersion
from controlplane.building.series import ConfigSeries
from controlplane.rejections import metrics
from controlplane.rejections.usage import Usage
from controlplane.rejections.victims import FILL, Candidates, Victim
from controlplane.resources.base import Key, OnDemand, Resource
from controlplane.translate.core.facts import Withheld
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.costs.withholding import weight_of, whole_namespace
from controlplane.translate.translator import Translator

log = structlog.get_logger()

Decision = tuple[Key, Withheld | None]

# Where the limit is not known, each refusal in a row lowers the guess by one more such factor.
SHRINK = 0.9
# An object that was let in and refused again is larger than it was thought to be.
UNDERESTIMATE = 1.25
# Finding out who is innocent costs workers their lives, and their connections.
MAX_TRIALS = 8


class _Refusal(NamedTuple):
    version: ConfigVersion
    size: int
    is_fatal: bool
    spares_served: bool


@dataclass
class _State:
    refusal: _Refusal | None = None  # Until a later config is accepted.
    is_news: bool = False
    decided_at: int = 0  # The last version that was built before something was withheld or let in.
    rounds: int = 0  # Since a config was last accepted.
    accepted: int = 0
    accepted_size: int = 0
    proven: dict[Key, Outcome] = field(default_factory=dict)
    on_trial: dict[Key, Withheld] = field(default_factory=dict)  # Let in, and not yet accepted.
    culprit: Key | None = None  # If the next config loads.
    trials: int = 0
    written: dict[str, dict[Key, tuple[Resource, int]]] = field(default_factory=dict)  # See `_written_in`.


class FairShare:
    def __init__(self) -> None:
        self._states = WeakKeyDictionary[ConfigSeries, _State]()

    def refused(self, config: Config, *, is_fatal: bool, spares_served: bool) -> None:
        series = config.version.series
        assert isinstance(series, ConfigSeries)
        state = self._state(series)
        # Another proxy may be refusing a config that has been dealt with.
        if config.version.number > state.decided_at or _is_current(series, config.version):
            state.refusal = _Refusal(config.version, config.size, is_fatal, spares_served)
            state.is_news = True

    def accepted(self, series: ConfigSeries, version: ConfigVersion, proven: list[Outcome]) -> bool:
        """Returns whether no proxy had taken that version before."""
        state = self._state(series)
        state.proven.update((each.resource.key, each) for each in proven)
        if version.number <= state.accepted:
            return False
        state.accepted = version.number
        if series.config and _is_current(series, version):
            state.accepted_size = series.config.size
        if version.number > state.decided_at and not state.is_news:
            state.refusal, state.rounds = None, 0
            state.on_trial.clear()
        return True

    def forget(self, key: Key) -> None:
        for state in self._states.values():
            state.proven.pop(key, None)

    def decisions(
        self, series: ConfigSeries, translator: Translator, withheld: Mapping[Key, Withheld]
    ) -> Iterator[Decision]:
        """To be called right after a build. `withheld` is what this replica may let in again."""
        state = self._state(series)
        refusal, is_news, state.is_news = state.refusal, state.is_news, False
        if not series.config:
            return
        # Withholding may have changed no byte, and then no proxy would refuse again.
        if refusal and (is_news or _is_current(series, refusal.version)):
            usage, others = Usage(series, translator), self._proven_by_others(series)
            for _ in usage.measure():
                pass
            if not (decided := list(_withholding(state, series, translator, usage, refusal, others))):
                state.refusal = None
            if decided or _is_current(series, refusal.version):
                metrics.REJECTIONS.labels("true" if decided else "false").inc()
            if not decided and _is_current(series, refusal.version):
                log.error("Nothing can be withheld to make the config load", fleet=series.fleet)
        elif withheld and not refusal and state.accepted > state.decided_at:
            # That a revision without an object has loaded says nothing of the object.
            withheld = {key: fact for key, fact in withheld.items() if _bears_on(translator, key, fact)}
            decided = [*_fitting(state, series, translator, withheld), *_clearing(state, withheld)]
            state.on_trial |= {key: withheld[key] for key, fact in decided if fact is None}
        else:
            return
        if any(fact is None or key not in withheld or not fact.is_fatal for key, fact in decided):
            state.decided_at = series.config.version.number
        yield from decided

    def has_suspects_on_trial(self, fleet: str) -> bool:
        tried = (fact for state in self._states.values() for fact in state.on_trial.values())
        return any(fact.is_fatal and fact.fleet == fleet for fact in tried)

    def _proven_by_others(self, series: ConfigSeries) -> dict[Key, Outcome]:
        """A pin or a rollout has a series of its own, in which everything is new."""
        return {
            key: outcome
            for other, state in self._states.items()
            if other is not series and (other.fleet, other.dialect) == (series.fleet, series.dialect)
            for key, outcome in state.proven.items()
        }

    def _state(self, series: ConfigSeries) -> _State:
        return self._states.get(series) or self._states.setdefault(series, _State())


def _bears_on(translator: Translator, key: Key, fact: Withheld) -> bool:
    outcome = translator.outcomes.get(key)
    return not fact.version or bool(outcome and any(each.message == fact.cause for each in outcome.problems))


def _is_current(series: ConfigSeries, version: ConfigVersion) -> bool:
    return series.config is not None and series.config.version.hash == version.hash


def _withholding(
    state: _State,
    series: ConfigSeries,
    translator: Translator,
    usage: Usage,
    refusal: _Refusal,
    elsewhere: dict[Key, Outcome],
) -> Iterator[Decision]:
    first = state.accepted if refusal.spares_served else 0
    since = {key: series.since(key, outcome.version) or 0 for key, outcome in usage.outcomes.items()}
    # What came after a fatal config cannot have been the cause.
    last = refusal.version.number if refusal.is_fatal else max(since.values(), default=0)
    pending = [key for key, number in since.items() if first < number <= last]
    if refusal.spares_served:
        served = {
            key: (each.version, each.placements)
            for key, each in elsewhere.items()
            if key not in state.on_trial
        }
        now = usage.outcomes
        pending = [key for key in pending if served.get(key) != (now[key].version, now[key].placements)]
    candidates = Candidates(usage, translator.view, pending, elsewhere | state.proven)
    state.rounds += 1
    if refusal.is_fatal:
        room, victims = 0, _suspects(state, series, candidates, refusal)
    else:
        room = _room(state, series, refusal.size)
        victims = candidates.to_fit(room) if usage.size > room else []
        if not victims and usage.size <= room:
            state.rounds -= 1
    for key, saves, falls_back, closes_until in victims:
        outcome, before = usage.outcomes.get(key), translator.view.fact(Withheld, key)
        if tried := state.on_trial.pop(key, None):
            saves = max(saves, tried.saves * UNDERESTIMATE)
        if before:
            saves += before.saves
            yield key, replace(before, falls_back=False, closes_until=(), saves=int(saves), room=room)
            continue
        namespace = key.namespace if outcome else key.name
        yield (
            key,
            Withheld(
                version=outcome.version if outcome else "",
                cause=_cause(usage, namespace, refusal),
                weight=0
                if refusal.is_fatal
                else weight_of(outcome)
                if outcome
                else _written_in(state, translator, namespace),
                falls_back=falls_back,
                is_fatal=refusal.is_fatal,
                is_suspect=refusal.is_fatal,
                fleet=series.fleet,
                saves=int(saves),
                room=room,
                closes_until=closes_until,
            ),
        )


def _room(state: _State, series: ConfigSeries, refused: int) -> int:
    stated = series.dialect.size_limits.body
    if stated and refused > stated:
        return stated
    return max(state.accepted_size * (state.accepted_size < refused), int(refused * SHRINK**state.rounds))


def _suspects(state: _State, series: ConfigSeries, candidates: Candidates, refusal: _Refusal) -> list[Victim]:
    """Half of those that were only just let in again, or else twice as many as last time."""
    suspects = candidates.suspects()
    if on_trial := [each for each in suspects if each.key in state.on_trial]:
        state.trials += 1
        chosen = on_trial[len(on_trial) // 2 :]
    else:
        chosen = suspects[: 2 ** min(state.rounds - 1, 30)]
    is_alone = len(suspects) == 1 and _is_current(series, refusal.version)
    is_clear = len(chosen) == 1 and (is_alone or bool(on_trial))
    state.culprit = chosen[0].key if is_clear else None
    return chosen


def _cause(usage: Usage, namespace: str, refusal: _Refusal) -> str:
    """It names no other namespace."""
    if refusal.is_fatal:
        return "it is withheld, because a proxy died each time that it loaded a config with it"
    return (
        f"it is withheld until there is room: a proxy cannot take a config of {refusal.size:,} bytes, "
        f"of which about {usage.by_namespace.get(namespace, 0) / usage.size:.0%} came from "
        + (f"the namespace {namespace}" if namespace else "cluster-scoped objects")
    )


def _fitting(
    state: _State, series: ConfigSeries, translator: Translator, withheld: Mapping[Key, Withheld]
) -> Iterator[Decision]:
    """Those that there is room for now, oldest first."""
    assert series.config
    size = series.config.size

    def age(key: Key) -> tuple[object, ...]:
        outcome = translator.outcomes.get(key)
        return outcome.resource.seniority if outcome else (), key

    for key in sorted((key for key, fact in withheld.items() if not fact.is_fatal), key=age):
        fact = withheld[key]
        is_whole = key == whole_namespace(key.name)
        has_shrunk = is_whole and _written_in(state, translator, key.name) < fact.weight
        if has_shrunk or size + fact.saves <= fact.room * FILL:
            size += fact.saves
            state.written.pop(key.name if is_whole else "", None)
            yield key, None


def _clearing(state: _State, withheld: Mapping[Key, Withheld]) -> Iterator[Decision]:
    """A config without the suspects has loaded. The less likely half of them is let in again."""
    suspects = sorted((fact.saves, key) for key, fact in withheld.items() if fact.is_suspect)
    keys = [key for _, key in suspects]
    guilty = keys if state.trials >= MAX_TRIALS else [key for key in keys if key == state.culprit]
    yield from ((key, replace(withheld[key], is_suspect=False)) for key in guilty)
    others = [key for key in keys if key not in guilty]
    yield from ((key, None) for key in others[: (len(others) + 1) // 2])
    state.culprit = None
    if not others:
        state.trials = 0


def _written_in(state: _State, translator: Translator, namespace: str) -> int:
    """The length of its objects, as it has no entities to weigh. Each is measured once, not at each build."""
    before = state.written.get(namespace, {})
    now = state.written[namespace] = {}
    for key, outcome in translator.outcomes.items():
        if key.namespace == namespace:
            resource, known = outcome.resource, before.get(key)
            if known and known[0] is resource:
                now[key] = known
            else:
                now[key] = resource, 1 if isinstance(resource, OnDemand) else len(resource.model_dump_json())
    return sum(length for _, length in now.values())
