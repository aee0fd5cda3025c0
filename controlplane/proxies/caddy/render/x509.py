"""Certificates that OpenSSL takes and Go does not."""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_SHORTEST_RSA_KEY = 1024


def refusal(chain: str, *, served: bool) -> str | None:
    try:
        certificates = x509.load_pem_x509_certificates(chain.encode())
        if any(certificate.serial_number < 0 for certificate in certificates):
            return "Caddy refuses a certificate with a negative serial number"
        if not all(map(_has_usable_key, certificates)):
            return (
                "Caddy needs certificates with RSA (1,024 bits or more), P-256, P-384, P-521 or Ed25519 keys"
            )
        if served and not _names(certificates[0]):
            return "Caddy refuses a certificate with neither a common name nor an alternative name"
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion):
        return "Caddy cannot read the certificate"
    return None


def _has_usable_key(certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        is_plain = certificate.public_key_algorithm_oid == x509.PublicKeyAlgorithmOID.RSAES_PKCS1_v1_5
        return is_plain and key.key_size >= _SHORTEST_RSA_KEY
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, _CURVES)
    return isinstance(key, ed25519.Ed25519PublicKey)


def _names(certificate: x509.Certificate) -> list[object]:
    names: list[object] = [*certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for kind in (x509.DNSName, x509.IPAddress, x509.RFC822Name, x509.UniformResourceIdentifier):
                names += extension.value.get_values_for_type(kind)
    return names
