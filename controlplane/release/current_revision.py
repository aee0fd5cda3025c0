"""The revision that the cluster's newest objects make up.

A build only leaves a note here. Digesting waits until someone needs the result.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from controlplane.building.builder import Builder
from controlplane.history.versions import ROUTING_KINDS, SERVED_KINDS, Snapshot, version_of
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.translate.core.outcome import Outcome


class CurrentRevision:
    def __init__(self, builder: Builder) -> None:
        self.snapshot = Snapshot()
        self.followers: list[set[Key]] = []  # Each is given the keys whose version changes.
        self.on_note: list[Callable[[], None]] = []
        self.on_service: list[Callable[[Resource | None, Resource | None], None]] = []  # Before, and after.
        self._builder = builder
        self._notes: dict[Key, tuple[Resource | None, tuple[Outcome, ...]]] = {}
        self._sources: dict[Key, Resource] = {}
        self._services: dict[Key, Resource] = {}
        self._backends: dict[Key, tuple[Key, ...]] = {}
        self._users = Counter[Key]()

    def note(self, keys: Iterable[Key]) -> None:
        """To be called right after a build, so that the notes always add up to a state that there was."""
        builder = self._builder
        for key in keys:
            if key.kind in ROUTING_KINDS:
                self._notes[key] = builder.objects.get(key), tuple(builder.outcomes(key).values())
        if self._notes:
            for notify in self.on_note:
                notify()

    def refresh(self) -> Iterator[None]:
        while self._notes:
            key, (resource, outcomes) = self._notes.popitem()
            if key.kind == "Service":
                before = self._services.pop(key, None)
                for notify in self.on_service:
                    notify(before, resource)
                self._services.update({key: resource} if resource else {})
                self._put_service(key)
            elif key.kind in SERVED_KINDS:
                self._put(key, _served(outcomes))
                self._count_backends(key, outcomes)
            else:
                self._put(key, resource)
            yield

    def _count_backends(self, key: Key, outcomes: tuple[Outcome, ...]) -> None:
        before = set(self._backends.pop(key, ()))
        after = {
            Key("Service", backend.namespace, backend.service)
            for outcome in outcomes
            for placement in outcome.placements
            for upstream in placement.upstreams
            for backend in upstream.backends
        }
        if after:
            self._backends[key] = tuple(after)
        for service in before ^ after:
            self._users[service] += 1 if service in after else -1
            if not self._users[service]:
                del self._users[service]
            self._put_service(service)

    def _put_service(self, key: Key) -> None:
        self._put(key, self._services.get(key) if key in self._users else None)

    def _put(self, key: Key, resource: Resource | None) -> None:
        resource = None if isinstance(resource, Unreadable) else resource
        if self._sources.get(key) is resource:
            return
        self._sources.pop(key, None)
        if resource:
            self._sources[key] = resource
        version = version_of(resource) if resource else None
        if version != self.snapshot.objects.get(key):
            self.snapshot.put(key, version)
            for follower in self.followers:
                follower.add(key)


def _served(outcomes: tuple[Outcome, ...]) -> Resource | None:
    """The object, or its last accepted version if that is what every dialect serves."""
    if not outcomes:
        return None
    return next((each.resource for each in outcomes if not each.fallback), outcomes[0].fallback)
