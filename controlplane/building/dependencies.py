"""What an object's config was made from, and the reverse, by the lookups that translation recorded."""

from controlplane.building.builder import Builder
from controlplane.resources.base import Key
from controlplane.translate.backends import upstreams
from controlplane.translate.judge import judge


def inputs_of(builder: Builder, key: Key) -> set[Key]:
    """The object, and whatever its outcomes and their targets depend on, found or not."""
    inputs = {key}
    for translator in builder.translators.values():
        placements = outcome.placements if (outcome := translator.outcomes.get(key)) else ()
        resolving = ((upstreams.resolve, ref) for each in placements for ref in each.upstreams)
        inputs |= translator.view.looked_up_by([(judge, key), *resolving])
    return inputs


def users_of(builder: Builder, key: Key) -> set[Key]:
    """The objects of ours whose outcomes depend on this one."""
    return {
        call[1]
        for translator in builder.translators.values()
        for call in translator.view.depending_on(key)
        if call[0] is judge and call[1] in translator.outcomes
    }
