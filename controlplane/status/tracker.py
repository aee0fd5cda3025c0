"""Follows every object from a change until its fleets serve it, and says when its status is due."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

import orjson
import structlog

from controlplane.resources.base import Key
from controlplane.status import metrics
from controlplane.status.conditions import Json
from controlplane.status.desired import desired_status, parent_key
from controlplane.status.object_status import ObjectStatus, Situation, lagging_in, status_of
from controlplane.status.programmed import TooEarly, pending
from controlplane.status.work_queue import WorkQueue
from controlplane.translate.core.options import Options
from controlplane.translate.core.outcome import Problem
from controlplane.translate.core.reports import Condition, ListenerId, ParentReport, PolicyReport, RouteReport

log = structlog.get_logger()

# A change that converges within this time costs one write. After it, the wait is explained.
GRACE = 1.0
# A burst of new routes costs their Gateway one write in this time.
ATTACHED_ROUTES_DELAY = 0.5
# The proxies that a waiting object names are rewritten no more often than this.
RENAME_LAGGING_EVERY = 5.0


class Cluster(Situation, Protocol):
    def addresses(self, fleet: str, *, udp: bool = False) -> list[str]: ...

    def is_known_absent(self, key: Key) -> bool:
        """Whether it does not exist, as opposed to being out of this installation's sight."""


class _Wait(NamedTuple):
    version: str
    since: float


