"""The cluster as it would be with some objects changed, at the cost of only what is looked up."""

from collections.abc import Hashable, Mapping
from typing import TypeVar, cast

from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.resources.base import Key, Resource
from controlplane.translate.backends.certificates import is_asked_for_certificate
from controlplane.translate.core.facts import InUse, Withheld
from controlplane.translate.core.view import Index, View
from controlplane.translate.costs.shares import Room
from controlplane.translate.translator import Translator

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

# These are translated only while something uses them, and are best checked before anything does.
CHECKED_UNUSED = frozenset({"KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy"})


class ProposedCluster(View):
    """Good for one judgement. It borrows the live view's indexes and facts, which may move meanwhile."""

    def __init__(
        self, live: Translator, objects: Mapping[Key, Resource | None], changed: Mapping[Key, Resource]
    ) -> None:
        super().__init__(live.view.options, live.view.lowering)
        self.seen: dict[Key, Resource | None] = {}
        self._live, self._shares = live.view, live.shares
        self._cluster, self._changed = objects, changed

    def peek(self, key: Key) -> Resource | None:
        found = self.seen[key] = self._changed.get(key) or self._cluster.get(key)
        return found

    def keys(self, index: Index[R], value: Hashable) -> list[Key]:
        filed = set(self._live.keys(index, value)) - self._changed.keys()
        for key, resource in self._changed.items():
            if isinstance(resource, index.model) and value in index.values(self, resource):
                filed.add(key)
        return sorted(filed)

    def fact(self, type_: type[T], key: Key) -> T | None:
        if type_ is Withheld:
            return None  # A lack of room is no fault in the text, and the edit may be the cure.
        if key not in self._changed:
            return self._live.fact(type_, key)
        if type_ is Room:
            return cast(T, self._shares.room_for(key))
        # A changed object stands on its own text: no earlier version or rejection counts for it.
        if type_ is not InUse:
            return None
        in_use = self._live.fact(InUse, key)
        # Plugins have no class, so where none can run, an unused one is likely another controller's.
        if in_use is None and key.kind in CHECKED_UNUSED and self.capabilities.runs_plugins:
            in_use = InUse(frozenset({DEFAULT_FLEET}), frozenset())
        # A sound key pair is in no outcome's `uses`.
        if in_use is None and is_asked_for_certificate(self._live, key):
            in_use = InUse(frozenset(), frozenset())
        return cast(T | None, in_use)
