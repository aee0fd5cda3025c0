"""How requests reach pods: a service says how to speak, an upstream says to whom."""

from dataclasses import dataclass, field
from typing import NamedTuple

from controlplane.model.origin import Origin
from controlplane.model.plugins import Plugin


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    origin: Origin
    upstream: str
    port: int
    protocol: str = "http"  # http, https, grpc, grpcs, h2c, tcp, tls or udp.
    path: str | None = None
    connect_timeout_ms: int | None = None
    read_timeout_ms: int | None = None
    write_timeout_ms: int | None = None
    retries: int | None = None
    client_certificate: str | None = None
    tls_verify: bool | None = None
    tls_verify_depth: int | None = None
    tls_server_name: str | None = None
    # The certificate must also have one of these, each `DNS:` or `URI:` and a name.
    tls_names: tuple[str, ...] = field(default=(), kw_only=True)
    ca_certificates: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = field(default=(), hash=False)  # As for a route.


class Target(NamedTuple):
    host: str  # An IP address without brackets, or a DNS name.
    port: int
    weight: int | None = None


@dataclass(frozen=True, slots=True)
class Upstream:
    name: str
    origin: Origin
    targets: tuple[Target, ...]  # Sorted, each address once.
    host_header: str | None = None
    balancing: str | None = None  # JSON with sorted keys, in the field names of Kong's upstream.
    # How many each of its backends has, if any has more than a few.
    endpoints: tuple[int, ...] = field(default=(), repr=False)
    shortfall: str = field(default="", repr=False)  # For its owners, if it has only some of those.
