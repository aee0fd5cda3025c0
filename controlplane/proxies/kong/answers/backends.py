"""Where a Kong service sends requests, in terms that outlast its pods."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from controlplane.proxies.comparison import ServicesAt
from controlplane.proxies.kong.answers.config import Certificate, KongConfig, Service, Target

# KIC rounds the weights of pods, and some of them may have gone since it last pushed.
_SHARE_TOLERANCE = 0.1
_TLS_PROTOCOLS = ("https", "grpcs", "tls", "wss")


class Tls(NamedTuple):
    is_used: bool = False
    verifies: bool = False
    authorities: frozenset[str] = frozenset()
    depth: int | None = None
    client_certificate: str = ""

    def __str__(self) -> str:
        if not self.is_used:
            return "plain text"
        parts = ["TLS", "verified" if self.verifies else "not verified"]
        parts += [f"CA {each}" for each in sorted(self.authorities)]
        parts += [f"depth {self.depth}"] * (self.depth is not None)
        return ", ".join(
            parts + [f"client certificate {self.client_certificate}"] * bool(self.client_certificate)
        )

    def exceeds(self, other: "Tls") -> bool:
        return (
            self.is_used > other.is_used
            or self.verifies > other.verifies
            or bool(self.client_certificate) > bool(other.client_certificate)
        )


class Backend(NamedTuple):
    shares: dict[str, float] | None  # By Service or address, with the port. None if they were not read.
    is_grpc: bool = False
    tls: Tls = Tls()
    timeouts: str = ""
    host: str = ""  # The Host that it gets unless the client's is kept. Empty for the endpoint's address.
    name: str = ""

    def __str__(self) -> str:
        if not self.shares:
            return self.name if self.shares is None else "no endpoint"
        shares = sorted(self.shares.items())
        text = ", ".join(f"{label} ({share:.0%})" if len(shares) > 1 else label for label, share in shares)
        return f"{text} over HTTP/2" if self.is_grpc else text

    def is_like(self, other: "Backend") -> bool:
        if self.shares is None or other.shares is None:
            return True
        return (
            self.shares.keys() == other.shares.keys()
            and (self.is_grpc == other.is_grpc or not self.shares)
            and all(
                abs(share - other.shares[label]) < _SHARE_TOLERANCE for label, share in self.shares.items()
            )
        )


NOWHERE = Backend({})


def fingerprint(certificate: Certificate | None) -> str:
    text = "".join(certificate.cert.split()) if certificate else ""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


class Backends:
    def __init__(self, config: KongConfig, services_at: ServicesAt) -> None:
        self._config = config
        self._services_at = services_at
        self._upstreams = {each.name: each for each in config.upstreams.values()}
        self._targets: defaultdict[str, list[Target]] = defaultdict(list)
        self._known: dict[Service, Backend] = {}

    def index(self) -> Iterator[None]:
        for target in self._config.targets.values():
            if target.weight:
                self._targets[target.upstream].append(target)
            yield

    def of(self, service: Service) -> Backend:
        if service not in self._known:
            upstream = self._upstreams.get(service.host)
            self._known[service] = Backend(
                self._shares(upstream.id) if upstream else {f"{service.host}:{service.port}": 1.0},
                service.protocol.startswith("grpc"),
                self._tls(service),
                f"connect {service.connect_timeout} ms, read {service.read_timeout} ms, "
                f"write {service.write_timeout} ms, {service.retries} retries",
                upstream.host_header if upstream else service.host,
                service.name,
            )
        return self._known[service]

    def of_weighted(self, weighted: list[tuple[Service, int]]) -> Backend:
        """Where our plugin chooses among services. It is as secure as the least secure of them."""
        backends = [(self.of(service), weight) for service, weight in weighted]
        weakest = min((each for each, _ in backends), key=lambda each: each.tls[:2])
        if weakest.shares is None:
            return weakest
        shares = defaultdict[str, float](float)
        total = sum(weight for each, weight in backends if each.shares)
        for backend, weight in backends:
            for label, share in (backend.shares or {}).items():
                shares[label] += share * weight / total
        return weakest._replace(shares=dict(shares))

    def _shares(self, upstream: str) -> dict[str, float] | None:
        if not self._config.has_endpoints:
            return None
        by_service, by_address = Counter[str](), Counter[str]()
        for target in self._targets.get(upstream, ()):
            address, _, port = target.target.rpartition(":")
            if services := self._services_at.get(address.strip("[]")):
                by_service[f"{' or '.join(map(str, services))} at port {port}"] += target.weight
            elif address[:1].isalpha():
                by_service[target.target] += target.weight
            else:
                by_address[target.target] += target.weight
        # An address that no Service has is that of a pod that has gone.
        weights = by_service or by_address
        return {label: weight / weights.total() for label, weight in weights.items()}

    def _tls(self, service: Service) -> Tls:
        if service.protocol not in _TLS_PROTOCOLS:
            return Tls()
        config, client = self._config, service.client_certificate
        authorities = (fingerprint(config.ca_certificates.get(each)) for each in service.ca_certificates)
        return Tls(
            is_used=True,
            verifies=bool(service.tls_verify),
            authorities=frozenset(authorities if service.tls_verify else ()),
            depth=service.tls_verify_depth if service.tls_verify else None,
            client_certificate=fingerprint(config.certificates[client]) if client else "",
        )
