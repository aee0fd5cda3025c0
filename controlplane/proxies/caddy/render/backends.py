"""Forwarding to services. Each way of doing so is one named route, which any number of routes invoke."""

import hashlib
from collections import Counter, defaultdict
from typing import NamedTuple

from controlplane.model.backends import Service, Upstream
from controlplane.model.routes import HeaderChanges, Retry, Route
from controlplane.model.tls import CaCertificate
from controlplane.proxies.caddy.render import balancing, paths
from controlplane.proxies.caddy.render.conditions import NEVER
from controlplane.proxies.caddy.render.handlers import header_changes
from controlplane.proxies.caddy.render.support import HOST, refusal
from controlplane.proxies.caddy.render.syntax import Json, SortedFragments, duration, encode, respond
from controlplane.proxies.caddy.render.tls import encoded_authorities

_DEFAULT_RETRIES = 5
# A load closes WebSockets unless told to wait. Until they end, Caddy keeps their config in memory.
_WEBSOCKET_GRACE = "24h"
_HTTP_VERSIONS = {"grpc": ["h2c"], "h2c": ["h2c"], "grpcs": ["2"]}


class Backend(NamedTuple):
    """A service, and what a route asks of the handler that forwards to it."""

    service: str
    timeout_ms: int | None = None
    preserve_host: bool = True
    host: str | None = None
    headers: HeaderChanges | None = None
    path_is_final: bool = False
    retry: Retry | None = None

    @classmethod
    def of(cls, route: Route) -> "Backend | None":
        handling = route.handling
        if route.service is None or handling.redirect:
            return None
        return cls(
            route.service,
            handling.timeout_ms,
            handling.preserve_host,
            handling.rewrite_host,
            handling.request_headers,
            handling.rewrite_path is not None,
            handling.retry,
        )

    @property
    def name(self) -> str:
        if self == Backend(self.service):
            return self.service
        variant = encode([*self[1:4], list(self.headers or ()), self.path_is_final, *(self.retry or ())])
        return f"{self.service}#{hashlib.sha256(variant).hexdigest()[:16]}"


class Backends:
    def __init__(self, *, redact: bool) -> None:
        self._redact = redact
        self._services: dict[str, Service] = {}
        self._upstreams: dict[str, Upstream] = {}
        self._authorities: dict[str, CaCertificate] = {}
        self._uses: defaultdict[str, Counter[Backend]] = defaultdict(Counter)
        # The names of services, by the name of an upstream or CA certificate that they refer to.
        self._referrers: defaultdict[str, set[str]] = defaultdict(set)
        self._stale: set[Backend] = set()
        self._fragments = SortedFragments()

    def count(self, backend: Backend, change: int) -> None:
        uses = self._uses[backend.service]
        before = uses[backend]
        uses[backend] += change
        if not (before and uses[backend]):
            self._stale.add(backend)
        if not uses[backend]:
            del uses[backend]
            if not uses:
                del self._uses[backend.service]

    def put(self, entity: Service | Upstream | CaCertificate) -> None:
        match entity:
            case Service():
                self._services[entity.name] = entity
                for name in (entity.upstream, *entity.ca_certificates):
                    self._referrers[name].add(entity.name)
            case Upstream():
                self._upstreams[entity.name] = entity
            case CaCertificate():
                self._authorities[entity.name] = entity
        self._touch(entity)

    def remove(self, entity: Service | Upstream | CaCertificate) -> None:
        match entity:
            case Service():
                del self._services[entity.name]
                for name in (entity.upstream, *entity.ca_certificates):
                    self._referrers[name].discard(entity.name)
                    if not self._referrers[name]:
                        del self._referrers[name]
            case Upstream():
                del self._upstreams[entity.name]
            case CaCertificate():
                del self._authorities[entity.name]
        self._touch(entity)

    def named_routes(self) -> bytes:
        """The members of the object."""
        self._fragments.update({backend.name: self._member(backend) for backend in self._stale})
        self._stale.clear()
        return self._fragments.joined()

    def _touch(self, entity: Service | Upstream | CaCertificate) -> None:
        services = {entity.name} if isinstance(entity, Service) else self._referrers.get(entity.name, ())
        for service in services:
            self._stale.update(self._uses.get(service, ()))

    def _member(self, backend: Backend) -> bytes | None:
        if backend not in self._uses.get(backend.service, ()):
            return None
        return encode({backend.name: {"handle": self._handlers(backend)}})[1:-1]

    def _handlers(self, backend: Backend) -> list[Json]:
        service = self._services.get(backend.service)
        if service is None or refusal(service) or (trusted := self._trusted(service)) is None:
            return [respond(500)]
        upstream = self._upstreams.get(service.upstream)
        if upstream and refusal(upstream):
            return [respond(500)]
        if upstream is None or not (pool := balancing.of_upstream(upstream)).addresses:
            return [respond(503)]
        handlers = [pool.hashing] if pool.hashing else []
        if service.path and service.path != "/" and not backend.path_is_final:
            handlers.append(paths.prepend(service.path))
        return [*handlers, _reverse_proxy(backend, service, upstream, pool, trusted)]

    def _trusted(self, service: Service) -> list[str] | None:
        """None if one is unusable: going without would mean trusting the system's."""
        trusted = []
        for name in service.ca_certificates:
            authority = self._authorities.get(name)
            if authority is None or refusal(authority):
                return None
            trusted += encoded_authorities(authority.pem, redact=self._redact)
        return trusted


