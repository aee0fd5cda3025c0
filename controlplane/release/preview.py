"""Translates objects that are not served, to see what serving them would do."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.release.losses import Outcomes, PluginLoss, find_losses
from controlplane.release.selector import RevisionSelector
from controlplane.resources.base import Key, Resource
from controlplane.translate.translator import Translator
from controlplane.util.tasks import exhaust


class Preview(NamedTuple):
    outcomes: dict[Dialect, Outcomes]
    unfetched: set[Key]  # Secrets and ConfigMaps for want of which some objects have no outcome.
    losses: list[PluginLoss]


async def preview(
    selector: RevisionSelector, keys: list[Key], resource_of: Callable[[Key], Resource | None]
) -> Preview:
    objects: dict[Key, Resource | None] = {}
    await exhaust(objects.update({key: found}) for key in keys if (found := resource_of(key)))
    result = Preview({}, set(), [])
    losses: set[PluginLoss] = set()
    for dialect, served in list(selector.serving.translators.items()):
        translator = Translator(selector.newest.options, served.view.lowering)
        with contextlib.closing(translator.view) as view:
            selector.rejections.prime(view)
            translator.apply(objects)
            await exhaust(view.settle())
        translator.publish()
        result.outcomes[dialect] = translator.outcomes
        result.unfetched.update(view.awaited)
        unknown = objects.keys() - translator.outcomes.keys() if view.awaited else set()
        await exhaust(find_losses(dict(served.outcomes), translator.outcomes, unknown, losses))
    result.losses.extend(sorted(losses))
    return result
