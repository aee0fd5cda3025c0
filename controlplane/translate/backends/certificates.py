"""Key pairs and CA certificates, checked before a proxy sees them."""

import uuid
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from controlplane.model.fleets import EVERY_FLEET
from controlplane.model.origin import Sensitive
from controlplane.model.tls import CaCertificate, Certificate
from controlplane.resources.base import Key
from controlplane.resources.core import ConfigMap, Secret
from controlplane.resources.key_pairs import BadKeyPair, read_key_pair
from controlplane.translate.backends.secrets import absence, require_secret
from controlplane.translate.core.classes import has_no_other_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.view import Index, View

CA_LABEL = "konghq.com/ca-cert"
_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "certificates.fleetgate.io")
# Every id that is derived for a CA starts with this, and none that a user chooses may.
_DERIVED_CA = "f1ee76a7-"


def certificate_of(view: View, namespace: str, secret_name: str) -> Certificate:
    """Raises `Invalid`."""
    return view.derive(_key_pair, namespace, secret_name)


def is_asked_for_certificate(view: View, key: Key) -> bool:
    """Whether anything that the view translates takes a certificate from this object, or waits to."""
    return key.kind == "Secret" and view.remembers(_key_pair, key.namespace, key.name)


def _key_pair(view: View, namespace: str, name: str) -> Certificate:
    secret = require_secret(view, namespace, name)
    try:
        chain, key = read_key_pair(secret.key, secret.last_good or secret.data)
    except BadKeyPair as error:
        raise Invalid(str(error)) from None
    return Certificate(
        _as_uuid(secret.metadata.uid) or str(uuid.uuid5(_ID_NAMESPACE, str(secret.key))),
        origin_of(secret),
        # Written afresh, so that a key pasted beside the certificates does not pass for public.
        "".join(map(_pem, chain)),
        Sensitive(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()),
    )


def ca_certificates_of(view: View, kind: str, namespace: str, name: str) -> tuple[CaCertificate, ...]:
    """The CAs in a Secret or ConfigMap. Raises `Invalid`.

    They are named by content rather than by the `id` key, which anyone could claim for another CA.
    """
    return view.derive(_authorities, Key(kind, namespace, name))


def _authorities(view: View, key: Key) -> tuple[CaCertificate, ...]:
    source = _source(view, key)
    if not (text := _entry(source, "cert") or _entry(source, "ca.crt")):
        raise Invalid(f"{key} has no value for key 'ca.crt' or 'cert'")
    chain = _parse_chain(text, str(key))
    if not all(map(_is_authority, chain)):
        raise Invalid(f"{key} holds a certificate that is not a CA's")
    return tuple(
        CaCertificate(_derived_id(pem), origin_of(source), pem) for pem in dict.fromkeys(map(_pem, chain))
    )


def _derived_id(pem: str) -> str:
    return _DERIVED_CA + str(uuid.uuid5(_ID_NAMESPACE, pem))[len(_DERIVED_CA) :]


def translate_labelled_ca(view: View, stub: Secret | ConfigMap) -> Outcome | None:
    """A CA that is loaded under its own id, for plugins to refer to."""
    if not _is_labelled(view, stub):
        return None
    source, draft = _source(view, stub.key), OutcomeDraft()
    try:
        first, *others = ca_certificates_of(view, *source.key)
        if others:
            raise Invalid("it holds several certificates, and an id can stand for only one")
        if not (ca_id := _id_of(source)):
            raise Invalid("key 'id' must hold a UUID")
        if ca_id.startswith(_DERIVED_CA):
            raise Invalid(
                f"ids that start with {_DERIVED_CA} are kept for the CAs of backends: choose another"
            )
        rivals: list[Secret | ConfigMap] = [*view.select(_SECRETS, ca_id), *view.select(_CONFIG_MAPS, ca_id)]
        winner = min([source, *rivals], key=lambda each: (each.seniority, each.key))
        if winner.key != source.key:
            raise Invalid(f"its id belongs to {winner.key}, which is older")
        draft.entities.append(CaCertificate(ca_id, first.origin, first.pem))
    except Invalid as error:
        draft.close(str(error))
    return draft.outcome(source, [draft.placement(EVERY_FLEET)], None)


def _is_labelled(view: View, stub: Secret | ConfigMap) -> bool:
    return stub.metadata.labels.get(CA_LABEL) == "true" and has_no_other_class(view, stub)


def _claimed_ids(view: View, stub: Secret | ConfigMap) -> Iterable[str]:
    return (_id_of(_source(view, stub.key)),) if _is_labelled(view, stub) else ()


_SECRETS = Index(Secret, _claimed_ids)
_CONFIG_MAPS = Index(ConfigMap, _claimed_ids)


def _source(view: View, key: Key) -> Secret | ConfigMap:
    if key.kind == "Secret":
        return require_secret(view, key.namespace, key.name)
    if (found := view.get(ConfigMap, key.namespace, key.name)) is None:
        raise Invalid(absence(view, key))
    return found


def _entry(source: Secret | ConfigMap, key: str) -> bytes:
    value = source.data.get(key, "")
    return value.encode() if isinstance(value, str) else value.get_secret_value()


def _id_of(source: Secret | ConfigMap) -> str:
    return _as_uuid(_entry(source, "id").decode(errors="replace").strip())


def _as_uuid(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        return ""


def _parse_chain(text: bytes, subject: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text)
    except (ValueError, x509.InvalidVersion):
        raise Invalid(f"{subject} does not hold PEM certificates") from None


def _is_authority(certificate: x509.Certificate) -> bool:
    try:
        return certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        return False


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(Encoding.PEM).decode()
