"""Stands between the store and the builder, and gives it held objects in place of the cluster's.

Every replica has one. Only the leader's guard decides what is in it.
"""

from collections.abc import Callable, Iterable, Mapping

from controlplane.building.builder import Builder
from controlplane.kube.store import Store
from controlplane.release.deletions.delay import QUIET, DeletionDelay
from controlplane.release.deletions.falls import FEWEST_ROUTES, WINDOW, clock
from controlplane.release.deletions.kept import KEPT_KINDS, UNTRANSLATED_KINDS, Kept, digest_of
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Namespace, Secret
from controlplane.resources.gateway import Gateway, ListenerSet
from controlplane.resources.key_pairs import TLS_TYPE, pair_of
from controlplane.translate.core.facts import InUse

Changes = dict[Key, Resource | None]


class Holdings:
    def __init__(self, store: Store, builder: Builder) -> None:
        self.held: dict[Key, Kept] = {}
        self.on_due: list[Callable[[], None]] = []  # A build is.
        self.store, self._builder = store, builder
        self._delay = DeletionDelay(self.ask_for_a_build)
        self._due: set[Key] = set()
        self._unneeded: set[Key] = set()
        # Of namespaces that are being deleted. They are in no record, so they end with the process.
        self._certificates: dict[Key, Secret] = {}
        self._deleted_at: dict[Key, float] = {}
        self._shown: set[Key] = set()  # The certificates that held objects name.

    @property
    def is_applied(self) -> bool:
        """Whether the builder has been given all that is held, and nothing that no longer is."""
        return not self._due

    def ask_for_a_build(self) -> None:
        for notify in self.on_due:
            notify()

    def effective(self, key: Key) -> Resource | None:
        today = self.store.objects.get(key)
        if self.stands(key):
            return self.held[key].resource
        return today or (self._certificates.get(key) if key in self._shown else None)

    def stands(self, key: Key) -> bool:
        """Whether it is held, and the cluster still has what it is held against."""
        return key in self.held and self.held[key].in_place_of == digest_of(self.store.objects.get(key))

    def stands_in_for(self, key: Key) -> bool:
        return self.effective(key) is not self.store.objects.get(key)

    def replace(self, held: Mapping[Key, Kept]) -> None:
        """Takes effect with the next build."""
        self._due |= self.held.keys() | held.keys()
        self.held = dict(held)
        self._due |= self._follow_certificates()
        self.ask_for_a_build()

    def change(self, entries: Mapping[Key, Kept | None]) -> Changes:
        """Hold these, or with None let them go. Returns what to give the builder, there and then."""
        for key, kept in entries.items():
            if kept:
                self.held[key] = kept
            else:
                self.held.pop(key, None)
        return {key: self.effective(key) for key in sorted(entries.keys() | self._follow_certificates())}

    def let_go_soon(self, keys: Iterable[Key]) -> None:
        """As if they were deleted just now, since whoever restores routes may be about to restore these."""
        for key in keys:
            del self.held[key]
            self._unneeded.add(key)
        self._unneeded |= self._follow_certificates()
        self.ask_for_a_build()

    def admit(self, changed: Iterable[Key], *, leads: bool, at_once: bool) -> Changes:
        """What the builder is to be given, now that these have changed in the store."""
        due, fresh = self._due | self._delay.take(early=at_once), self._unneeded.union(changed)
        self._due, self._unneeded = set(), set()
        may_wait = not at_once and any(it.routes >= FEWEST_ROUTES for it in self._builder.all_series.values())
        changes, waiting = Changes(), set()
        self._forget_certificates()
        for key in sorted(due | fresh):
            if key.kind == "Secret":
                self._follow_secret(key)
            resource = self.effective(key)
            if resource is None and may_wait and key not in due and self._matters(key):
                waiting.add(key)
            else:
                changes[key] = resource
        # A standby waits longer, to hear of a hold first: a sidecar pushes what it builds.
        self._delay.update(waiting, changes.keys(), 0 if leads else QUIET)
        return changes

    def _forget_certificates(self) -> None:
        since = clock() - WINDOW
        for key in [key for key, time in self._deleted_at.items() if time < since and key not in self._shown]:
            del self._deleted_at[key]
            self._certificates.pop(key, None)

    def _matters(self, key: Key) -> bool:
        builder = self._builder
        if key.kind not in KEPT_KINDS or key not in builder.objects:
            return key in self._certificates
        if key.kind != "Service":
            return bool(builder.outcomes(key)) or key.kind in UNTRANSLATED_KINDS
        views = (each.view for each in builder.translators.values())
        return bool(builder.outcomes(key)) or any(view.fact(InUse, key) for view in views)

    def _follow_secret(self, key: Key) -> None:
        """A Secret that is deleted by itself is revoked. One that goes with its namespace is not."""
        earlier = self._builder.objects.get(key)
        if key in self.store.objects:
            self._certificates.pop(key, None)
        elif isinstance(earlier, Secret) and earlier.type == TLS_TYPE and self._is_going(key.namespace):
            pair = earlier.last_good or pair_of(earlier)
            self._certificates[key] = earlier.model_copy(update={"data": pair, "last_good": None})
            self._deleted_at[key] = clock()

    def _is_going(self, name: str) -> bool:
        key = Key("Namespace", "", name)
        if isinstance(namespace := self.store.objects.get(key), Namespace):
            return namespace.status.phase == "Terminating"
        return key in self._builder.objects

    def _follow_certificates(self) -> set[Key]:
        """Returns those that come or go."""
        before = self._shown
        self._shown = {key for kept in self.held.values() for key in _certificates_of(kept.resource)}
        return (before ^ self._shown) & self._certificates.keys()


def _certificates_of(resource: Resource) -> list[Key]:
    kind, namespace, _ = resource.key
    if isinstance(resource, Gateway | ListenerSet):
        secured = (listener.tls for listener in resource.spec.listeners if listener.tls)
        return [
            Key("Secret", it.namespace or namespace, it.name)
            for tls in secured
            for it in tls.certificate_refs
        ]
    if kind in ("Ingress", "TCPIngress"):
        return [Key("Secret", namespace, each.secret_name) for each in resource.spec.tls]  # type: ignore[attr-defined]
    return []
