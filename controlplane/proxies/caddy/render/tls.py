"""The certificates that Caddy serves, and the names that it serves them for."""

import hashlib
import re
from collections import defaultdict

from controlplane.model.routes import Host
from controlplane.model.tls import Certificate, Listener, Sni
from controlplane.proxies.caddy.render.conditions import host_pattern
from controlplane.proxies.caddy.render.support import refusal
from controlplane.proxies.caddy.render.syntax import Json, SortedFragments, encode

_REDACTED = "REDACTED"
_PEM_BODY = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END")
_DROP = b'{"drop":true}'
_LONGEST_NAME = 999
# Caddy evicts certificates at random from a full cache.
_APP = (
    b'{"cache":{"capacity":1000000},"certificates":{"load_pem":[%b]},'
    b'"disable_ocsp_stapling":true,"disable_storage_check":true,"disable_storage_clean":true}'
)


class Certificates:
    def __init__(self, *, redact: bool) -> None:
        self._redact = redact
        self._certificates: dict[str, Certificate] = {}
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        self._stale: set[str] = set()
        self._withdrawn: set[str] = set()
        self._loaded = SortedFragments()
        self._policies = SortedFragments()

    def put(self, entity: Certificate | Sni) -> None:
        if isinstance(entity, Sni):
            self._names[entity.certificate].add(entity.name)
            self._stale.add(entity.certificate)
        else:
            self._certificates[entity.name] = entity
            self._stale.add(entity.name)

    def remove(self, entity: Certificate | Sni) -> None:
        if isinstance(entity, Sni):
            self._names[entity.certificate].discard(entity.name)
            if not self._names[entity.certificate]:
                del self._names[entity.certificate]
            self._withdrawn.add(entity.name)
            self._stale.add(entity.certificate)
        else:
            del self._certificates[entity.name]
            self._stale.add(entity.name)

    def app(self) -> bytes:
        self._refresh()
        return _APP % self._loaded.joined()

    def policies(self, verifying: Listener | None = None) -> bytes:
        """The members of the array. There is always one, or Caddy would speak plain HTTP."""
        self._refresh()
        policies = self._policies.joined()
        if not policies or (verifying and refusal(verifying)):
            return _DROP
        if verifying:
            demand = b',"client_authentication":%b,"fallback_sni":' % encode(self._demand(verifying))
            policies = policies.replace(b',"fallback_sni":', demand)
        return policies + b"," + _DROP

    def _demand(self, listener: Listener) -> Json:
        trusted = encoded_authorities("".join(listener.client_authorities), redact=self._redact)
        return {
            "ca": {"provider": "inline", "trusted_ca_certs": trusted},
            "mode": "request" if listener.client_optional else "require_and_verify",
        }

    def _refresh(self) -> None:
        loaded: dict[str, bytes | None] = dict.fromkeys(self._stale)
        policies: dict[str, bytes | None] = dict.fromkeys(map(_order, self._withdrawn))
        for name in self._stale:
            certificate, hosts = self._certificates.get(name), self._names.get(name, ())
            policies |= dict.fromkeys(map(_order, hosts))
            if certificate and hosts and not refusal(certificate):
                # Caddy's cache outlives a load, so a tag must not pass from one certificate to another.
                tag = hashlib.sha256(certificate.chain.encode()).hexdigest()[:32]
                chain, key = (
                    (_REDACTED, _REDACTED) if self._redact else (certificate.chain, certificate.key.value)
                )
                loaded[name] = encode({"certificate": chain, "key": key, "tags": [tag, name]})
                policies |= {_order(host): encode(_policy(host, tag)) for host in hosts}
        self._loaded.update(loaded)
        self._policies.update(policies)
        self._stale.clear()
        self._withdrawn.clear()


def encoded_authorities(pem: str, *, redact: bool) -> list[str]:
    """Each certificate as DER in base64."""
    return [_REDACTED if redact else "".join(body.split()) for body in _PEM_BODY.findall(pem)]


def _order(host: str) -> str:
    """Exact names, then wildcards from the longest down."""
    return f"1 {_LONGEST_NAME - len(host):03} {host}" if host.startswith("*") else f"0 {host}"


def _policy(host: str, tag: str) -> Json:
    # Caddy looks among all certificates only for a name that none of them has.
    policy: Json = {"certificate_selection": {"any_tag": [tag]}, "fallback_sni": "fleetgate.invalid"}
    if host.startswith("*."):
        policy["match"] = {"sni_regexp": {"pattern": host_pattern(Host(host))}}
    elif host != "*":
        policy["match"] = {"sni": [host]}
    return policy