class StatusTracker:
    def __init__(self, cluster: Cluster, options: Options) -> None:
        self.controller_name = options.gateway_controller_name
        self.ingress_class = options.ingress_class
        self.work_queue = WorkQueue()
        self.waiting: dict[Key, _Wait] = {}
        self.broken: set[Key] = set()
        self.troubled: dict[Key, tuple[Problem, ...]] = {}  # Warnings included.
        self.served_generation: dict[Key, int] = {}  # The last that every proxy was seen to serve.
        self.on_problems: list[Callable[[Key], None]] = []
        self._cluster = cluster
        self._parents: dict[Key, tuple[ParentReport, ...]] = {}  # Of every object that is ours.
        self._former_parents: dict[Key, set[Key]] = {}
        self._attached = Counter[ListenerId]()
        self._explained: set[Key] = set()
        self._rename: asyncio.TimerHandle | None = None

    def object_status(self, key: Key) -> ObjectStatus | None:
        return status_of(self._cluster, key)

    @property
    def failed_for_kic(self) -> int:
        """The objects that KIC's metrics would count as broken: one missing reference is enough."""
        lacking = (key for key, problems in self.troubled.items() if any(it.unresolved for it in problems))
        # For a spoiled key pair it counts what uses the Secret, and not the Secret.
        broken = {key for key in self.broken if not (key.kind == "Secret" and self._is_only_a_pair(key))}
        return len(broken.union(lacking))

    @property
    def warned(self) -> int:
        """The objects that have only warnings."""
        return len(self.troubled) - len(self.broken)

    @property
    def rejected(self) -> int:
        return sum(any(it.rejected for it in self.troubled.get(key, ())) for key in self.broken)

    def review(self, keys: Iterable[Key]) -> Iterator[None]:
        """Take in changed outcomes. Yields after each."""
        for key in keys:
            object_status = self.object_status(key)
            self._follow_parents(key, object_status)
            self._follow_wait(key, object_status)
            self.broken.discard(key)
            if object_status and object_status.outcome.faults:
                self.broken.add(key)
            self._follow_problems(key, object_status.problems if object_status else ())
            self.work_queue.add(key)
            yield
        self._count()

    def review_waiting(self) -> Iterator[None]:
        """Some fleet's floor has moved."""
        for key in list(self.waiting):
            object_status = self.object_status(key)
            self._follow_wait(key, object_status)
            if object_status is None or not object_status.waiting or len(object_status.fleets) > 1:
                self.work_queue.add(key)
            yield
        self._count()

    def members_changed(self) -> None:
        if self._explained and self._rename is None:
            self._rename = asyncio.get_running_loop().call_later(RENAME_LAGGING_EVERY, self._rename_lagging)

    def desired(self, key: Key, stored: Json, now: str) -> Json:
        """The status to write, which is `stored` when there is nothing to say yet."""
        object_status = self.object_status(key)
        self._follow_wait(key, object_status)
        try:
            status = desired_status(key, object_status, stored, self, now)
        except TooEarly:
            return stored
        if status == stored:
            self._former_parents.pop(key, None)
        return status

    # What `desired_status` asks.

    def addresses(self, fleet: str, *, udp: bool = False) -> list[str]:
        return self._cluster.addresses(fleet, udp=udp)

    def attached_routes(self, listener: ListenerId) -> int:
        return self._attached[listener]

    def explain_wait(self, key: Key, fleets: Collection[str]) -> Condition:
        self._explained.add(key)
        left = self.waiting[key].since + GRACE - asyncio.get_running_loop().time()
        if left > 0:
            self.work_queue.add_after(key, left + 0.001)
            raise TooEarly
        return pending([member for fleet in fleets for member in lagging_in(self._cluster, fleet, key)])

    def may_remove(self, key: Key, parent: Key) -> bool:
        if parent in self._former_parents.get(key, ()) or self._cluster.is_known_absent(parent):
            return True
        return parent.kind != "Service" and parent in self._parents

    def forget(self, key: Key) -> None:
        """The object has been deleted."""
        self.served_generation.pop(key, None)
        self._former_parents.pop(key, None)

    def _is_only_a_pair(self, key: Key) -> bool:
        return not any(each.placements for each in self._cluster.outcomes(key).values())

    def _follow_wait(self, key: Key, object_status: ObjectStatus | None) -> None:
        now = asyncio.get_running_loop().time()
        if object_status and object_status.served:
            self.served_generation[key] = object_status.outcome.resource.metadata.generation
        if object_status and object_status.waiting:
            if key not in self.waiting or self.waiting[key].version != object_status.outcome.version:
                self.waiting[key] = _Wait(object_status.outcome.version, now)
        elif wait := self.waiting.pop(key, None):
            self._explained.discard(key)
            if object_status and object_status.served:
                metrics.CONVERGENCE.observe(now - wait.since)

    def _follow_problems(self, key: Key, problems: tuple[Problem, ...]) -> None:
        before = self.troubled.pop(key, ())
        if problems:
            self.troubled[key] = problems
        for problem in problems:
            if problem not in before:
                log.warning("An object has a problem", object=str(key), cause=problem.message)
        if before or problems:
            for notify in self.on_problems:
                notify(key)

    def _follow_parents(self, key: Key, object_status: ObjectStatus | None) -> None:
        before = self._parents.pop(key, ())
        after = _parents_of(object_status) if object_status else ()
        if object_status:
            self._parents[key] = after
        if before == after:
            return
        if before and not self._cluster.is_known_absent(key):
            references = (orjson.loads(parent.reference) for parent in before)
            former = self._former_parents.setdefault(key, set())
            former.update(parent_key(reference, key.namespace) for reference in references)
        left, joined = (
            {each for parent in parents for each in parent.listeners} for parents in (before, after)
        )
        for listener in left ^ joined:
            self._attached[listener] += 1 if listener in joined else -1
            if not self._attached[listener]:
                del self._attached[listener]
            self.work_queue.add_after(listener.owner, ATTACHED_ROUTES_DELAY)

    def _rename_lagging(self) -> None:
        self._rename = None
        for key in sorted(self._explained):
            self.work_queue.add_to_backlog(key)

    def _count(self) -> None:
        broken, waiting = len(self.broken), len(self.waiting)
        metrics.OBJECTS.labels("broken").set(broken)
        metrics.WARNED.set(self.warned)
        metrics.OBJECTS.labels("pending").set(waiting)
        metrics.OBJECTS.labels("settled").set(max(0, len(self._parents) - broken - waiting))


def _parents_of(object_status: ObjectStatus) -> tuple[ParentReport, ...]:
    match object_status.outcome.report:
        case PolicyReport(ancestors=ancestors):
            return ancestors
        case RouteReport():
            return tuple(
                parent
                for fleet, each in object_status.fleets.items()
                if isinstance(each.outcome.report, RouteReport)
                for parent in each.outcome.report.parents
                if parent.fleet == fleet
            )
    return ()
