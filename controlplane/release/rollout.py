"""Takes each change through the steps of a rollout. The leader runs this; the record is its only memory.

A rollout has one fixed revision, and later changes wait for the next: if they joined it they would skip its
first steps, and if they restarted it steady churn would keep it from ever ending.
"""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any, NoReturn

import structlog

from controlplane.building.builder import Builder
from controlplane.fleet.manager import FleetManager
from controlplane.fleet.member import Member, State
from controlplane.history.versions import Change, Snapshot, changes_between
from controlplane.kube.leadership import Role
from controlplane.release import metrics
from controlplane.release.losses import PluginLoss, find_losses
from controlplane.release.options import RolloutOptions
from controlplane.release.outages import Stranded, find_stranded
from controlplane.release.overlay import Overlay
from controlplane.release.prometheus import NoAnswer
from controlplane.release.query_judge import Ask as Ask
from controlplane.release.query_judge import QueryJudge
from controlplane.release.rescue import Rescuer
from controlplane.release.selector import RevisionSelector
from controlplane.release.state import FORMAT, NOTHING, ReleaseState, Rollout, Undone
from controlplane.release.store import NotStored, ReleaseStore
from controlplane.resources.base import Key
from controlplane.util.tasks import exhaust

log = structlog.get_logger()

TICK = 0.2
QUERY_EVERY = 5.0
RETRY_AFTER = 2.0
# So that the record fits in a ConfigMap.
MAX_UNDONE_OBJECTS = 2000
_OUT_OF_REACH = (State.UNREACHABLE, State.INCOMPATIBLE)
_UNUSABLE = (*_OUT_OF_REACH, State.JOINING)


@dataclass
class _Trial:
    """What this leader has seen of one step. The next leader watches the step anew."""

    rollout: Rollout
    began: float
    changes: dict[Key, Change]
    judge: QueryJudge | None
    held_since: float | None = None
    queried_at: float = -math.inf
    holders: set[str] = field(default_factory=set)
    ready: set[str] = field(default_factory=set)
    failure: str = ""
    stuck: str = ""  # Why it is not undone, though it has failed.


