"""Translates objects that are not served, to see what serving them would do."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from controlplane.history.versions import Snapshot
from controlplane.model.dialect import Dialect
from controlplane.release.losses import Outcomes, PluginLoss, find_losses
from controlplane.release.outages import outages
from controlplane.release.overlay import as_judged, overlaid
from controlplane.release.selector import RevisionSelector
from controlplane.resources.base import Key, Resource
from controlplane.translate.core.view import View
from controlplane.translate.translator import Translator
from controlplane.util.tasks import exhaust


class Preview(NamedTuple):
    outcomes: dict[Dialect, Outcomes]
    unfetched: set[Key]  # Secrets and ConfigMaps for want of which some objects have no outcome.
    losses: list[PluginLoss]
    outages: dict[Dialect, dict[Key, frozenset[str]]]


async def preview_revision(selector: RevisionSelector, target: Snapshot) -> Preview:
    newest, cluster = selector.newest, selector.current_revision.snapshot.copy()
    today = {key: as_judged(newest, key, target, cluster) for key in newest.objects}
    keys = list(today | target.objects)
    return await preview(
        selector, keys, lambda key: overlaid(key, today.get(key), target, cluster), selector.prime
    )


async def preview(
    selector: RevisionSelector,
    keys: list[Key],
    resource_of: Callable[[Key], Resource | None],
    prime: Callable[[View], None] | None = None,
) -> Preview:
    objects: dict[Key, Resource | None] = {}
    await exhaust(objects.update({key: found}) for key in keys if (found := resource_of(key)))
    result = Preview({}, set(), [], {})
    losses: set[PluginLoss] = set()
    for dialect, served in list(selector.serving.translators.items()):
        translator = Translator(selector.newest.options, served.view.lowering)
        with contextlib.closing(translator.view) as view:
            (prime or selector.rejections.prime)(view)
            translator.apply(objects)
            await exhaust(view.settle())
        translator.publish()
        result.outcomes[dialect] = translator.outcomes
        await exhaust(_find_outages(translator, result.outages.setdefault(dialect, {})))
        result.unfetched.update(view.awaited)
        unknown = objects.keys() - translator.outcomes.keys() if view.awaited else set()
        await exhaust(find_losses(dict(served.outcomes), translator.outcomes, unknown, losses))
    result.losses.extend(sorted(losses))
    return result


def _find_outages(translator: Translator, found: dict[Key, frozenset[str]]) -> Iterator[None]:
    for key in translator.outcomes:
        if causes := outages(translator, key):
            found[key] = causes
        yield
