"""The series of versions for one dialect of one fleet."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from controlplane.building.bases import RecentBases
from controlplane.building.config import Config, ConfigVersion
from controlplane.building.conflicts import Claim, ConflictResolver
from controlplane.model.backends import Upstream
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import DEFAULT_FLEET, EVERY_FLEET
from controlplane.model.plugins import Consumer, Plugin, Vault
from controlplane.model.routes import Route, StreamRoute
from controlplane.proxies.contents import Contents
from controlplane.proxies.renderer import Compiler, Rendered
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.translator import OutcomeChanges

# How far behind a proxy may be for its hash to be recognised. An older one is merely stale.
RECENT_REVISIONS = 1024
_BATCH = 200  # Ordinary entities, which are rendered in one step of the event loop.


class RenderFailed(Exception):
    """A bug of ours, which is its cause. The series can advance again, once the entity at fault is gone."""


class _Entry(NamedTuple):
    outcome: Outcome
    since: int  # The first version that has it in this form.


class ConfigSeries:
    def __init__(self, fleet: str, dialect: Dialect, compiler: Compiler) -> None:
        self.fleet = fleet
        self.dialect = dialect
        self.config: Config | None = None
        self.conflicts = ConflictResolver()
        self.routes = 0
        self._compiler = compiler
        self._renderer = compiler.renderer(dialect)
        self._entries: dict[Key, _Entry] = {}
        self._served: dict[Hashable, tuple[Entity, ...]] = {}
        self._recent: dict[str, ConfigVersion] = {}
        self._bases = RecentBases()
        self._number = 0
        self._plugin_users = 0
        self._starts_afresh = False
        # Objects that no proxy has served in their present form yet, oldest first.
        self._unproven = OrderedDict[Key, None]()

    @property
    def size(self) -> int:
        """About how many bytes its configs hold."""
        return self._bases.size + (self.config.size if self.config else 0)

    def since(self, key: Key, version: str) -> int | None:
        entry = self._entries.get(key)
        return entry.since if entry and entry.outcome.version == version else None

    def first_with(self, key: Key, outcome: Outcome) -> int | None:
        """Like `since`, for any builder's outcome. Under a pin, one version can have other entities."""
        own = entry.outcome if (entry := self._entries.get(key)) else None
        is_same = own is outcome or (own and self._items_of(own) == self._items_of(outcome))
        return self.since(key, outcome.version) if is_same else None

    def recognise(self, hash: str) -> ConfigVersion | None:
        return self._recent.get(hash)

    def contents_of(self, hash: str) -> Contents | None:
        return self._bases.get(hash)

    def recent(self) -> list[ConfigVersion]:
        return list(reversed(self._recent.values()))

    def entities(self) -> Iterator[Entity]:
        for entities in self._served.values():
            yield from entities

    def redacted(self) -> bytes:
        """The present config with every value that came from a Secret masked."""
        masking = self._compiler.renderer(self.dialect, redact=True)
        masking.update((), list(self.entities()))
        return masking.render().body

    def prove(self, version: ConfigVersion) -> Iterator[Outcome]:
        """Given that a proxy holds `version`, yield the outcomes that it is the first to serve."""
        while self._unproven:
            key = next(iter(self._unproven))
            if self._entries[key].since > version.number:
                return
            del self._unproven[key]
            yield self._entries[key].outcome

    def advance(self, delta: OutcomeChanges, upstreams: Mapping[UpstreamRef, Upstream]) -> Iterator[None]:
        """Take in a translation's changes, yielding often. `config` moves on at the end, if at all."""
        had_plugins = self._plugin_users > 0
        objects_changed = False
        for key, outcome in delta.outcomes.items():
            objects_changed |= self._place(key, outcome)
            yield
        self.conflicts.touch(delta.upstreams)
        if had_plugins != (self._plugin_users > 0):
            self.conflicts.touch(
                item for item in self.conflicts.items() if isinstance(item, Consumer | Vault)
            )

        removed: list[Entity] = []
        added: list[Entity] = []
        for slot, items in self.conflicts.settle():
            before = self._served.pop(slot, ())
            after = tuple(
                upstreams[item] if isinstance(item, UpstreamRef) else item
                for item in items
                if self._draft(item)
            )
            if after:
                self._served[slot] = after
                if isinstance(first := after[0], Upstream) and first.shortfall:
                    self.conflicts.note(slot, items[0], first.shortfall)
            if before == after:
                before = after = ()
            elif before and after and len(before) + len(after) > 2:
                before, after = tuple(set(before) - set(after)), tuple(set(after) - set(before))
            removed += before
            added += after
            yield
        if removed or added or self.config is None or self._starts_afresh:
            yield from self._render(removed, added)
        elif objects_changed:
            version, payload, contents = self.config
            self._publish(Rendered(payload, version.hash, version.beacon, contents))

    def _render(self, removed: list[Entity], added: list[Entity]) -> Iterator[None]:
        if self._starts_afresh:
            self._renderer, removed, added = self._compiler.renderer(self.dialect), [], list(self.entities())
        try:
            yield from self._feed(removed, added)
            yield from self._renderer.prepare()
            rendered = self._renderer.render()
        except Exception as error:
            self._starts_afresh = True  # The renderer may be left half changed.
            raise RenderFailed from error
        self._starts_afresh = False
        self.conflicts.warn(rendered.warnings)
        self._publish(rendered)

    def _feed(self, removed: list[Entity], added: list[Entity]) -> Iterator[None]:
        if len(removed) + len(added) <= _BATCH and sum(map(_bulk, (*removed, *added))) <= _BATCH:
            self._renderer.update(removed, added)
            return
        for batch in _batches(removed):
            self._renderer.update(batch, ())
            yield
        for batch in _batches(added):
            self._renderer.update((), batch)
            yield

    def _publish(self, rendered: Rendered) -> None:
        self._number += 1
        version = ConfigVersion(self, self._number, rendered.hash, rendered.beacon)
        self.config = Config(version, rendered.payload, rendered.contents)
        if self.dialect.is_live and rendered.contents:
            self._bases.add(version.hash, rendered.contents)
        self._recent.pop(version.hash, None)
        self._recent[version.hash] = version
        if len(self._recent) > RECENT_REVISIONS:
            del self._recent[next(iter(self._recent))]

    def _place(self, key: Key, outcome: Outcome | None) -> bool:
        """Swap the object's claims, and say whether a proxy needs a newer version to have them."""
        entry = self._entries.pop(key, None)
        before = self._items_of(entry.outcome) if entry else None
        after = self._items_of(outcome) if outcome else None
        if entry and outcome and before == after and entry.outcome.version == outcome.version:
            self._entries[key] = _Entry(outcome, entry.since)
            if outcome.faults or not entry.outcome.faults:
                return False
            # Its faults have gone, so it is yet to be accepted.
        self._unproven.pop(key, None)
        # Most edits leave most claims as they were.
        is_as_old = entry and outcome and entry.outcome.resource.seniority == outcome.resource.seniority
        kept = before & after if is_as_old and before and after else set()
        if before is not None:
            self.conflicts.remove(key, before - kept)
            self._plugin_users -= _has_plugins(before)
            self.routes -= count_routes(before)
        if outcome and after is not None:
            self.conflicts.add(key, outcome.resource.seniority, after - kept)
            self._plugin_users += _has_plugins(after)
            self.routes += count_routes(after)
            self._entries[key] = _Entry(outcome, self._number + 1)
            self._unproven[key] = None
        return before is not None or after is not None

    def _items_of(self, outcome: Outcome) -> set[Claim] | None:
        placements = [each for each in outcome.placements if each.fleet in (self.fleet, EVERY_FLEET)]
        if not placements:
            return None
        return {item for each in placements for item in (*each.entities, *each.upstreams)}

    def _draft(self, item: Claim) -> bool:
        # Consumers hold keys, and only plugins use them.
        return self.fleet == DEFAULT_FLEET or self._plugin_users > 0 or not isinstance(item, Consumer | Vault)


def count_routes(items: Iterable[Claim]) -> int:
    return len([item for item in items if type(item) is Route or type(item) is StreamRoute])


def _bulk(entity: Entity) -> int:
    return entity.match.bulk if isinstance(entity, Route) else 1


def _batches(entities: list[Entity]) -> Iterator[list[Entity]]:
    start = bulk = 0
    for end, entity in enumerate(entities, 1):
        bulk += _bulk(entity)
        if bulk >= _BATCH or end == len(entities):
            yield entities[start:end]
            start, bulk = end, 0


def _has_plugins(items: set[Claim]) -> bool:
    return any(
        isinstance(item, Plugin) or (getattr(item, "plugins", ()) and not isinstance(item, Consumer))
        for item in items
    )
