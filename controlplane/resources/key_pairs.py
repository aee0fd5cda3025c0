"""The certificate chain and key of a TLS Secret, and the last pair of it that was sound."""

from collections.abc import Mapping
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import SecretBytes

from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Secret

TLS_TYPE = "kubernetes.io/tls"
ENTRIES = ("tls.crt", "tls.key")


class BadKeyPair(Exception):
    """The message names the Secret and the entry, never a value."""


class KeyPair(NamedTuple):
    chain: list[x509.Certificate]
    key: PrivateKeyTypes


def read_key_pair(source: Key, data: Mapping[str, SecretBytes]) -> KeyPair:
    if absent := next((name for name in ENTRIES if not data.get(name)), None):
        raise BadKeyPair(f"{source} has no value for key {absent!r}")
    certificates, private = (data[name].get_secret_value() for name in ENTRIES)
    try:
        chain = x509.load_pem_x509_certificates(certificates)
    except (ValueError, x509.InvalidVersion):
        raise BadKeyPair(f"tls.crt of {source} does not hold PEM certificates") from None
    try:
        # The key is compared and passed on, never used here, and checking its primes takes 50 ms or more.
        key = load_pem_private_key(private, password=None, unsafe_skip_rsa_key_validation=True)
        matches = key.public_key() == chain[0].public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadKeyPair(f"tls.key of {source} is not an unencrypted PEM private key") from None
    if not matches:
        raise BadKeyPair(f"tls.key of {source} is not the key of the first certificate in tls.crt")
    return KeyPair(chain, key)


def with_last_good(edited: Resource, earlier: Resource | None) -> Resource:
    """Where an edit spoils a Secret's pair, the Secret remembers the one that it had."""
    if not (isinstance(edited, Secret) and isinstance(earlier, Secret)):
        return edited
    pair = earlier.last_good or pair_of(earlier)
    if earlier.metadata.uid != edited.metadata.uid or not pair or _is_sound(edited.key, edited.data):
        return edited
    return edited.model_copy(update={"last_good": pair}) if _is_sound(earlier.key, pair) else edited


def pair_of(secret: Secret) -> dict[str, SecretBytes]:
    """The entries that have a value. With none, a certificate is yet to be issued."""
    return {name: secret.data[name] for name in ENTRIES if secret.data.get(name)}


def _is_sound(source: Key, data: Mapping[str, SecretBytes]) -> bool:
    try:
        read_key_pair(source, data)
    except BadKeyPair:
        return False
    return True