class RolloutController:
    def __init__(
        self,
        revision_selector: RevisionSelector,
        release_store: ReleaseStore,
        fleets: FleetManager,
        role: Role,
        options: RolloutOptions,
        ask: Ask,
    ) -> None:
        self.progress = ""  # What the step waits for.
        self.obstacle = ""
        self.options = options
        self._revision_selector, self._release_store, self._fleets, self._role = (
            revision_selector,
            release_store,
            fleets,
            role,
        )
        self._ask = ask
        self._trial: _Trial | None = None
        self._rescuer = Rescuer(revision_selector)
        fleets.on_member.append(lambda member, present: self._observe(member) if present else None)

    @property
    def stuck(self) -> str:
        return self._trial.stuck if self._trial else ""

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(TICK)
            if not self._role.may_write():
                self._trial, self.progress, self.obstacle = None, "", ""
                continue
            try:
                await self._advance(self._release_store.stored)
                self.obstacle = ""
            except NotStored as error:
                if str(error) != self.obstacle:
                    log.error("The rollout cannot go on", cause=str(error))
                self.obstacle = str(error)
                await asyncio.sleep(RETRY_AFTER)

    async def _advance(self, record: ReleaseState) -> None:
        if not record.rollout:
            self._trial, self.progress = None, ""
        if record.pin or self._revision_selector.unreadable or self._release_store.forbidden:
            return
        await exhaust(self._revision_selector.current_revision.refresh())
        if not record.base:
            first = self._revision_selector.current_revision.snapshot.copy()
            await self._release_store.commit(
                record, ReleaseState(format=FORMAT, base=first.id, cause="Found at start"), first
            )
        elif not (base := self._revision_selector.overlay(record.base)):
            return
        elif rescue := await self._rescuer.revision(base):
            await self._skip_steps(record, base, rescue)
        elif not record.rollout:
            await self._begin(record, base)
        elif self._release_store.lost_candidate:
            await self._commit(record, rollout=None, cause="The rollout was called off")
        elif candidate := self._revision_selector.overlay(record.rollout.revision):
            await self._watch(record, record.rollout, base, candidate)

    async def _skip_steps(self, record: ReleaseState, base: Overlay, rescue: Snapshot) -> None:
        """A rollout that is under way lacks these edits, so it begins anew."""
        moved, undone = changes_between(base.target.objects, rescue.objects), []
        for each in record.undone:
            objects = tuple(it for it in each.objects if Key(*it[:3]) not in moved)
            # Services that a route left or joined are no change of their own.
            if objects == each.objects or any(kind != "Service" for kind, *_ in objects):
                undone.append(each.model_copy(update={"objects": objects}))
        cause = "Not staged, as it gives routes a backend again"
        await self._commit(record, rescue, base=rescue.id, rollout=None, undone=tuple(undone), cause=cause)
        named = [str(key) for key in sorted(moved)[:10]]
        log.warning("A change skips the steps, as its routes have no backend without it", objects=named)

    async def _begin(self, record: ReleaseState, base: Overlay) -> None:
        """Changes that were undone stay out, so that they hold up no others, until one of them is edited."""
        cluster = self._revision_selector.current_revision.snapshot
        undone = tuple(each for each in record.undone if each.stands(cluster))
        kept_out = {key for each in undone for key in each.digests}
        selector = self._revision_selector
        kept_out.update(
            key
            for key in selector.former_ports.still_used(base)
            if key not in cluster.objects and key in selector.newest.objects
        )
        if base.overrides <= kept_out or any(not each.objects for each in undone):
            if undone != record.undone:
                await self._commit(record, undone=undone)
            return
        candidate = cluster.copy()
        for key in kept_out:
            candidate.put(key, base.target.objects.get(key))
        log.info("A rollout begins", revision=candidate.id, objects=len(base.overrides - kept_out))
        rollout = Rollout(revision=candidate.id)
        await self._commit(record, candidate, rollout=rollout, undone=undone, cause="Staged rollout")

    async def _watch(self, record: ReleaseState, rollout: Rollout, base: Overlay, candidate: Overlay) -> None:
        now = asyncio.get_running_loop().time()
        if not self._trial or self._trial.rollout != rollout:
            changes = changes_between(base.target.objects, candidate.target.objects)
            self._trial = _Trial(rollout, now, changes, self._judge_of(rollout, now))
        trial = self._trial
        fleets = self._affected(base, candidate)
        ids = set(rollout.proxies)
        chosen = [each for fleet in self._fleets.fleets for each in self._present(fleet) if each.id in ids]
        for member in chosen:
            self._observe(member)
        if trial.failure:
            await self._fail(record, trial, base, candidate)
        elif base.overrides.isdisjoint(trial.changes):
            await self._commit(record, rollout=None, cause="Reverted during its rollout")
        elif not fleets:
            await self._complete(record, rollout)
        elif record.undone and not ids and (losses := await self._unguarded(trial, base, candidate)):
            route, plugin = min(losses)
            routes = {each.route for each in losses}
            if routes <= trial.changes.keys():
                trial.changes = {key: trial.changes[key] for key in routes}
            cause = f"{route} would be served without the plugin {plugin}, which an undone change gives it"
            await self._undo(record, trial, cause)
        elif not chosen:
            # It has just begun, or all its proxies have left.
            await self._widen(record, rollout, max(rollout.step, 1), fleets, chosen)
            if self._release_store.stored == record and now - trial.began > self.options.timeout:
                await self._undo(record, trial, "no proxy could be reached to try it on")
        elif await self._passes(trial, chosen, now):
            for step in range(rollout.step + 1, len(self.options.steps) + 1):
                if await self._widen(record, rollout, step, fleets, chosen):
                    return
            await self._complete(record, rollout)

    def _judge_of(self, rollout: Rollout, now: float) -> QueryJudge | None:
        if self._trial and self._trial.rollout.revision == rollout.revision:
            return self._trial.judge
        return QueryJudge(self.options.query, self._ask, now) if self.options.query else None

    async def _fail(self, record: ReleaseState, trial: _Trial, base: Overlay, candidate: Overlay) -> None:
        """Undo it, unless that would take a working backend from a route."""
        stranded, cluster = Stranded(), self._revision_selector.current_revision.snapshot
        keys = base.overrides | base.held_back | base.held_in_part
        await exhaust(find_stranded(base.builder, candidate.builder, keys, stranded))
        if not stranded:
            await self._undo(record, trial, trial.failure)
        elif any(cluster.objects.get(key) != after for key, (_, after) in trial.changes.items()):
            await self._commit(record, rollout=None, cause="Edited after its rollout had failed")
        elif not trial.stuck:
            trial.stuck = f"{trial.failure}. It is not undone, as {min(stranded)} would have no backend"
            self.progress = "stopped"
            log.error("The rollout has failed", revision=trial.rollout.revision, cause=trial.stuck)

    async def _unguarded(self, trial: _Trial, base: Overlay, candidate: Overlay) -> set[PluginLoss]:
        """A candidate that leaves undone changes out is a mix that no one wrote, and may lack a guard."""
        lacking = await _losses(self._revision_selector.newest, candidate.builder)
        of_changed_routes = {each for each in lacking if each.route in trial.changes}
        return of_changed_routes or lacking & await _losses(base.builder, candidate.builder)

    async def _passes(self, trial: _Trial, chosen: list[Member], now: float) -> bool:
        options = self.options
        if behind := [each for each in chosen if each.id not in trial.holders]:
            self.progress = f"waiting for {behind[0].name} to hold it"
            if now - trial.began > options.timeout:
                cause = f" ({behind[0].last_error})" if behind[0].last_error else ""
                trial.failure = f"{behind[0].name} did not hold it within {options.timeout:g}s{cause}"
            return False
        # It may have turned unready while no one led, so that this leader never saw it ready.
        if unready := [each for each in chosen if not each.ready and self._has_ready_proxy(each.fleet)]:
            self.progress, trial.held_since = f"waiting for {unready[0].name} to be ready", None
            if now - trial.began > options.timeout:
                trial.failure = f"{unready[0].name} was not ready within {options.timeout:g}s"
            return False
        trial.held_since = now if trial.held_since is None else trial.held_since
        left = trial.held_since + options.pause - now
        if judge := trial.judge:
            judge.note_holders(trial.holders, now)
            left = max(left, judge.covers_from(chosen) - now)
        if left > 0:
            self.progress = f"{math.ceil(left)}s of the pause left"
        if not judge:
            return left <= 0
        if now - trial.queried_at < min(QUERY_EVERY, max(options.pause / 4, TICK)):
            return False
        trial.queried_at = now
        others = [
            each
            for fleet in sorted({each.fleet for each in chosen})
            for each in self._present(fleet)
            if each.id not in trial.holders and each.state not in _UNUSABLE and each.ready == chosen[0].ready
        ]
        try:
            trial.failure = await judge.failure(chosen, others, now) or trial.failure
        except NoAnswer as error:
            if left <= 0:
                self.progress = f"waiting for an answer, as {error}"
            if -left > options.timeout:
                trial.failure = f"for {options.timeout:g}s {error}"
            return False
        return left <= 0 and not trial.failure

    def _observe(self, member: Member) -> None:
        """Also called as a member changes, so that a failure between two ticks is not missed."""
        trial = self._trial
        if not trial or trial.failure or member.terminating or member.id not in trial.rollout.proxies:
            return
        if member.state in _OUT_OF_REACH:
            trial.failure = f"{member.name} became {member.state.value} ({member.last_error})"
        elif member.id in trial.holders and member.reported_hash is None:
            trial.failure = f"{member.name} restarted"
        elif member.id in trial.ready and not member.ready:
            trial.failure = f"{member.name} stopped being ready"
        elif member.ready:
            trial.ready.add(member.id)
        overlay, held = self._revision_selector.overlay(trial.rollout.revision), member.held
        series = (
            overlay.builder.all_series.get((member.fleet, member.dialect))
            if overlay and member.dialect
            else None
        )
        if (
            overlay
            and series
            and held
            and held.series is series
            and held.number >= overlay.has_target_from(series)
        ):
            trial.holders.add(member.id)

    def _present(self, fleet: str) -> list[Member]:
        return sorted((each for each in self._fleets.members(fleet) if not each.terminating), key=_order)

    def _has_ready_proxy(self, fleet: str) -> bool:
        return any(each.ready and not each.terminating for each in self._fleets.members(fleet))

    def _affected(self, base: Overlay, candidate: Overlay) -> list[list[Member]]:
        """The proxies of each fleet whose config the rollout changes."""
        names = {
            fleet
            for (fleet, dialect), series in candidate.builder.all_series.items()
            if (old := base.builder.all_series.get((fleet, dialect)))
            and old.config
            and series.config
            and old.config.version.hash != series.config.version.hash
        }
        return list(filter(None, map(self._present, sorted(names))))

    async def _widen(
        self,
        record: ReleaseState,
        rollout: Rollout,
        step: int,
        fleets: list[list[Member]],
        chosen: list[Member],
    ) -> bool:
        """Go to the step, unless it would add no proxy."""
        step, ids = min(step, len(self.options.steps)), {each.id for each in chosen}
        for members in fleets:
            quota = self.options.steps[step - 1].of(len(members)) - sum(each.id in ids for each in members)
            usable = [each for each in members if each.id not in ids and each.state not in _UNUSABLE]
            if any(each.ready for each in members):
                # One that is unready for a cause of its own would fail every rollout.
                usable = [each for each in usable if each.ready]
            ids.update(each.id for each in usable[: max(quota, 0)])
        if len(ids) == len(chosen):
            self.progress = "waiting for a proxy to try it on"
            return False
        log.info("The rollout goes to its next step", revision=rollout.revision, step=step, proxies=len(ids))
        await self._commit(
            record, rollout=Rollout(revision=rollout.revision, step=step, proxies=tuple(sorted(ids)))
        )
        return True

    async def _complete(self, record: ReleaseState, rollout: Rollout) -> None:
        await self._commit(record, base=rollout.revision, rollout=None)
        log.info("The rollout is complete", revision=rollout.revision)
        metrics.ROLLOUTS.labels("completed").inc()

    async def _undo(self, record: ReleaseState, trial: _Trial, cause: str) -> None:
        objects = sorted((*key, after.digest if after else "") for key, (_, after) in trial.changes.items())
        earlier = record.undone
        if len(objects) + sum(len(each.objects) for each in earlier) > MAX_UNDONE_OBJECTS:
            objects, earlier = [], ()  # The cluster's objects are then held back as a whole.
        undone = Undone(revision=trial.rollout.revision, cause=cause[:300], objects=tuple(objects))
        cause = f"Rollout undone: {undone.cause}"
        await self._commit(record, rollout=None, undone=(*earlier, undone), cause=cause)
        log.error("The rollout was undone", revision=undone.revision, cause=undone.cause)
        metrics.ROLLOUTS.labels("undone").inc()

    async def _commit(self, record: ReleaseState, snapshot: Snapshot | None = None, **changes: Any) -> None:
        await self._release_store.commit(record, record.model_copy(update=changes), snapshot)


async def retire(role: Role, release_store: ReleaseStore) -> NoReturn:
    """With rollouts turned off, forget the last good revision, lest it return when they are turned on."""
    while True:
        await asyncio.sleep(RETRY_AFTER)
        if role.may_write() and (record := release_store.stored).base and not record.pin:
            try:
                await release_store.commit(record, NOTHING)
            except NotStored as error:
                log.warning("The last good revision cannot be forgotten", cause=str(error))


async def _losses(before: Builder, after: Builder) -> set[PluginLoss]:
    losses: set[PluginLoss] = set()
    for dialect, old in list(before.translators.items()):
        if new := after.translators.get(dialect):
            await exhaust(find_losses(dict(old.outcomes), dict(new.outcomes), set(), losses))
    return losses


def _order(member: Member) -> tuple[bool, str, str]:
    # A proxy that takes no traffic proves little.
    return not member.ready, member.name, member.id
