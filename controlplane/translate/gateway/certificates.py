"""The certificates that a Gateway shows to clients and backends, and the CAs that it checks theirs by."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from controlplane.model.tls import CaCertificate, Certificate
from controlplane.resources.base import Key
from controlplane.resources.gateway import Gateway, ListenerSet, Reference, SecretReference
from controlplane.translate.backends.certificates import ca_certificates_of, certificate_of
from controlplane.translate.backends.grants import is_granted
from controlplane.translate.backends.rotations import note_rotation
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import View
from controlplane.translate.costs.sizes import authority_excess
from controlplane.translate.gateway.conditions import Unresolved, refused, resolved_refs, unresolved
from controlplane.translate.gateway.listeners import Layout, ListenerSlot, terminates_tls


class ListenerTls(NamedTuple):
    certificate: Certificate | None
    client_authorities: tuple[CaCertificate, ...]
    failures: tuple[Condition, ...]
    refusal: Condition | None  # Of the listener, for this or any other reason.
    obstacle: Condition | None  # What keeps the listener from serving.


def listener_tls(view: View, layout: Layout, slot: ListenerSlot) -> ListenerTls:
    certificate, obstacle, refusal = None, None, slot.refusal
    try:
        certificate = _listener_certificate(view, slot)
    except Unresolved as error:
        obstacle = error.condition
    authorities: tuple[CaCertificate, ...] = ()
    failures: list[Condition] = []
    if slot.clients and not refusal:
        # Only its owner's count, or a ListenerSet could break the Gateway's other listeners.
        copies = sum(each.clients is not None for each in layout.slots[slot.id.owner])
        authorities, failures = authorities_of(
            view, layout.gateway, slot.clients.ca_certificate_refs, "InvalidCACertificateKind", copies
        )
        if not authorities:
            refusal = refused("NoValidCACertificate", resolved_refs(failures).message or "no CA is named")
    every_failure = (obstacle, *failures) if obstacle else tuple(failures)
    return ListenerTls(
        certificate, authorities, every_failure, refusal, refusal or layout.refusal or obstacle
    )


def authorities_of(
    view: View, owner: Key, references: Iterable[Reference], wrong_kind_reason: str, copies: int = 1
) -> tuple[tuple[CaCertificate, ...], list[Condition]]:
    """The CAs that can be had, each once, and why the others cannot. If they are too many, none can."""
    found: dict[str, CaCertificate] = {}
    failures = []
    for reference in references:
        kind, namespace, name = reference.kind, reference.namespace or owner.namespace, reference.name
        if reference.group or kind not in ("ConfigMap", "Secret"):
            message = f"CA certificate {name} is neither a ConfigMap nor a Secret"
            failures.append(unresolved(wrong_kind_reason, message))
        elif not is_granted(view, owner.kind, owner.namespace, kind, namespace, name):
            message = f"no ReferenceGrant lets {owner} use {kind} {namespace}/{name}"
            failures.append(unresolved("RefNotPermitted", message))
        else:
            try:
                found |= {each.name: each for each in ca_certificates_of(view, kind, namespace, name)}
            except Invalid as error:
                failures.append(unresolved("InvalidCACertificateRef", str(error)))
            if cause := authority_excess(view.options.limits, found.values(), copies):
                return (), [unresolved("InvalidCACertificateRef", cause)]
    return tuple(found.values()), failures


def client_certificate(view: View, key: Key) -> Certificate | None:
    """None where the Gateway names none. Raises `Unresolved`."""
    gateway = view.get(Gateway, key.namespace, key.name)
    reference = gateway and gateway.spec.tls.backend.client_certificate_ref
    return _follow(view, key, reference, "InvalidClientCertificateRef") if reference else None


def note_rotations(
    view: View, draft: OutcomeDraft, owner: Gateway | ListenerSet, slots: Iterable[ListenerSlot]
) -> None:
    secured = (slot.listener.tls for slot in slots if terminates_tls(slot.listener))
    references = [tls.certificate_refs[0] for tls in secured if tls and len(tls.certificate_refs) == 1]
    if isinstance(owner, Gateway) and (client := owner.spec.tls.backend.client_certificate_ref):
        references.append(client)
    for reference in references:
        with suppress(Unresolved):
            note_rotation(view, draft, _namespace_of(view, owner.key, reference, ""), reference.name)


def _listener_certificate(view: View, slot: ListenerSlot) -> Certificate | None:
    tls = slot.listener.tls
    if tls is None or not tls.certificate_refs or not terminates_tls(slot.listener):
        return None
    if len(tls.certificate_refs) > 1:
        raise Unresolved("a listener can have only one certificate", "InvalidCertificateRef")
    return _follow(view, slot.id.owner, tls.certificate_refs[0], "InvalidCertificateRef")


def _follow(view: View, owner: Key, reference: SecretReference, reason: str) -> Certificate:
    namespace = _namespace_of(view, owner, reference, reason)
    try:
        return certificate_of(view, namespace, reference.name)
    except Invalid as error:
        raise Unresolved(str(error), reason) from error


def _namespace_of(view: View, owner: Key, reference: SecretReference, reason: str) -> str:
    """Raises `Unresolved` unless it is a Secret that the owner may use."""
    if (reference.group, reference.kind) != ("", "Secret"):
        raise Unresolved(f"certificate {reference.name} is not a Secret of the core group", reason)
    namespace = reference.namespace or owner.namespace
    if not is_granted(view, owner.kind, owner.namespace, "Secret", namespace, reference.name):
        message = f"no ReferenceGrant lets {owner} use Secret {namespace}/{reference.name}"
        raise Unresolved(message, "RefNotPermitted")
    return namespace
