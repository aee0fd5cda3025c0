"""The object behind an entity, and its owner's tags."""

import re

from controlplane.model.origin import Origin
from controlplane.resources.base import Resource
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.values import items, quoted

MAX_LENGTH = 4096  # Every entity of the object repeats them.
_ANNOTATION = "konghq.com/tags"
# Kong refuses slashes and control characters. The tags that name an object are how a rejection is traced
# to it, so nobody may write those for another's.
_TAG = re.compile(r"(?!k8s-(name|namespace|kind|uid|group|version):)[^/\x00-\x1f\x7f]+")


def origin_of(resource: Resource, *extra_tags: str) -> Origin:
    written = resource.metadata.annotations.get(_ANNOTATION, "")
    tags = filter(_TAG.fullmatch, items(written)) if 0 < len(written) <= MAX_LENGTH else ()
    return Origin(resource.key, resource.metadata.uid, (*extra_tags, *tags))


def check_tags(draft: OutcomeDraft, resource: Resource) -> None:
    written = resource.metadata.annotations.get(_ANNOTATION, "")
    if len(written) > MAX_LENGTH:
        draft.warn(
            f"the tags of {resource.key} are left out: they have {len(written):,} characters, "
            f"and the limit is {MAX_LENGTH:,}"
        )
        return
    for tag in items(written):
        if not _TAG.fullmatch(tag):
            draft.warn(
                f"tag {quoted(tag)} of {resource.key} is left out: a tag has no slash or control "
                "character, and is none of the k8s- tags that name an object"
            )
