"""Limits the targets that a namespace's upstreams repeat.

Scaling a Deployment must break no route, so past the limit each upstream takes only some of the endpoints.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from controlplane.model.backends import Upstream
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import UpstreamRef
from controlplane.translate.core.view import View
from controlplane.translate.costs.withholding import whole_namespace

FEW_ENDPOINTS = 16  # A backend with no more is never counted, and none is left with fewer.


@dataclass(frozen=True, slots=True)
class MostTargets:
    """A fact about a namespace: how many of a backend's endpoints each of its upstreams may take."""

    count: int


def owner_of(ref: UpstreamRef) -> Key:
    return whole_namespace(ref.origin.key.namespace)


class Targets:
    def __init__(self, view: View) -> None:
        self._view = view
        self._endpoints: dict[Key, dict[UpstreamRef, tuple[int, ...]]] = {}

    def note(self, ref: UpstreamRef, upstream: Upstream | None) -> None:
        """Given each new upstream, it has the view's `MostTargets` facts brought up to date."""
        counts = upstream.endpoints if upstream else ()
        if not counts and not self._endpoints:
            return
        owner = owner_of(ref)
        if self._endpoints.get(owner, {}).get(ref, ()) == counts:
            return
        if counts:
            self._endpoints.setdefault(owner, {})[ref] = counts
        else:
            del self._endpoints[owner][ref]
        self._view.when_settled(self._share, owner)

    def _share(self, owner: Key) -> None:
        by_service = defaultdict[tuple[str, str], list[int]](list)
        for ref, counts in self._endpoints[owner].items():
            for backend, count in zip(ref.backends, counts, strict=True):
                if count > FEW_ENDPOINTS:
                    by_service[backend.namespace, backend.service].append(count)
        if not by_service:
            del self._endpoints[owner]
        # Each endpoint is free once: the limit is on what a few lines of YAML can multiply.
        room = self._view.options.limits.namespace_targets + sum(map(max, by_service.values()))
        asked = [count for counts in by_service.values() for count in counts]
        most = None
        if sum(asked) > room:
            fitting = bisect_right(range(1, max(asked)), room, key=lambda n: sum(min(n, it) for it in asked))
            most = MostTargets(max(fitting, FEW_ENDPOINTS))
        self._view.set_fact(MostTargets, owner, most)
