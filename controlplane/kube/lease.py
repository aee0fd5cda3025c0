"""Leader election on a Lease, by the same rules as client-go, so that the two can share one.

- Every write is conditional on the resourceVersion last seen, so a stale view can lose a race but
  never win one.
- Times in the Lease are never compared with ours. A standby takes over once it has seen the Lease
  unchanged for its whole duration, by its own monotonic clock.
- A leader counts its term from before it sent its last successful renewal, and the term is shorter
  than the duration. So it has stopped by the time that anyone else may start.

A lease does not fence: a request sent during a term can still land after it.
"""

import asyncio
import math
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import NoReturn

import structlog

from controlplane.kube import answers, metrics
from controlplane.kube.client import Api, ApiError, ApiUnreachable, Manifest
from controlplane.kube.reflector import ObjectWatch

log = structlog.get_logger()

ADDRESS = "fleetgate.io/leader-address"
# client-go keeps annotations when it takes over, so the address says whose it is.
ADDRESS_OWNER = "fleetgate.io/leader"
RELEASE_TIMEOUT = 3.0
NEVER = float("-inf")


@dataclass(frozen=True)
class ElectionOptions:
    name: str
    namespace: str
    pod_name: str = field(default_factory=socket.gethostname)
    advertise_address: str = ""
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", self.name):
            raise ValueError(f"The election's id, {self.name!r}, cannot be the name of a Lease.")
        if not self.retry_period > 0:
            raise ValueError("The election's retry period must be longer than zero.")
        if not self.renew_deadline > 1.2 * self.retry_period:
            raise ValueError(
                f"The election's renew deadline ({self.renew_deadline:g}s) must be longer than "
                f"1.2 times its retry period ({self.retry_period:g}s)."
            )
        if not self.lease_duration > self.renew_deadline:
            raise ValueError(
                f"The election's lease duration ({self.lease_duration:g}s) must be longer than "
                f"its renew deadline ({self.renew_deadline:g}s)."
            )

    @property
    def term(self) -> float:
        """How long one renewal lets us lead: until the next is due, and the renew deadline after that."""
        margin = (self.lease_duration - self.renew_deadline) / 2
        return self.renew_deadline + min(self.retry_period, margin)


