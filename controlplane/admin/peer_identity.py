"""Where standbys find the leader, and the certificate by which they know it."""

import base64
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from controlplane.admin.address import Address

SERVER_NAME = "fleetgate-leader"
FORMAT = "v1"


class Advertisement(NamedTuple):
    address: Address
    certificate: bytes  # DER

    @classmethod
    def parse(cls, text: str) -> "Advertisement":
        version, address, certificate = text.split()
        if version != FORMAT:
            raise ValueError(f"format {version} is unknown")
        return cls(Address.parse(address), base64.b64decode(certificate, validate=True))

    @property
    def certificate_pem(self) -> bytes:
        return ssl.DER_cert_to_PEM_cert(self.certificate).encode()

    def __str__(self) -> str:
        return f"{FORMAT} {self.address} {base64.b64encode(self.certificate).decode()}"


@dataclass(frozen=True)
class PeerIdentity:
    listen: Address
    advertisement: Advertisement
    key_pem: bytes = field(repr=False)

    @classmethod
    def create(cls, listen: Address, host: str) -> "PeerIdentity":
        """The key lives and dies with the process, so the certificate needs no dates worth the name."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
        certificate = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(datetime(2000, 1, 1, tzinfo=UTC))
            .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        return cls(
            listen,
            Advertisement(Address(host, listen.port), certificate.public_bytes(serialization.Encoding.DER)),
            key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            ),
        )
