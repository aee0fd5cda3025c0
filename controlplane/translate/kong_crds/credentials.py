"""A consumer's credential, from its Secret."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from controlplane.model.origin import Sensitive
from controlplane.model.plugins import Credential
from controlplane.resources.core import Secret
from controlplane.translate.backends.secrets import content_version, require_secret, value_of
from controlplane.translate.core import values
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.view import View

TYPE_LABEL = "konghq.com/credential"


class _Type(NamedTuple):
    identity: str  # The key that no two credentials share: of any consumer, or for `acl` of one.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


_TYPES = {
    "key-auth": _Type("key", optional=("ttl",)),
    "basic-auth": _Type("username", ("password",)),
    "hmac-auth": _Type("username", ("secret",)),
    "jwt": _Type("key", optional=("algorithm", "secret", "rsa_public_key")),
    "oauth2": _Type("client_id", ("name", "client_secret"), ("redirect_uris", "hash_secret", "client_type")),
    "acl": _Type("group"),
}
_ALGORITHMS = (
    *(family + bits for family in ("HS", "RS", "ES", "PS") for bits in ("256", "384", "512")),
    "EdDSA",
)


@dataclass(frozen=True, slots=True)
class ReadCredential:
    credential: Credential
    version: str
    identity_key: str
    identity: Sensitive  # A digest of the type and the value of `identity_key`.


def read_credential(view: View, namespace: str, name: str) -> ReadCredential:
    secret = require_secret(view, namespace, name)
    type_name = secret.metadata.labels.get(TYPE_LABEL, "")
    if type_name not in _TYPES:
        if type_name == "mtls-auth":
            raise Invalid(f"{secret.key} is an mtls-auth credential, which needs Kong Enterprise")
        raise Invalid(f"{secret.key} needs the label {TYPE_LABEL}, set to one of {', '.join(_TYPES)}")
    identity, required, optional = _TYPES[type_name]
    present = (key for key in optional if secret.data.get(key))
    fields = {key: _field(secret, key) for key in (identity, *required, *present)}
    if type_name == "jwt":
        _check_jwt(secret, fields.setdefault("algorithm", "HS256"))
    encoded = Sensitive(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode())
    digest = hashlib.sha256(f"{type_name}:{fields[identity]}".encode()).hexdigest()
    credential = Credential(type_name, origin_of(secret), encoded)
    return ReadCredential(credential, content_version(secret), identity, Sensitive(digest))


def _field(secret: Secret, key: str) -> Any:
    try:
        text = value_of(secret, key).decode()
    except UnicodeDecodeError:
        raise Invalid(f"key {key!r} of {secret.key} must be UTF-8 text") from None
    if text.lstrip().startswith("{vault://"):
        # Open-source Kong resolves references in no field of any credential.
        raise Invalid(
            f"key {key!r} of {secret.key} is a vault reference, which Kong would take for the value itself: "
            "put the value in the Secret"
        )
    try:
        return _PARSERS[key](text.strip()) if key in _PARSERS else text
    except ValueError as error:
        raise Invalid(f"key {key!r} of {secret.key} must be {error}") from None


def _algorithm(text: str) -> str:
    if text not in _ALGORITHMS:
        raise ValueError(f"one of {', '.join(_ALGORITHMS)}")
    return text


def _redirect_uri(text: str) -> str:
    try:
        parts = urlsplit(text)
        if parts.scheme and parts.hostname and "#" not in text:
            return text
    except ValueError:
        pass  # Its message would quote the Secret.
    raise ValueError("an absolute URL with no fragment")


_PARSERS = {
    "ttl": values.integer(0, 100_000_000),
    "hash_secret": values.boolean,
    "client_type": values.one_of("confidential", "public"),
    "algorithm": _algorithm,
    "redirect_uris": values.list_of(_redirect_uri),
}


def _check_jwt(secret: Secret, algorithm: str) -> None:
    if algorithm.startswith("HS"):
        value_of(secret, "secret")  # Without one, each proxy would make up its own.
        return
    try:
        load_pem_public_key(value_of(secret, "rsa_public_key"))
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid(f"key 'rsa_public_key' of {secret.key} must be a PEM public key") from None
