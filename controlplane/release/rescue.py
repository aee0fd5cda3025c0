"""The last good revision, with just those edits that give its routes a backend again.

Staging such an edit would protect nothing: it would keep the route out on the proxies that wait their turn.
"""

from controlplane.history.versions import Snapshot
from controlplane.release.losses import PluginLoss, find_losses
from controlplane.release.outages import Stranded, matches, outages
from controlplane.release.overlay import Overlay
from controlplane.release.preview import Preview, preview_revision
from controlplane.release.selector import RevisionSelector
from controlplane.resources.base import Key
from controlplane.util.tasks import exhaust


class Rescuer:
    def __init__(self, selector: RevisionSelector) -> None:
        self._selector = selector
        self._refused = ""  # Checking takes a whole translation, so it is not repeated.

    async def revision(self, base: Overlay) -> Snapshot | None:
        """None if no route is stranded, or none can be served without the rest of the change."""
        stranded = dict(self._selector.stranded)
        if not stranded or (first := self._mix(base, stranded)).id in (self._refused, base.target.id):
            return None
        while stranded and (mix := self._mix(base, stranded)).id != base.target.id:
            result = await preview_revision(self._selector, mix)
            if not (faulty := await self._faulty(stranded, result)):
                return mix if stranded.keys() <= self._selector.stranded.keys() else None
            rest = {key: heirs for key, heirs in stranded.items() if faulty.isdisjoint(heirs)}
            stranded = rest if rest != stranded else {}
        self._refused = first.id
        return None

    def _mix(self, base: Overlay, stranded: Stranded) -> Snapshot:
        selector, mix = self._selector, base.target.copy()
        undone = {key for each in selector.record.undone for key in each.digests}
        routes = set(stranded).union(*stranded.values())
        parts = {
            used
            for route in routes
            for outcome in selector.newest.outcomes(route).values()
            for used in outcome.uses
            # An edit of a cluster-wide plugin bears on other teams, and keeps its steps.
            if used.namespace or used not in mix.objects
        }
        namespaces = {each.namespace for each in parts if each.kind == "Service"}
        # Without its policy, a new Service would be reached in plain text.
        parts.update(
            key for key in base.overrides if key.kind == "BackendTLSPolicy" and key.namespace in namespaces
        )
        for key in (routes | (parts - undone)) & base.overrides:
            mix.put(key, selector.current_revision.snapshot.objects.get(key))
        return mix

    async def _faulty(self, stranded: Stranded, result: Preview) -> set[Key]:
        """No one wrote this mix, so it may lack a listener or a guard that both its sources have."""
        heirs, faulty = set[Key]().union(*stranded.values()), set[Key]()
        lacking: set[PluginLoss] = set()
        for dialect, outcomes in result.outcomes.items():
            if not (newest := self._selector.newest.translators.get(dialect)):
                continue
            for key in heirs:
                ours, wanted = outcomes.get(key), newest.outcomes.get(key)
                is_whole = ours and wanted and ours.placements and matches(ours) == matches(wanted)
                if not is_whole or result.outages[dialect].get(key, frozenset()) - outages(newest, key):
                    faulty.add(key)
            await exhaust(find_losses(dict(newest.outcomes), outcomes, set(), lacking))
        lost = set(result.losses)
        return faulty | {each.route for each in lacking if each.route in heirs or each in lost}
