"""The `tls` section of an Ingress. An entry that cannot be used affects the TLS of its own hosts only."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from controlplane.model.tls import Sni
from controlplane.resources.base import Resource
from controlplane.translate.backends.certificates import certificate_of
from controlplane.translate.backends.rotations import note_rotation
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import quoted, wildcard_hostname
from controlplane.translate.core.view import Steps, View


class TlsEntry(Protocol):
    @property
    def hosts(self) -> Sequence[str]: ...
    @property
    def secret_name(self) -> str: ...


def add_tls(view: View, draft: OutcomeDraft, resource: Resource, entries: Iterable[TlsEntry]) -> Steps[None]:
    served: set[str] = set()
    for entry in entries:
        yield
        if not entry.secret_name:
            continue  # Asks for the proxy's default certificate.
        if not entry.hosts:
            draft.warn(f"the TLS entry for Secret {quoted(entry.secret_name)} is not used: it lists no hosts")
            continue
        note_rotation(view, draft, resource.metadata.namespace, entry.secret_name)
        try:
            certificate = certificate_of(view, resource.metadata.namespace, entry.secret_name)
        except Invalid as error:
            draft.unresolved(f"no certificate for {quoted(', '.join(entry.hosts))}: {error}")
            continue
        for host in entry.hosts:
            if not _is_server_name(host):
                draft.warn(f"no certificate for {quoted(host)}: it is not a DNS name")
            elif host.lower() not in served:
                served.add(host.lower())
                draft.entities += certificate, Sni(host.lower(), certificate.name)


def _is_server_name(host: str) -> bool:
    try:
        return not wildcard_hostname(host).replace(".", "").isdigit()
    except ValueError:
        return False