def _reverse_proxy(
    backend: Backend, service: Service, upstream: Upstream, pool: balancing.Balancing, trusted: list[str]
) -> Json:
    host = backend.host or (None if backend.preserve_host else upstream.host_header)
    transport = _transport(backend, service)
    load_balancing: Json = {
        "selection_policy": pool.selection,
        "retries": _DEFAULT_RETRIES if service.retries is None else service.retries,
    }
    if backend.retry:
        load_balancing["retries"] = backend.retry.attempts
        if backend.retry.backoff_ms:
            load_balancing["try_interval"] = duration(backend.retry.backoff_ms)
    if "response_header_timeout" in transport and (backend.timeout_ms or not backend.retry):
        # Only a failure to connect is retried then, or the client would wait several times as long.
        load_balancing["retry_match"] = [NEVER]

    headers = header_changes(backend.headers) if backend.headers else {}
    uses_tls = service.protocol in ("https", "grpcs")
    if host:
        headers.setdefault("set", {})["Host"] = [host]
    elif not backend.preserve_host:
        headers.setdefault("set", {}).setdefault("Host", ["{http.reverse_proxy.upstream.hostport}"])
    elif uses_tls:  # Over TLS Caddy would send the address.
        headers.setdefault("set", {}).setdefault("Host", ["{http.request.hostport}"])
    if pool.hashing:
        headers.setdefault("delete", []).append(balancing.HASH_HEADER)
    if uses_tls:
        transport["tls"] = _tls(service, host, trusted, preserve_host=backend.preserve_host)

    handler = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": address} for address in pool.addresses],
        "load_balancing": load_balancing,
        "health_checks": pool.health_checks,
        "headers": headers and {"request": headers},
        "stream_close_delay": _WEBSOCKET_GRACE,
        "transport": transport,
    }
    return {field: value for field, value in handler.items() if value}


def _transport(backend: Backend, service: Service) -> Json:
    transport: Json = {"protocol": "http", "compression": False}
    if service.protocol in _HTTP_VERSIONS:
        transport["versions"] = _HTTP_VERSIONS[service.protocol]
    # Not `read_timeout`, which also runs while a pooled connection is idle, and cuts the next request short.
    if waits := [wait for wait in (backend.timeout_ms, service.read_timeout_ms) if wait]:
        transport["response_header_timeout"] = duration(min(waits))
    if service.connect_timeout_ms:
        transport["dial_timeout"] = duration(service.connect_timeout_ms)
    if service.write_timeout_ms:
        transport["write_timeout"] = duration(service.write_timeout_ms)
    return transport


def _tls(service: Service, host: str | None, trusted: list[str], *, preserve_host: bool) -> Json:
    """As on Kong, the name is that of the Host header, and is verified only when asked."""
    tls: Json = {} if service.tls_verify else {"insecure_skip_verify": True}
    name = service.tls_server_name or (host or "").partition(":")[0]
    if HOST.fullmatch(name):
        tls["server_name"] = name
    elif preserve_host:
        tls["server_name"] = "{http.request.host}"
    if trusted:
        tls["ca"] = {"provider": "inline", "trusted_ca_certs": trusted}
    return tls
