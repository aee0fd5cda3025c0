"""Brings lost routes back by holding as little as will do: what was deleted, and only then what was edited.

Each step is translated and counted before the next, and none is published.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from controlplane.building.builder import Builder
from controlplane.kube.scope import WatchScope
from controlplane.release.deletions.holdings import Changes, Holdings
from controlplane.release.deletions.kept import (
    ROUTE_KINDS,
    Kept,
    annotated,
    digest_of,
    is_gone,
    is_parent,
    parents_of,
    serves,
    with_guards,
)
from controlplane.release.deletions.losses import RecentLosses
from controlplane.release.deletions.record import Flags
from controlplane.resources.base import Key, Resource
from controlplane.resources.gateway import GatewayClass
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.resources.networking import Ingress
from controlplane.translate.core.classes import CLASS_ANNOTATION, FORMER_CLASS_ANNOTATION
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.gateway.classes import HELD_FOR_ANNOTATION
from controlplane.translate.held import guards_of, stated_guards

# Beyond so many edits, it is not worked out which of them were harmless.
MOST_EDITS_TRIED = 20


class Rescue:
    """For one build. `changes` is kept as what the builder has been given."""

    def __init__(
        self, builder: Builder, scope: WatchScope, holdings: Holdings, losses: RecentLosses, changes: Changes
    ) -> None:
        self._builder, self._scope = builder, scope
        self._holdings, self._losses, self._changes = holdings, losses, changes

    def bring_back(self, lost: Collection[Key], share: float, former: Flags | None) -> Iterator[None]:
        """`former` are the flags that those routes were served under, if they were others."""
        earlier = self._losses.earlier
        # One that is out of sight would be served without its endpoints.
        lost = [key for key in lost if key in self._scope.store.objects or self._scope.is_known_absent(key)]
        yield from self._hold(key for key in lost if self._today(key) is None)
        yield from self.keep_needs(earlier[key] for key in lost if self._today(key))
        if former and (short := self._still_short(lost)):
            yield from self._apply(self._former_classes(former, [earlier[key].resource for key in short]))
        if short := self._still_short(lost):
            parents = self._parents([earlier[key] for key in short])
            yield from self._try(sorted(key for key in earlier if self._is_edited_parent(key, parents)))
        yield from self._hold(
            key
            for key in self._still_short(lost)
            if self._today(key) != earlier[key].resource
            if self._losses.shortfall(key).total() > sum(earlier[key].routes.values()) * share
        )
        yield from self.keep_needs()

    def keep_needs(self, orphans: Iterable[Kept] = ()) -> Iterator[None]:
        """Hold what has gone of all that held routes need, and of the parents of `orphans`."""
        parents = self._parents(list(orphans))
        needed = self._needed() | parents
        yield from self._hold(
            key
            for key, kept in self._losses.earlier.items()
            if key.kind not in ROUTE_KINDS and is_gone(kept.resource, self._today(key))
            if self._today(key) or self._scope.is_known_absent(key)
            if key in parents or self._is_needed(kept.resource, needed)
        )

    def unneeded(self) -> list[Key]:
        """The held objects that were held only for the sake of others, which no longer are."""
        needed = self._needed()
        return [
            key
            for key, kept in self._holdings.held.items()
            if key.kind not in ROUTE_KINDS and not is_parent(kept.resource, self._builder.options)
            if not self._is_needed(kept.resource, needed)
        ]

    def _needed(self) -> set[Key]:
        held = self._holdings.held
        routes = [kept for key, kept in held.items() if key.kind in ROUTE_KINDS]
        causes = [kept for key, kept in held.items() if is_parent(kept.resource, self._builder.options)]
        own = (kept.resource.key for kept in (*routes, *causes))
        return self._parents([*routes, *causes]).union(own, *(kept.uses for kept in routes))

    def _is_needed(self, resource: Resource, needed: set[Key]) -> bool:
        return resource.key in needed or (bool(needed) and serves(resource, needed))

    def _is_edited_parent(self, key: Key, parents: set[Key]) -> bool:
        resource = self._losses.earlier[key].resource
        if not is_parent(resource, self._builder.options) or self._today(key) in (None, resource):
            return False
        return key in parents or serves(resource, parents)

    def _parents(self, children: list[Kept]) -> set[Key]:
        earlier, objects = self._losses.earlier, self._builder.objects
        return parents_of(
            (each.resource for each in children),
            self._builder.options,
            lambda key: earlier[key].resource if key in earlier else objects.get(key),
        )

    def _today(self, key: Key) -> Resource | None:
        """As the builder has it, which is without the changes that have come since this build began."""
        return self._builder.objects.get(key)

    def _still_short(self, keys: Iterable[Key]) -> list[Key]:
        return [key for key in keys if self._losses.shortfall(key)]

    def _try(self, edited: list[Key]) -> Iterator[None]:
        """Hold these edits back, and let those through that cost no route."""
        without, today = self._losses.totals.copy(), {key: self._today(key) for key in edited}
        yield from self._hold(edited)
        if self._builder.awaited:
            return  # Until a Secret is fetched there is no telling.
        best = self._losses.totals.copy()
        if not best - without:
            yield from self._apply(dict.fromkeys(edited), today)
            return
        for key in edited if 1 < len(edited) <= MOST_EDITS_TRIED else ():
            held = self._holdings.held.get(key)
            yield from self._apply({key: None}, {key: today[key]})
            if best - self._losses.totals:
                yield from self._apply({key: held})

    def _hold(self, keys: Iterable[Key]) -> Iterator[None]:
        entries = {}
        for key in [key for key in keys if key not in self._holdings.held]:
            kept = self._losses.earlier[key]
            if key.kind in ROUTE_KINDS:
                # A guard that the edit has added counts as well.
                guards = [kept.guards, guards_of(self._losses.pending(key), ())]
                with suppress(Invalid):
                    guards.append(stated_guards(kept.resource))
                kept = kept._replace(resource=with_guards(kept.resource, *guards))
            entries[key] = kept._replace(in_place_of=digest_of(self._today(key)))
            yield
        yield from self._apply(entries)

    def _apply(self, entries: Mapping[Key, Kept | None], instead: Changes | None = None) -> Iterator[None]:
        if not entries:
            return
        changes = self._holdings.change(entries) | (instead or {})
        # The store may have moved on meanwhile, which is for the next build to take up.
        changes |= {key: kept.resource for key, kept in entries.items() if kept}
        self._changes |= changes
        self._builder.apply(changes)
        yield from self._losses.count()

    def _former_classes(self, former: Flags, routes: list[Resource]) -> dict[Key, Kept]:
        """Classes that say that what was ours under those flags still is."""
        options, objects = self._builder.options, self._builder.objects
        classes = []
        named = {_class_of(each) for each in routes if each.key.kind.endswith("Ingress")}
        if former.ingress_class != options.ingress_class and named - {options.ingress_class}:
            blank = {"metadata": {"name": options.ingress_class}}
            model = objects.get(Key("IngressClass", "", former.ingress_class))
            model = model or parse(BY_NAME["IngressClass"], blank)
            name = model.metadata.annotations.get(FORMER_CLASS_ANNOTATION, former.ingress_class)
            classes.append(annotated(model, {FORMER_CLASS_ANNOTATION: name}, options.ingress_class))
        if former.controller_name != options.gateway_controller_name:
            classes += (
                annotated(each, {HELD_FOR_ANNOTATION: options.gateway_controller_name})
                for each in objects.values()
                if isinstance(each, GatewayClass) and each.spec.controller_name == former.controller_name
            )
        today = self._scope.store.objects
        return {each.key: Kept(each, in_place_of=digest_of(today.get(each.key))) for each in classes}


def _class_of(route: Resource) -> str | None:
    in_spec = route.spec.ingress_class_name if isinstance(route, Ingress) else None
    return route.metadata.annotations.get(CLASS_ANNOTATION) or in_spec


def is_for_other_flags(resource: Resource, flags: Flags) -> bool:
    annotations = resource.metadata.annotations
    if resource.key.kind == "IngressClass" and FORMER_CLASS_ANNOTATION in annotations:
        return resource.metadata.name != flags.ingress_class
    return annotations.get(HELD_FOR_ANNOTATION, flags.controller_name) != flags.controller_name
