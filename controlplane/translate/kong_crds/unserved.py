"""Kinds that KIC serves and Fleetgate does not. Their owners are told."""

from controlplane.resources.base import Resource
from controlplane.resources.kong import KongConsumerGroup, KongCustomEntity, KongIngress, KongLicense
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import InUse
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.reports import ProgrammedReport, Report
from controlplane.translate.core.view import View


def translate_consumer_group(view: View, group: KongConsumerGroup) -> Outcome | None:
    if not has_our_class(view, group):
        return None
    return _refused(group, "consumer groups need Kong Enterprise", ProgrammedReport())


def translate_custom_entity(view: View, entity: KongCustomEntity) -> Outcome | None:
    if entity.spec.controller_name != view.options.ingress_class:
        return None
    return _refused(entity, "Fleetgate does not load custom entities", ProgrammedReport())


def translate_license(_view: View, licence: KongLicense) -> Outcome | None:
    return _refused(licence, "licences are for Kong Enterprise", None) if licence.enabled else None


def translate_kong_ingress(view: View, override: KongIngress) -> Outcome | None:
    """It has no class, so it is ours while one of our Services names it."""
    if view.fact(InUse, override.key) is None:
        return None
    return _refused(override, "move its settings to a KongUpstreamPolicy", None)


def _refused(resource: Resource, cause: str, report: Report | None) -> Outcome:
    draft = OutcomeDraft()
    draft.close(f"{resource.key.kind} is not served: {cause}")
    return draft.outcome(resource, (), report)
