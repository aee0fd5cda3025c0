"""The `tls` section of an Ingress. An entry that cannot be used affects the TLS of its own hosts only."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from controlplane.model.tls import Sni
from controlplane.resources.base import Key, Resource
from controlplane.resources.networking import Ingress
from controlplane.translate.certificates import certificate_of
from controlplane.translate.classes import has_our_class
from controlplane.translate.needs import Needs
from controlplane.translate.outcome import Invalid
from controlplane.translate.values import quoted, wildcard_hostname
from controlplane.translate.view import Index, View


class TlsEntry(Protocol):
    @property
    def hosts(self) -> Sequence[str]: ...
    @property
    def secret_name(self) -> str: ...


def add_tls(view: View, needs: Needs, resource: Resource, entries: Iterable[TlsEntry]) -> None:
    served: set[str] = set()
    for entry in entries:
        if not entry.secret_name:
            continue  # Asks for the proxy's default certificate.
        if not entry.hosts:
            needs.warn(f"the TLS entry for Secret {quoted(entry.secret_name)} is not used: it lists no hosts")
            continue
        try:
            certificate = certificate_of(view, resource.metadata.namespace, entry.secret_name)
        except Invalid as error:
            needs.warn(f"no certificate for {quoted(', '.join(entry.hosts))}: {error}")
            continue
        for host in entry.hosts:
            if not _is_server_name(host):
                needs.warn(f"no certificate for {quoted(host)}: it is not a DNS name")
            elif host.lower() not in served:
                served.add(host.lower())
                needs.entities += certificate, Sni(host.lower(), certificate.name)
                _report_rival(view, needs, resource, host.lower(), certificate.chain)


def _is_server_name(host: str) -> bool:
    try:
        return not wildcard_hostname(host).replace(".", "").isdigit()
    except ValueError:
        return False


def _report_rival(view: View, needs: Needs, resource: Resource, host: str, chain: str) -> None:
    # Every claimant offers its certificate, and the fleet takes the oldest one's.
    if (holder := view.derive(_holder, host)) is not None:
        seniority, key, held_chain = holder
        if seniority < resource.seniority and held_chain != chain:
            needs.warn(f"{host} is served with the certificate of {key}, which is older")


def _holder(view: View, host: str) -> tuple[tuple[str, str, str], Key, str] | None:
    for ingress in view.select(_BY_TLS_HOST, host):
        for entry in ingress.spec.tls:
            if entry.secret_name and host in entry.hosts:
                try:
                    certificate = certificate_of(view, ingress.metadata.namespace, entry.secret_name)
                except Invalid:
                    continue
                return ingress.seniority, ingress.key, certificate.chain
    return None


def _tls_hosts(view: View, ingress: Ingress) -> Iterable[str]:
    if not has_our_class(view, ingress, ingress.spec.ingress_class_name):
        return ()
    return (host for entry in ingress.spec.tls for host in entry.hosts)


_BY_TLS_HOST = Index(Ingress, _tls_hosts)
