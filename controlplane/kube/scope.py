"""Which objects this installation can see."""

from dataclasses import dataclass

from controlplane.kube.store import Store
from controlplane.resources.base import Key


@dataclass(frozen=True)
class WatchScope:
    store: Store
    namespaces: frozenset[str] = frozenset()  # Empty for all.
    unwatched_kinds: frozenset[str] = frozenset()
    only_gateway: Key | None = None

    def has_namespace(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def is_known_absent(self, key: Key) -> bool:
        """Whether it does not exist, as opposed to being out of sight."""
        return (
            key not in self.store.objects
            and key.kind not in self.unwatched_kinds
            and (not key.namespace or self.has_namespace(key.namespace))
            and (key.kind != "Gateway" or self.only_gateway in (None, key))
        )
