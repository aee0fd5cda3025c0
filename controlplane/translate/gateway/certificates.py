"""The certificates that a Gateway shows to clients and to backends."""

from controlplane.model.tls import Certificate
from controlplane.resources.base import Key
from controlplane.resources.gateway import Gateway, SecretReference
from controlplane.translate.certificates import certificate_of
from controlplane.translate.gateway.conditions import Unresolved
from controlplane.translate.gateway.grants import is_granted
from controlplane.translate.gateway.listeners import Slot, terminates_tls
from controlplane.translate.outcome import Invalid
from controlplane.translate.view import View


def listener_certificate(view: View, slot: Slot) -> Certificate | None:
    """None where the listener names none. Raises `Unresolved`."""
    tls = slot.listener.tls
    if tls is None or not tls.certificate_refs or not terminates_tls(slot.listener):
        return None
    if len(tls.certificate_refs) > 1:
        raise Unresolved("a listener can have only one certificate", "InvalidCertificateRef")
    return _follow(view, slot.id.owner, tls.certificate_refs[0], "InvalidCertificateRef")


def client_certificate(view: View, key: Key) -> Certificate | None:
    """None where the Gateway names none. Raises `Unresolved`."""
    gateway = view.get(Gateway, key.namespace, key.name)
    reference = gateway and gateway.spec.tls.backend.client_certificate_ref
    return _follow(view, key, reference, "InvalidClientCertificateRef") if reference else None


def _follow(view: View, owner: Key, reference: SecretReference, reason: str) -> Certificate:
    if (reference.group, reference.kind) != ("", "Secret"):
        raise Unresolved(f"certificate {reference.name} is not a Secret of the core group", reason)
    namespace = reference.namespace or owner.namespace
    if not is_granted(view, owner.kind, owner.namespace, "Secret", namespace, reference.name):
        message = f"no ReferenceGrant lets {owner} use Secret {namespace}/{reference.name}"
        raise Unresolved(message, "RefNotPermitted")
    try:
        return certificate_of(view, namespace, reference.name)
    except Invalid as error:
        raise Unresolved(str(error), reason) from error
