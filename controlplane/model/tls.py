"""Listeners and certificates."""

from dataclasses import dataclass
from typing import Literal

from controlplane.model.origin import Origin, Sensitive


@dataclass(frozen=True, slots=True)
class Listener:
    """A port to listen on, for a proxy whose config decides that."""

    port: int
    protocol: Literal["http", "https"]
    client_authorities: tuple[str, ...] = ()  # PEM. With any, clients are asked for a certificate.
    client_optional: bool = False  # Let in a client whose certificate is absent or invalid.

    @property
    def name(self) -> str:
        return str(self.port)


@dataclass(frozen=True, slots=True)
class Certificate:
    name: str  # A UUID.
    origin: Origin
    chain: str
    key: Sensitive


@dataclass(frozen=True, slots=True)
class Sni:
    name: str  # A host, `*.suffix`, or `*` for every other name.
    certificate: str


@dataclass(frozen=True, slots=True)
class CaCertificate:
    name: str  # A UUID.
    origin: Origin
    pem: str
