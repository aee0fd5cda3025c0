"""Follows one object until it is served as it stands in the cluster.

A watch may lag, and the verdict on the version before an edit is often "served". So the object and what it
uses are read from the API server, and no verdict counts until it is about what was read.
"""

import asyncio
from collections.abc import AsyncIterator

from grpc import StatusCode

from controlplane.admin import backends, proxies, resources
from controlplane.admin.calls import Refusal
from controlplane.admin.explain import reference
from controlplane.admin.readings import Readings, is_name, why_unwatched
from controlplane.admin.replica import Replica
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.building.config import Series
from controlplane.building.dependencies import inputs_of, users_of
from controlplane.resources.base import Key, Resource
from controlplane.status.programmed import pending
from controlplane.translate.judge import TRANSLATORS

CHECK_INTERVAL = 0.05
REPORT_INTERVAL = 0.25
# While our view differs from what was read, it may be the reading that is out of date.
REREAD_INTERVAL = 1.0

# These have no verdict but that of the objects that use them.
_USED = ("Secret", "ConfigMap", "Service")
_FOLLOWED = (*_USED, "KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy", "BackendTLSPolicy")
# Any number of other teams' routes may use a Secret through one of these, whose verdict says if it is sound.
_SHARED = ("Gateway", "ListenerSet", "KongClusterPlugin")

Report = pb.WaitForResourceResponse


async def progress(replica: Replica, request: pb.WaitForResourceRequest) -> AsyncIterator[Report]:
    key = _key_of(request.ref)
    if why := why_unwatched(replica, key):
        if not request.may_be_unused:
            raise Refusal(StatusCode.FAILED_PRECONDITION, why)
        yield Report(resource=pb.Resource(ref=reference(key), verdict=pb.VERDICT_UNUSED, reasons=[why]))
        return
    wait, clock = _Wait(replica, key, request), asyncio.get_running_loop().time
    report, report_at = await wait.look(), clock() + REPORT_INTERVAL
    while not wait.is_over(report.resource):
        if report.undone or clock() >= report_at:
            yield report
            report_at = clock() + REPORT_INTERVAL
        await asyncio.sleep(REPORT_INTERVAL if report.undone else CHECK_INTERVAL)
        report = await wait.look()
    yield report


def _key_of(ref: pb.ResourceRef) -> Key:
    kind = resources.kind_named(ref.kind)
    key = Key(kind.kind, ref.namespace if kind.namespaced else "", ref.name)
    if kind.kind not in TRANSLATORS and kind.kind not in _USED:
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"A {kind.kind} has no verdict: wait for what uses it.")
    if not is_name(key):
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"{str(key)[:600]!r} is not the name of an object.")
    return key


