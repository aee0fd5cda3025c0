"""What a rollback would do that its caller may not expect, and what it cannot do."""

from collections.abc import Iterator
from typing import NamedTuple

from controlplane.history.versions import Change, Snapshot, changes_between
from controlplane.release.losses import PluginLoss
from controlplane.release.outages import outages
from controlplane.release.preview import preview_revision
from controlplane.release.selector import RevisionSelector
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Effect
from controlplane.util.tasks import exhaust


class Finding(NamedTuple):
    key: Key
    breaks: bool
    cause: str


class RollbackCheck(NamedTuple):
    changes: dict[Key, Change]
    losses: list[PluginLoss]
    no_backend: list[Finding]  # One breaks unless the route lacks that backend as it is served now.
    problems: list[Finding]  # Others that are new, such as a certificate that is gone.

    @property
    def strands_routes(self) -> bool:
        return any(each.breaks for each in self.no_backend)


async def check_rollback(selector: RevisionSelector, served: Snapshot, target: Snapshot) -> RollbackCheck:
    changes = {
        key: change
        for key, change in changes_between(served.objects, target.objects).items()
        # A revision has a Service's annotations, and cannot bring back the Service.
        if key.kind != "Service" or key in selector.newest.objects
    }
    if served.id == target.id and selector.is_built and not selector.unreadable:
        return RollbackCheck(changes, [], [], [])  # Freezing what is served need not wait for a translation.
    result = await preview_revision(selector, target)
    no_backend, problems = set[Finding](), set[Finding]()

    def compare() -> Iterator[None]:
        for dialect, outcomes in result.outcomes.items():
            if not (now := selector.serving.translators.get(dialect)):
                continue
            for key, outcome in outcomes.items():
                if causes := result.outages[dialect].get(key, frozenset()):
                    known = outages(now, key)
                    listed = causes if key in changes else causes - known
                    no_backend.update(Finding(key, cause not in known, cause) for cause in listed)
                had = now.outcomes[key].problems if key in now.outcomes else ()
                problems.update(
                    Finding(key, each.effect is not Effect.WARNING, each.message)
                    for each in outcome.problems
                    if each not in had and each.message not in causes
                )
                yield

    await exhaust(compare())
    return RollbackCheck(changes, result.losses, sorted(no_backend), sorted(problems))
