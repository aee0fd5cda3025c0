"""Listeners and certificates."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from controlplane.model.origin import Origin, Sensitive


@dataclass(frozen=True, slots=True)
class Listener:
    """A port to listen on, for a proxy whose config decides that. Others get those that validate clients."""

    port: int
    protocol: Literal["http", "https"]
    client_authorities: tuple[str, ...] = ()  # PEM. With any, clients are asked for a certificate.
    client_optional: bool = False  # Let in a client whose certificate is absent or invalid.

    @property
    def name(self) -> str:
        return str(self.port)


@dataclass(frozen=True, slots=True)
class HttpsHost:
    """An HTTPS listener's hostname. A connection that was made for one is not for another's requests."""

    port: int  # That the proxy listens on.
    hostname: str  # A host, `*.suffix`, or `*` for every other name.
    origin: Origin

    @property
    def name(self) -> str:
        return f"{self.hostname}:{self.port}"


def rival_hostnames(hosts: Iterable[HttpsHost]) -> dict[int, list[str]]:
    """In order, for each port that has several."""
    by_port = defaultdict(set)
    for host in hosts:
        by_port[host.port].add(host.hostname)
    return {port: sorted(names) for port, names in sorted(by_port.items()) if len(names) > 1}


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