class _Wait:
    def __init__(self, replica: Replica, key: Key, request: pb.WaitForResourceRequest) -> None:
        self._replica, self._engine, self._key, self._request = replica, replica.engine, key, request
        self._readings, self._read_at = Readings(replica), 0.0
        # Fixed once for each object, or under churn of endpoints no proxy might ever have the latest.
        self._targets: dict[Key, dict[Series, int]] = {}
        self._finished_users: dict[Key, pb.Resource] = {}

    def is_over(self, resource: pb.Resource) -> bool:
        if resource.verdict == pb.VERDICT_UNUSED:
            return self._request.may_be_unused
        return resource.verdict == pb.VERDICT_SERVED and not (self._request.strict and resource.warnings)

    async def look(self) -> Report:
        if step := await self._missing_step():
            self._targets.clear()
            self._finished_users.clear()
            return self._not_yet(step)
        # Lookups are half recorded during a build, but that says nothing against what was found before.
        if not self._engine.selector.is_settled:
            return self._not_yet("finished a build")
        return await self._report_on_users() if self._key.kind in _USED else self._report_on(self._key)

    async def _missing_step(self) -> str:
        engine, readings, clock = self._engine, self._readings, asyncio.get_running_loop().time
        while unread := (involved := self._involved()) - readings.found.keys():
            await readings.read(unread)
            self._read_at = clock()
        # A Secret may be absent only in that it lacks the label that is watched.
        may_be_absent = self._request.may_be_unused and self._key.kind in ("Secret", "ConfigMap")
        if readings.found[self._key] is None and not may_be_absent:
            raise Refusal(StatusCode.NOT_FOUND, f"{self._key} does not exist.")

        if unseen := [key for key in involved if not readings.agree(key, engine.store.objects.get(key))]:
            if clock() > self._read_at + REREAD_INTERVAL:
                await readings.read(unseen)
                self._read_at = clock()
            return f"seen the latest {min(unseen)}"
        if fetching := inputs_of(engine.builder, self._key) & engine.builder.awaited:
            return f"fetched {min(fetching)}"
        if engine.deletions.holds(self._key):
            return "served this version, which is held back until `fleetgate resume`"
        current = (key for key in involved if not engine.deletions.holds(key))
        stale = [key for key in current if engine.builder.objects.get(key) != engine.store.objects.get(key)]
        if engine.builder.outcomes(self._key) and not engine.reconciler.is_translated(self._key):
            stale.append(self._key)
        return f"translated the latest {min(stale)}" if stale else ""

    def _involved(self) -> set[Key]:
        inputs = inputs_of(self._engine.builder, self._key)
        followed = (key for key in inputs if key.kind in _FOLLOWED and is_name(key))
        return {self._key, *(key for key in followed if not why_unwatched(self._replica, key))}

    def _not_yet(self, step: str) -> Report:
        current = self._readings.found[self._key]
        return Report(
            resource=pb.Resource(
                ref=reference(self._key),
                verdict=pb.VERDICT_PENDING,
                wanted_generation=current.metadata.generation if isinstance(current, Resource) else 0,
                served_generation=resources.resource(self._engine, self._key).served_generation,
                reasons=[f"Fleetgate has not yet {step}.", *(f"{lack}." for lack in self._replica.unready())],
            )
        )

    def _report_on(self, key: Key) -> Report:
        engine, inputs = self._engine, inputs_of(self._engine.builder, key)
        resource = resources.resource(engine, key)
        resource.warnings.extend(dict.fromkeys(backends.dead_ends(engine.builder, key)))
        outdated = min(backends.outdated_slices(engine.builder, inputs), default=None)
        if outdated or (self._request.strict and resource.warnings):
            self._targets.pop(key, None)  # The targets that matter are yet to come.
        elif key not in self._targets:
            self._targets[key] = backends.target_versions(engine, inputs)

        spoiled = sorted(each for each in inputs & engine.status.broken if each.kind == "Secret")
        if spoiled and resource.verdict == pb.VERDICT_SERVED:
            # Its last good certificate may be served, but not the one that was just applied.
            resource.verdict = pb.VERDICT_BROKEN
            resource.reasons.extend(resources.resource(engine, spoiled[0]).reasons)
        elif resource.verdict == pb.VERDICT_SERVED:
            if outdated:
                resource.reasons.append(f"The EndpointSlices of {outdated} do not have its ports yet.")
            elif behind := backends.lacking_targets(engine, key, self._targets.get(key, {})):
                resource.reasons.append(pending(behind).message)
                resource.lagging_proxies = len(behind)
                resource.lagging.extend(proxies.proxy(engine, it) for it in behind[: resources.NAMED_LAGGING])
            if resource.reasons:
                resource.verdict = pb.VERDICT_PENDING
        is_undone = resource.verdict == pb.VERDICT_PENDING and engine.selector.stays_undone(key)
        return Report(resource=resource, undone=is_undone)

    async def _report_on_users(self) -> Report:
        """That of the first that is not served, if there is one."""
        whole = pb.Resource(ref=reference(self._key))
        users = sorted(users_of(self._engine.builder, self._key))
        answerable = {self._key, *([user for user in users if user.kind in _SHARED] or users)}
        for count, user in enumerate((each for each in users if each not in self._finished_users), start=1):
            report = self._report_on(user)
            resource = report.resource
            for sentences in (resource.reasons, resource.warnings):
                sentences[:] = [each if user == self._key else f"{user}: {each}" for each in sentences]
            if user not in answerable:
                del resource.warnings[:]
            is_excused = resource.verdict == pb.VERDICT_BROKEN and user not in answerable
            if not (self.is_over(resource) or is_excused or resource.verdict == pb.VERDICT_UNUSED):
                resource.ref.CopyFrom(whole.ref)
                resource.wanted_generation = resource.served_generation = 0
                return report
            self._finished_users[user] = resource
            if count % resources.BATCH == 0:
                await asyncio.sleep(0)
        served = [
            each for each in map(self._finished_users.__getitem__, users) if each.verdict == pb.VERDICT_SERVED
        ]
        if not served:
            whole.verdict = pb.VERDICT_UNUSED
            whole.reasons.append("Nothing that is served uses it.")
        else:
            whole.verdict, whole.proxies = pb.VERDICT_SERVED, max(each.proxies for each in served)
            whole.warnings.extend(
                [warning for each in served for warning in each.warnings][: resources.BATCH]
            )
        return Report(resource=whole)
