"""Every kind's translator, and the judging of an object by it."""

from controlplane.resources.base import Key
from controlplane.translate import gateway, ingress_kinds
from controlplane.translate.judging import Translate, Unsupported, judge_with
from controlplane.translate.outcome import Outcome
from controlplane.translate.published import translate_publish_service
from controlplane.translate.view import View

TRANSLATORS: dict[str, Translate] = {**ingress_kinds.TRANSLATORS, **gateway.TRANSLATORS}


def judge(view: View, key: Key, unsupported: Unsupported) -> Outcome | None:
    return judge_with(view, key, TRANSLATORS.get(key.kind, translate_publish_service), unsupported)
