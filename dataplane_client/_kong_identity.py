"""Reads the reply to Kong's `GET /`."""

import functools
import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from dataplane_client.client import BeaconAddress, Capacity, Identity, Listener, Router
from dataplane_client.errors import ProxyIncompatible

OLDEST_RELEASE = (3, 4)
# Before it, nginx spoke nothing but HTTP/2 on a plain listener marked `http2`.
FIRST_MIXED_HTTP2_RELEASE = (3, 6)
ENTERPRISE = (
    "Kong {version} is Kong Enterprise. Each push replaces its whole config, and so drops a licence that was "
    "loaded from a KongLicense or from Konnect: give Kong its licence in KONG_LICENSE_DATA"
)
# Its versions have a fourth number, and some say so in words.
_ENTERPRISE_VERSION = re.compile(r"^(\d+\.){3}\d|enterprise")
_WITHOUT_QUERIES = re.compile(r"3\.4\.0\b")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}

# Lua has one empty table, which Kong writes as `{}` or `[]`.
_AsList = BeforeValidator(lambda items: list(items or ()))


def _bytes(size: object) -> int:
    found = re.fullmatch(r"([0-9]{1,15})([kmg]?)", str(size).strip().lower())
    return int(found[1]) * _UNITS[found[2]] if found else 0


_Size = Annotated[int, BeforeValidator(_bytes)]


class _Listen(BaseModel):
    ip: str = "0.0.0.0"
    port: int = Field(ge=0, lt=2**16)
    ssl: bool = False
    udp: bool = False
    http2: bool = False
    proxy_protocol: bool = False


class _Configuration(BaseModel):
    database: str
    role: str = "traditional"
    untrusted_lua: str = "sandbox"
    router_flavor: Router = "traditional_compatible"
    nginx_worker_processes: Annotated[int, Field(ge=0, lt=2**16)] | Literal["auto"] = 1
    nginx_admin_client_max_body_size: _Size = 0
    nginx_admin_client_body_buffer_size: _Size = 0
    lmdb_map_size: _Size = 0
    proxy_listeners: Annotated[list[_Listen], _AsList] = Field(default_factory=list)
    stream_listeners: Annotated[list[_Listen], _AsList] = Field(default_factory=list)


class _Plugins(BaseModel):
    available_on_server: Annotated[list[str], _AsList]


class _Pids(BaseModel):
    workers: list[Any] | dict[str, Any] | None = None  # Kong writes a list with gaps as an object.


class _Root(BaseModel):
    version: str
    node_id: str
    configuration: _Configuration
    plugins: _Plugins
    pids: _Pids = _Pids()


def identity(reply: bytes, admin_host: str) -> Identity:
    try:
        root = _Root.model_validate_json(reply)
    except (ValidationError, TypeError):
        raise ProxyIncompatible("what answers at this address is not Kong's Admin API") from None
    settings = root.configuration
    numbers = re.match(r"(\d{1,6})\.(\d{1,6})", root.version)
    release = (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)
    if release < OLDEST_RELEASE:
        raise ProxyIncompatible(f"Kong {root.version} is too old: 3.4 or later is needed")
    if settings.database != "off":
        raise ProxyIncompatible(
            f"this Kong has a database ({settings.database}), and only DB-less Kong is supported: "
            "set KONG_DATABASE=off"
        )
    if settings.role != "traditional":
        raise ProxyIncompatible(f"this Kong has the role {settings.role}, and hybrid mode is not supported")
    listeners = {Listener(at.port, "https" if at.ssl else "http") for at in settings.proxy_listeners}
    listeners |= {
        Listener(at.port, "udp" if at.udp else "tls" if at.ssl else "tcp") for at in settings.stream_listeners
    }
    return Identity(
        proxy="kong",
        version=root.version,
        release=release,
        instance=root.node_id,
        router=settings.router_flavor,
        plugins=_shared(frozenset(root.plugins.available_on_server)),
        listeners=tuple(sorted(listeners)),
        runs_lua=settings.untrusted_lua != "off",
        workers=_workers(root),
        serves_late=True,
        beacon=_beacon_address(settings.proxy_listeners, release, admin_host),
        caveat=ENTERPRISE.format(version=root.version) if _ENTERPRISE_VERSION.search(root.version) else "",
        knows_queries=not _WITHOUT_QUERIES.match(root.version),
        capacity=_capacity(root),
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@functools.lru_cache(maxsize=16)
def _shared(plugins: frozenset[str]) -> frozenset[str]:
    """One copy for a whole fleet."""
    return plugins


def _capacity(root: _Root) -> Capacity:
    settings, workers = root.configuration, root.pids.workers or []
    # Kong does not see a body that nginx has moved from its buffer to a file.
    bodies = settings.nginx_admin_client_max_body_size, settings.nginx_admin_client_body_buffer_size
    return Capacity(
        min(filter(None, bodies), default=0),
        settings.lmdb_map_size,
        frozenset(map(str, workers.values() if isinstance(workers, dict) else workers)),
    )


def _workers(root: _Root) -> int:
    configured = root.configuration.nginx_worker_processes
    # A worker lists itself only once it has started, so a count of one proves nothing.
    return max(len(root.pids.workers or ()), 2) if configured == "auto" else configured


def _beacon_address(listeners: list[_Listen], release: tuple[int, int], host: str) -> BeaconAddress | None:
    local = is_loopback(host)
    usable = [
        at
        for at in listeners
        if not at.ssl
        and (not at.http2 or release >= FIRST_MIXED_HTTP2_RELEASE)
        and (local or not is_loopback(at.ip))
    ]
    if not usable:
        return None
    best = min(usable, key=lambda at: ((":" in at.ip) != (":" in host), at.proxy_protocol))
    # A listener's own address, if it is no wildcard, is followed only on this machine.
    if local and best.ip.strip("[]0:."):
        host = best.ip.strip("[]")
    return BeaconAddress(host, best.port, best.proxy_protocol)
