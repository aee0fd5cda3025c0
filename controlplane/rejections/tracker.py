"""What the proxies have accepted and refused, fed back into translation.

Facts are kept by dialect. The leader's are the truth; those about objects that are broken now form the
record, which the other replicas adopt, so that they build the same bytes.
"""

from collections.abc import Callable, Iterable
from typing import Any, cast
from weakref import WeakValueDictionary

import structlog

from controlplane.building.builder import Builder
from controlplane.building.config import Config
from controlplane.building.series import ConfigSeries
from controlplane.fleet.failures import ProxyDied
from controlplane.fleet.member import Member
from controlplane.model.dialect import Dialect
from controlplane.rejections import metrics
from controlplane.rejections.analyzer import RejectionAnalyzer
from controlplane.rejections.blame import RefusedFallback, RefusedPart, RefusedVersion, Verdict
from controlplane.rejections.fair_share import FairShare
from controlplane.rejections.record import Fact, Record, RecordKey, label_of, room_label_of
from controlplane.resources.base import Key, OnDemand
from controlplane.translate.core.facts import LastAccepted, RefusedParts, Rejection, Withheld
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ConfigTooLarge

log = structlog.get_logger()


class RejectionTracker:
    def __init__(self, is_leader: Callable[[], bool] = lambda: True) -> None:
        self.on_record: list[Callable[[], None]] = []  # The record may have changed.
        self.on_news: list[Callable[[], None]] = []  # A build is due.
        self._is_leader = is_leader
        self._builders: list[Builder] = []
        self._labels: dict[Dialect, str] = {}
        self._room_labels: dict[Dialect, str] = {}
        self._accepted: Record = {}
        self._refused: Record = {}
        self._adopted: Record = {}
        self._broken: dict[Key, dict[str, Outcome]] = {}  # By dialect, where it is broken.
        self._analyzer = RejectionAnalyzer()
        self._fair_share = FairShare()
        self._served = WeakValueDictionary[tuple[str, Dialect], ConfigSeries]()

    def attach(self, builder: Builder) -> None:
        """Each builder's views get the facts. The first builder is the one with the newest objects."""
        self._builders.append(builder)
        metrics.USE.follow(self._builders[0])

    def detach(self, builder: Builder) -> None:
        self._builders.remove(builder)

    def prime(self, view: View) -> None:
        label = self._label(view.dialect)
        # An upgrade must not drop what a broken object still serves, so a new dialect inherits that.
        for slot, fact in sorted(self.record().items(), key=lambda each: each[0].dialect, reverse=True):
            if slot.type is LastAccepted:
                self._accepted.setdefault(slot._replace(dialect=label), fact)
        for slot, fact in (*self._accepted.items(), *self._refused.items()):
            if slot.dialect in (label, self._room_label(view.dialect)):
                view.set_fact(cast(Any, slot.type), slot.key, fact)

    def held(self, member: Member) -> None:
        """Whatever one proxy serves is accepted for its dialect."""
        if member.held is None or not isinstance(series := member.held.series, ConfigSeries):
            return
        self._analyzer.accepted(series, member.held)
        label = self._label(series.dialect)
        newest = self._builders[0]
        is_newest = newest.all_series.get((series.fleet, series.dialect)) is series
        self._served[series.fleet, series.dialect] = series
        proven = list(series.prove(member.held))
        if self._fair_share.accepted(series, member.held, proven) and self._withheld_from(series):
            self._ask_for_a_build()  # Some may be let in again.
        for outcome in proven:
            slot = RecordKey(label, LastAccepted, outcome.resource.key)
            today = newest.objects.get(slot.key)
            # A version from the history must not displace a later one that was accepted.
            if not is_newest and today != outcome.resource and (today is None or slot in self._accepted):
                continue
            # A Secret or ConfigMap cannot be recorded, so no replica may fall back on one.
            if not outcome.faults and not isinstance(outcome.resource, OnDemand):
                self._set(slot, LastAccepted(outcome.resource))

    def forget(self, key: Key) -> None:
        """The object has been deleted."""
        self._fair_share.forget(key)
        for label in set(self._labels.values()):
            self._set(RecordKey(label, LastAccepted, key), None)

    async def rejected(
        self,
        member: Member,
        config: Config,
        client: object,
        error: Exception,
        *,
        is_fleet_empty: bool = False,
    ) -> None:
        if isinstance(error, ConfigTooLarge | ProxyDied):
            # A proxy that dies on what others serve has a fault of its own.
            is_fatal = isinstance(error, ProxyDied)
            self._fair_share.refused(
                config, is_fatal=is_fatal, spares_served=not (is_fatal and is_fleet_empty)
            )
        else:
            await self._analyzer.trace(member, config, cast(ProxyClient, client), error)
        self._ask_for_a_build()

    def has_killed(self, fleet: str) -> bool:
        """Whether an object is withheld from some of the fleet's proxies because they die on it."""
        withheld = (fact for fact in self._refused.values() if isinstance(fact, Withheld))
        is_withheld = any(fact.is_fatal and fact.fleet == fleet for fact in withheld)
        return is_withheld or self._fair_share.has_suspects_on_trial(fleet)

    def retry(self, member: Member) -> None:
        """Let in all that is withheld from the proxy, which may have been given more memory."""
        for series in self._builders[0].series_of(member.fleet):
            for key in self._withheld_from(series) if series.dialect == member.dialect else ():
                self._withhold(series, key, None)

    def review(self, changed: Iterable[Key], serves_earlier_versions: bool = False) -> None:
        """To be called right after each build, with the objects whose outcomes it changed."""
        newest = self._builders[0]
        was_broken = bool(self._broken)
        for key in changed:
            outcomes = newest.outcomes(key).items()
            self._broken[key] = {self._label(dialect): each for dialect, each in outcomes if each.faults}
            if not self._broken[key]:
                del self._broken[key]
        for builder in self._builders:
            for series, verdict in self._analyzer.verdicts(builder):
                self._apply(self._label(series.dialect), verdict)
            for series in builder.all_series.values():
                # Under a pin or a rollout, only a revision that is served shows what there is room for.
                is_served = self._served.get((series.fleet, series.dialect)) is series
                withheld = self._withheld_from(series) if is_served else {}
                translator = builder.translators[series.dialect]
                for key, fact in self._fair_share.decisions(series, translator, withheld):
                    self._withhold(series, key, fact)
        if was_broken or self._broken or self._refused or self._adopted:
            if not serves_earlier_versions:
                self._prune()
            self._announce()

    def labels(self) -> frozenset[str]:
        """Of the dialects in use."""
        dialects = [each for builder in self._builders[:1] for each in builder.translators]
        return frozenset((*map(self._label, dialects), *map(self._room_label, dialects)))

    def record(self) -> Record:
        """A dialect that no proxy speaks just now keeps its part, for when they return."""
        builder, in_use = self._builders[0], self.labels()
        record = dict(self._refused)
        for key, outcomes in self._broken.items():
            for label, outcome in outcomes.items():
                accepted = self._accepted.get(slot := RecordKey(label, LastAccepted, key))
                if accepted and accepted != LastAccepted(outcome.resource):
                    record[slot] = accepted
        for slot, fact in self._adopted.items():
            if not isinstance(fact, LastAccepted) or builder.objects.get(slot.key) in (None, fact.resource):
                continue
            # A fix counts once a proxy has accepted it.
            awaits_proof = self._accepted.get(slot) == fact and builder.outcomes(slot.key)
            if awaits_proof or slot.dialect not in in_use or not builder.complete:
                record.setdefault(slot, fact)
        return record

    def adopt(self, record: Record) -> None:
        """Take in the stored record. A leader that is under way hears only its own echo there."""
        before, self._adopted = self._adopted, record
        if self._is_leader() and self._builders[0].complete:
            return
        for slot, fact in record.items():
            if before.get(slot) != fact:
                self._set(slot, fact)
        for slot in before.keys() - record.keys():
            if slot.type is Withheld:
                self._set(slot, None)
            if slot.type is not LastAccepted:
                continue
            # The leader has given that version up, if the object is still broken.
            if slot.dialect in self._broken.get(slot.key, ()) and self._accepted.get(slot) == before[slot]:
                self._set(slot, None)

    def _withheld_from(self, series: ConfigSeries) -> dict[Key, Withheld]:
        """Less what is for the leader to let in."""
        label, leads = self._room_label(series.dialect), self._is_leader()
        return {
            slot.key: fact
            for slot, fact in self._refused.items()
            if isinstance(fact, Withheld) and (slot.dialect, fact.fleet) == (label, series.fleet)
            if leads or slot not in self._adopted
        }

    def _withhold(self, series: ConfigSeries, key: Key, fact: Withheld | None) -> None:
        slot = RecordKey(self._room_label(series.dialect), Withheld, key)
        if fact is None:
            log.info("Trying a withheld object again", object=str(key), fleet=series.fleet)
        elif slot not in self._refused:
            log.warning("Withholding an object", object=str(key), fleet=series.fleet, cause=fact.cause)
        self._set(slot, fact)
        self._announce()

    def _apply(self, label: str, verdict: Verdict) -> None:
        match verdict:
            case RefusedFallback(key):
                log.warning("A proxy refused the last accepted version too", object=str(key), dialect=label)
                self._set(RecordKey(label, LastAccepted, key), None)
                return
            case RefusedVersion(key, version, cause):
                self._set(RecordKey(label, Rejection, key), Rejection(version, cause))
            case RefusedPart(key, mark, cause):
                known = self._refused.get(slot := RecordKey(label, RefusedParts, key))
                causes = dict(known.causes if isinstance(known, RefusedParts) else ()) | {mark: cause}
                self._set(slot, RefusedParts(tuple(sorted(causes.items()))))
        log.warning("A proxy refused an object", object=str(key), dialect=label, cause=cause)

    def _prune(self) -> None:
        """Forget the refusals that no object has among its problems any more."""
        builder, in_use = self._builders[0], self.labels()
        views = [translator.view for translator in builder.translators.values()]
        unsettled = any(view.stale or view.awaited for view in views)
        if unsettled or not self._refused or not builder.complete:
            return
        current = {
            (label, problem.message, outcome.version if fact_type is Rejection else "")
            for outcomes in self._broken.values()
            for label, outcome in outcomes.items()
            for problem in outcome.problems
            for fact_type in (Rejection, RefusedParts)
            if problem.rejected
        }
        withheld = {
            (self._room_label(dialect), key)
            for key in {slot.key for slot in self._refused if slot.type is Withheld}
            for dialect, outcome in builder.outcomes(key).items()
            if (known := builder.translators[dialect].view.fact(Withheld, key))
            if any(problem.message == known.cause for problem in outcome.problems)
        }
        for slot, fact in list(self._refused.items()):
            if slot in self._adopted and not self._is_leader():
                continue  # The object may reach this replica after the record of its refusal.
            if slot.dialect not in in_use:
                self._set(slot, fact if slot.key in builder.objects else None)
            elif isinstance(fact, Withheld):
                if fact.version and (slot.dialect, slot.key) not in withheld:
                    self._set(slot, None)
            elif isinstance(fact, RefusedParts):
                causes = tuple(each for each in fact.causes if (slot.dialect, each[1], "") in current)
                self._set(slot, RefusedParts(causes) if causes else None)
            elif isinstance(fact, Rejection) and (slot.dialect, fact.cause, fact.version) not in current:
                self._set(slot, None)

    def _ask_for_a_build(self) -> None:
        for notify in self.on_news:
            notify()

    def _announce(self) -> None:
        for notify in self.on_record:
            notify()

    def _label(self, dialect: Dialect) -> str:
        if dialect not in self._labels:
            self._labels[dialect] = label_of(dialect)
        return self._labels[dialect]

    def _room_label(self, dialect: Dialect) -> str:
        if dialect not in self._room_labels:
            self._room_labels[dialect] = room_label_of(dialect)
        return self._room_labels[dialect]

    def _set(self, slot: RecordKey, fact: Fact | None) -> None:
        known = self._accepted if slot.type is LastAccepted else self._refused
        if known.get(slot) == fact:
            return
        if fact is None:
            del known[slot]
        else:
            known[slot] = fact
        if slot in self._adopted:
            self._announce()
        for builder in self._builders:
            for dialect, translator in builder.translators.items():
                if slot.dialect in (self._label(dialect), self._room_label(dialect)):
                    translator.view.set_fact(cast(Any, slot.type), slot.key, fact)
                    if translator.view.stale:
                        self._ask_for_a_build()
