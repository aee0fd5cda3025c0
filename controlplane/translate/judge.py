"""Every kind's translator, and the judging of an object by it."""

from typing import cast

from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Service
from controlplane.translate import gateway, ingress_kinds
from controlplane.translate.backends.published import translate_publish_service
from controlplane.translate.core.judging import Translate, Unsupported, judge_with
from controlplane.translate.core.namesakes import apart_from_gateway_routes
from controlplane.translate.core.outcome import Outcome
from controlplane.translate.core.view import View
from controlplane.translate.ingress.unheeded import report_unheeded

TRANSLATORS: dict[str, Translate] = {**ingress_kinds.TRANSLATORS, **gateway.TRANSLATORS}


def judge(view: View, key: Key, unsupported: Unsupported) -> Outcome | None:
    return judge_with(view, key, _translate, unsupported)


def _translate(view: View, resource: Resource) -> Outcome | None:
    if (translate := TRANSLATORS.get(resource.key.kind)) is None:
        return translate_publish_service(view, cast(Service, resource))
    outcome = translate(view, resource)
    return outcome and report_unheeded(view, apart_from_gateway_routes(outcome))