class Elector:
    def __init__(self, api: Api, options: ElectionOptions, random: Random | None = None) -> None:
        self.on_change: list[Callable[[], None]] = []  # `is_leader()` or `leader` has changed.
        self._random = random or Random()
        # A restarted container keeps its pod's name, and must not be taken for its predecessor.
        self.identity = f"{options.pod_name}_{self._random.getrandbits(48):012x}"
        self.obstacle = ""  # What the role lacks, while it keeps us from standing.
        self._api = api
        self._options = options
        self._loop = asyncio.get_running_loop()
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{options.namespace}/leases"
        self._path = f"{self._collection}/{options.name}"
        self._lease: Manifest | None = None
        self._is_current = False  # False until the Lease is read, and after a write whose fate is unknown.
        self._taken_until = NEVER  # By another holder.
        self._term_ends = NEVER
        self._term_timer: asyncio.TimerHandle | None = None
        self._announced = (False, "")
        self._last_complaint = ""
        self._wake = asyncio.Event()

    def is_leader(self) -> bool:
        """Ask right before each push or write, with nothing awaited in between."""
        return self._loop.time() < self._term_ends

    @property
    def leader(self) -> str:
        """The holder's identity as last seen; empty when there is none."""
        return _spec(self._lease).get("holderIdentity") or ""

    @property
    def leader_address(self) -> str:
        annotations = (self._lease["metadata"].get("annotations") if self._lease else None) or {}
        return annotations.get(ADDRESS, "") if annotations.get(ADDRESS_OWNER) == self.leader else ""

    async def run(self) -> None:
        watch = ObjectWatch(
            self._api,
            kind="Lease",
            collection=self._collection,
            name=self._options.name,
            shape=answers.Lease,
            on_object=self._on_watched,
            random=self._random,
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(watch.run(), name="Lease")
                await self._campaign()
        finally:
            self._set_term(NEVER)
            await self._release()

    async def _campaign(self) -> NoReturn:
        options = self._options
        while True:
            self._wake.clear()
            started, was_leader = self._loop.time(), self.is_leader()
            try:
                # Half the deadline, so that one hung connection leaves time to try another.
                async with asyncio.timeout(options.renew_deadline / 2):
                    await self._stand()
            except (ApiError, ApiUnreachable, TimeoutError) as error:
                self._failed(error, was_leader)
                await asyncio.sleep(options.retry_period / (10 if was_leader else 2))
                continue
            self.obstacle = self._last_complaint = ""
            holding = self.leader == self.identity
            with suppress(TimeoutError):
                async with asyncio.timeout_at(
                    started + options.retry_period if holding else self._taken_until
                ):
                    await self._wake.wait()

    async def _stand(self) -> None:
        """Take or renew the Lease, unless it is someone else's."""
        while True:
            if not self._is_current:
                await self._read()
            if self._loop.time() < self._taken_until:
                return
            sent = self._loop.time()
            if await self._write(self._claim()):
                self._set_term(sent + self._options.term)
                return

    async def _release(self) -> None:
        try:
            async with asyncio.timeout(RELEASE_TIMEOUT):
                while True:
                    if not self._is_current:
                        await self._read()
                    if self.leader != self.identity:
                        return
                    if await self._write({"holderIdentity": "", "leaseDurationSeconds": 1}):
                        log.info("Released the Lease", lease=self._options.name)
        except (ApiError, ApiUnreachable, TimeoutError) as error:
            if self.leader == self.identity:
                log.warning("Could not release the Lease; it will expire", cause=_cause(error))

    async def _read(self) -> None:
        try:
            self._observe(answers.expect(answers.Lease, await self._api.request("GET", self._path)))
        except ApiError as error:
            if error.status != 404:
                raise
            self._observe(None)

    def _claim(self) -> Manifest:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._options.lease_duration),
            "renewTime": now,
        }
        if self.leader != self.identity:
            transitions = _spec(self._lease).get("leaseTransitions", 0) + 1 if self._lease else 0
            claim |= {"acquireTime": now, "leaseTransitions": transitions}
        return claim

    async def _write(self, changes: Manifest) -> bool:
        """False if someone else wrote first."""
        lease = self._lease
        metadata: Manifest = lease["metadata"] if lease else {"name": self._options.name}
        ours = {ADDRESS: self._options.advertise_address, ADDRESS_OWNER: self.identity}
        body = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {**metadata, "annotations": {**(metadata.get("annotations") or {}), **ours}},
            "spec": {**_spec(lease), **changes},
        }
        method, path = ("PUT", self._path) if lease else ("POST", self._collection)
        self._is_current = False
        try:
            self._observe(answers.expect(answers.Lease, await self._api.request(method, path, body=body)))
        except ApiError as error:
            if error.status == 409 or (lease and error.status == 404):
                return False
            raise
        return True

    def _on_watched(self, lease: Manifest | None) -> None:
        if self.leader != self.identity:
            self._observe(lease)
            self._wake.set()
        elif _spec(lease).get("holderIdentity") != self.identity:
            # The event may be older than our last write. Renewing now finds out.
            self._wake.set()

    def _observe(self, lease: Manifest | None) -> None:
        changed = _spec(lease) != _spec(self._lease)
        self._lease, self._is_current = lease, True
        # Deleting the Lease does not end its holder's term, so that is waited out like any other.
        if lease is not None and changed:
            if self.leader in ("", self.identity):
                self._taken_until = NEVER
            else:
                duration = _spec(lease).get("leaseDurationSeconds") or self._options.lease_duration
                self._taken_until = self._loop.time() + duration
            if self.leader != self.identity:
                self._set_term(NEVER)
        self._announce()

    def _set_term(self, ends: float) -> None:
        # A term that ran out while the process was frozen is announced before the next one hides it.
        self._announce()
        self._term_ends = ends
        if self._term_timer:
            self._term_timer.cancel()
        self._term_timer = self._loop.call_at(ends, self._set_term, NEVER) if self.is_leader() else None
        self._announce()

    def _announce(self) -> None:
        before, self._announced = self._announced, (self.is_leader(), self.leader)
        if before == self._announced:
            return
        leading = self._announced[0]
        metrics.LEADER.set(leading)
        if leading and not before[0]:
            metrics.LEADER_ACQUISITIONS.inc()
            log.info("Became the leader", identity=self.identity)
        elif before[0] and not leading:
            log.info("Stopped leading", identity=self.identity)
        elif self.leader not in ("", self.identity):
            log.info("Standing by", leader=self.leader)
        for notify in self.on_change:
            notify()

    def _failed(self, error: Exception, was_leader: bool) -> None:
        if was_leader:
            metrics.LEASE_RENEWAL_FAILURES.inc()
        if isinstance(error, ApiError) and error.status in (403, 404, 422):
            self.obstacle = f"cannot stand for election: {error}"
        if _cause(error) != self._last_complaint:
            self._last_complaint = _cause(error)
            log.warning("Cannot take or renew the Lease; retrying", cause=self._last_complaint)


def _spec(lease: Manifest | None) -> Manifest:
    return lease.get("spec", {}) if lease else {}


def _cause(error: Exception) -> str:
    return str(error) or "the API server did not answer in time"
