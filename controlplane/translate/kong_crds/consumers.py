"""KongConsumer. Where two claim one name or credential, the older keeps it."""

import re
from collections.abc import Hashable, Iterator

from controlplane.model.fleets import EVERY_FLEET
from controlplane.model.ids import entity_id
from controlplane.model.plugins import Consumer, Credential, consumer_name
from controlplane.resources.base import Key
from controlplane.resources.kong import KongConsumer
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.facts import LastAccepted
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.reports import ProgrammedReport
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import Index, View
from controlplane.translate.costs.lists import list_excess
from controlplane.translate.kong_crds.credentials import read_credential
from controlplane.translate.kong_crds.plugin_references import attach_consumer_plugins

_LIKE_DERIVED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-5[0-9a-f-]{21}")


def translate_consumer(view: View, consumer: KongConsumer) -> Outcome | None:
    if not has_our_class(view, consumer):
        return None
    draft = OutcomeDraft()
    check_tags(draft, consumer)
    if consumer.consumer_groups:
        draft.unresolved("consumerGroups has no effect: consumer groups need Kong Enterprise")
    # Without its plugins a consumer is left out whole, since one of them may be what holds it back.
    plugins = attach_consumer_plugins(view, draft, consumer)
    if fault := _name_fault(view, consumer):
        draft.broken(fault)
    else:
        credentials = _credentials(view, draft, consumer)
        if plugins is not None:
            name, origin = consumer_name(consumer.username, consumer.custom_id), origin_of(consumer)
            draft.entities.append(
                Consumer(name, origin, consumer.username, consumer.custom_id, credentials, plugins)
            )
    return draft.outcome(consumer, [draft.placement(EVERY_FLEET)], ProgrammedReport())


def _names(consumer: KongConsumer) -> Iterator[tuple[str, str]]:
    if consumer.username:
        yield "name", consumer.username
    if consumer.custom_id:
        yield "custom_id", consumer.custom_id


def _name_fault(view: View, consumer: KongConsumer) -> str | None:
    if not (consumer.username or consumer.custom_id):
        return "it needs a username or a custom_id"
    # Kong looks a reference up among usernames before ids, and would give it the other's credentials.
    if _LIKE_DERIVED_ID.fullmatch(consumer.username) and (owners := view.keys(_BY_ID, consumer.username)):
        return f"the username {quoted(consumer.username)} is the id of {min(owners)}"
    for field, value in _names(consumer):
        if holder := _older_holder(view, _BY_NAME, (field, value), consumer):
            return f"the {field} {quoted(value)} belongs to {holder}, which is older"
    return None


def _credentials(view: View, draft: OutcomeDraft, consumer: KongConsumer) -> tuple[Credential, ...]:
    """One that cannot be used is left out at once, and the others are kept."""
    credentials: dict[Hashable, Credential] = {}
    for name in sorted(set(consumer.credentials)):
        try:
            read = view.derive(read_credential, consumer.metadata.namespace, name)
        except Invalid as error:
            draft.close(f"a credential is left out: {error}")
            continue
        draft.versions.append(read.version)
        subject = f"{read.credential.origin.key} is left out: its {read.identity_key} is"
        if twin := credentials.get(read.identity):
            draft.warn(f"{subject} the same as that of {twin.origin.key}")
        elif holder := _older_holder(view, _BY_CREDENTIAL, read.identity, consumer):
            draft.close(f"{subject} in use by {holder}, which is older")
        else:
            credentials[read.identity] = read.credential
    return tuple(credentials.values())


def _older_holder(
    view: View, index: Index[KongConsumer], claim: Hashable, consumer: KongConsumer
) -> Key | None:
    oldest = next(iter(view.select(index, claim)), None)
    return oldest.key if oldest and oldest.seniority < consumer.seniority else None


def _versions(view: View, consumer: KongConsumer) -> Iterator[KongConsumer]:
    """Either may be the one that is served, so both hold their claims."""
    if has_our_class(view, consumer):
        yield consumer
        accepted = view.fact(LastAccepted, consumer.key)
        earlier = accepted.resource if accepted else None
        if isinstance(earlier, KongConsumer) and earlier.metadata.uid == consumer.metadata.uid:
            yield earlier


def _claimed_names(view: View, consumer: KongConsumer) -> Iterator[Hashable]:
    for version in _versions(view, consumer):
        yield from _names(version)


def _derived_ids(view: View, consumer: KongConsumer) -> Iterator[Hashable]:
    for version in _versions(view, consumer):
        yield entity_id("consumers", consumer_name(version.username, version.custom_id))


def _claimed_credentials(view: View, consumer: KongConsumer) -> Iterator[Hashable]:
    for version in _versions(view, consumer):
        is_unserved = list_excess(view.options.limits, version) or _name_fault(view, version)
        for name in () if is_unserved else version.credentials:
            try:
                read = view.derive(read_credential, version.metadata.namespace, name)
            except Invalid:
                continue
            if read.credential.type != "acl":
                yield read.identity


_BY_NAME = Index(KongConsumer, _claimed_names)
_BY_ID = Index(KongConsumer, _derived_ids)
_BY_CREDENTIAL = Index(KongConsumer, _claimed_credentials)
