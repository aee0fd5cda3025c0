"""Tells owners of their objects' problems, and operators of pushes, in Events with KIC's reasons.

An Event is named for what it says, so one that an earlier leader sent is refused as a duplicate.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

import structlog

from controlplane.fleet.member import Member, State
from controlplane.kube.client import Api, ApiError, ApiUnreachable
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME
from controlplane.status import metrics
from controlplane.status.tracker import StatusTracker
from controlplane.status.work_queue import WorkQueue
from controlplane.status.writer import timestamp

log = structlog.get_logger()

# The API server drops an Event after an hour, and an Ingress has nowhere else to show a problem.
RESEND_EVERY = 65 * 60.0
# Objects applied together arrive apart, and a reference that is missing for that long is no news.
SETTLING_TIME = 1.0
RETRY_AFTER = 5.0
MAX_MESSAGE = 1024
MAX_PER_OBJECT = 10


class Event(NamedTuple):
    about: Key
    uid: str
    occasion: str  # Tells apart two Events with one message.
    reason: str
    message: str

    @property
    def name(self) -> str:
        digest = hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:16]
        return f"{self.about.name[:200].rstrip('.-')}.{digest}"


class Events:
    def __init__(
        self, api: Api, status_tracker: StatusTracker, pod: Key | None, may_write: Callable[[], bool]
    ) -> None:
        self._api = api
        self._status_tracker = status_tracker
        self._pod = pod
        self._may_write = may_write
        self._work_queue = WorkQueue()
        self._sent: dict[Key, set[Event]] = {}
        self._push_results: dict[str, str] = {}
        self._unsent_of_pod: dict[str, Event] = {}
        status_tracker.on_problems.append(lambda key: self._work_queue.add_after(key, SETTLING_TIME))

    def check_everything(self) -> None:
        for key in self._status_tracker.troubled:
            self._work_queue.add_to_backlog(key)

    def member_changed(self, member: Member, present: bool) -> None:
        """One Event when a proxy first takes a config, and one each time that it stops or starts again."""
        if not present:
            self._push_results.pop(member.id, None)
            self._unsent_of_pod.pop(member.id, None)
            return
        if member.state is State.SYNCED:
            reason, message = "KongConfigurationSucceeded", f"{member.name} serves its config"
        elif member.state is State.REJECTED:
            reason, message = "KongConfigurationApplyFailed", f"{member.name}: {member.last_error}"
        else:
            return
        if self._pod and member.last_push_at is not None and self._push_results.get(member.id) != reason:
            self._push_results[member.id] = reason
            self._unsent_of_pod[member.id] = Event(self._pod, "", str(member.last_push_at), reason, message)
            self._work_queue.add_to_backlog(self._pod)

    def announce(self, reason: str, message: str) -> None:
        """Warn of something that concerns a whole fleet."""
        if self._pod:
            self._unsent_of_pod[f"{reason} {message}"] = Event(self._pod, "", timestamp(), reason, message)
            self._work_queue.add(self._pod)

    async def run(self) -> NoReturn:
        while True:
            try:
                async with asyncio.timeout(RESEND_EVERY):
                    await self._work()
            except TimeoutError:
                self._sent.clear()
                self.check_everything()

    async def _work(self) -> NoReturn:
        while True:
            key = await self._work_queue.take()
            try:
                await (self._send_of_pod() if key == self._pod else self._send_problems(key))
            except (ApiError, ApiUnreachable):
                self._work_queue.add_after(key, RETRY_AFTER)
            finally:
                self._work_queue.done(key)
            await asyncio.sleep(0)

    async def _send_of_pod(self) -> None:
        if self._unsent_of_pod:
            event = self._unsent_of_pod.pop(next(iter(self._unsent_of_pod)))
            await self._send(event)
            self._work_queue.add_to_backlog(event.about)

    async def _send_problems(self, key: Key) -> None:
        events = list(self._problems_of(key))
        before = self._sent.pop(key, set())
        sent = {event for event in events if event in before or await self._send(event)}
        if sent:
            self._sent[key] = sent

    def _problems_of(self, key: Key) -> Iterator[Event]:
        if object_status := self._status_tracker.object_status(key):
            uid, version = object_status.outcome.resource.metadata.uid, object_status.outcome.version
            for problem in object_status.problems[:MAX_PER_OBJECT]:
                reason = "KongConfiguration" + ("ApplyFailed" if problem.rejected else "TranslationFailed")
                yield Event(key, uid, version, reason, problem.message)

    async def _send(self, event: Event) -> bool:
        """False if it is not ours to send. Raises where another try may succeed."""
        if not self._may_write():
            return False
        await self._api.limiter.acquire()
        if not self._may_write():
            return False
        about = event.about
        body = {
            "metadata": {"name": event.name},
            "involvedObject": {
                "apiVersion": BY_NAME[about.kind].api_version if about.kind in BY_NAME else "v1",
                "kind": about.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": event.uid,
            },
            "type": "Normal" if event.reason.endswith("Succeeded") else "Warning",
            "reason": event.reason,
            "message": event.message[:MAX_MESSAGE],
            "source": {"component": "kong-client"},
            "count": 1,
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
        }
        try:
            await self._api.request(
                "POST", f"/api/v1/namespaces/{about.namespace or 'default'}/events", body=body
            )
            metrics.EVENTS.labels(event.reason).inc()
        except ApiError as error:
            if error.status >= 429:
                raise
            if error.status != 409:
                log.warning("Cannot send an Event", object=str(about), cause=str(error))
        return True
