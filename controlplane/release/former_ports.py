"""Ports that Services have lost while an earlier revision, which may still ask for them, is served.

A Service's ports are no part of a revision. Every replica sees them change, and bridges the gap at once. The
leader records those that are needed for longer, so that they outlive it.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from controlplane.release.overlay import Overlay
from controlplane.release.state import FormerPort
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Service, ServicePort
from controlplane.translate.backends.ports import successor
from controlplane.translate.core.facts import LostPorts
from controlplane.translate.core.view import View

# For the route's edit to follow its Service's.
GRACE = 60.0
# So that the record fits in a ConfigMap.
MAX_RECORDED = 500


class FormerPorts:
    def __init__(self) -> None:
        self.lost_at: dict[FormerPort, float] = {}
        self._facts: dict[Key, LostPorts] = {}
        self._is_stale = False

    def note(self, before: Resource | None, after: Resource | None) -> None:
        if not isinstance(before, Service):
            return
        kept = {_address(each) for each in after.spec.ports} if isinstance(after, Service) else set()
        for port in before.spec.ports:
            if _address(port) not in kept:
                former = FormerPort(namespace=before.key.namespace, service=before.key.name, port=port)
                self.lost_at[former], self._is_stale = asyncio.get_running_loop().time(), True

    def learn(self, recorded: Iterable[FormerPort]) -> None:
        for each in recorded:
            if each not in self.lost_at:
                self.lost_at[each], self._is_stale = -math.inf, True

    def needed(
        self, overlays: Sequence[Overlay], today: Mapping[Key, Resource], *, is_pinned: bool
    ) -> tuple[FormerPort, ...]:
        """Under a pin all are. Otherwise a route that is not held back must follow its Service by itself."""
        used = {
            service
            for overlay in (() if is_pinned else overlays)
            for key in overlay.overrides
            for outcome in overlay.builder.outcomes(key).values()
            for service in outcome.uses
        }
        needed = [
            each
            for each in self.lost_at
            if (is_pinned or each.key in used)
            and isinstance(service := today.get(each.key), Service)
            and successor(each.port, service)
        ]
        return tuple(sorted(needed[:MAX_RECORDED], key=_order))

    def still_used(self, base: Overlay) -> set[Key]:
        """What the newest objects no longer use, only because a route asks for a port that is gone."""
        services, used = {each.key for each in self.lost_at}, set[Key]()
        for key in base.held_in_part | base.held_back if services else ():
            for outcome in base.builder.outcomes(key).values():
                if not services.isdisjoint(outcome.uses):
                    used |= outcome.uses
        namespaces = {each.namespace for each in used & services}
        return used | {
            key for key in base.overrides if key.kind == "BackendTLSPolicy" and key.namespace in namespaces
        }

    def expire(self, kept: Iterable[FormerPort]) -> bool:
        """Returns whether any was forgotten."""
        now = asyncio.get_running_loop().time()
        expired = {each for each, time in self.lost_at.items() if now - time > GRACE}.difference(kept)
        for each in expired:
            del self.lost_at[each]
        self._is_stale |= bool(expired)
        return bool(expired)

    def prime(self, view: View) -> None:
        for key, fact in self._facts.items():
            view.set_fact(LostPorts, key, fact)

    def update(self, overlays: Iterable[Overlay]) -> None:
        if not self._is_stale:
            return
        ports = defaultdict[Key, list[ServicePort]](list)
        for each in sorted(self.lost_at, key=_order):
            ports[each.key].append(each.port)
        facts = {key: LostPorts(tuple(lost)) for key, lost in ports.items()}
        for overlay in overlays:
            for translator in overlay.builder.translators.values():
                for key in facts.keys() | self._facts.keys():
                    translator.view.set_fact(LostPorts, key, facts.get(key))
        self._facts, self._is_stale = facts, False


def _address(port: ServicePort) -> tuple[str, int, str]:
    return port.name, port.port, port.protocol


def _order(former: FormerPort) -> tuple[Key, tuple[str, int, str], str]:
    return former.key, _address(former.port), str(former.port.target_port)
