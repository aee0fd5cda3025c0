"""The admin API's certificate, read again for each connection so that it can rotate."""

import os
import ssl
from pathlib import Path

import grpc
import structlog

from controlplane.admin.address import Address, CannotListen
from controlplane.admin.peer_identity import PeerIdentity

log = structlog.get_logger()


def self_signed_context(address: Address) -> ssl.SSLContext:
    """For the API server's proxy, which encrypts but verifies no certificate."""
    identity, context = PeerIdentity.create(address, address.host), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # OpenSSL takes keys only by path, and the root is read-only.
    with os.fdopen(os.memfd_create("relay"), "wb", buffering=0) as file:
        file.write(identity.advertisement.certificate_pem + identity.key_pem)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def server_credentials(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    seen: tuple[bytes, bytes, bytes | None]

    def read() -> tuple[bytes, bytes, bytes | None]:
        return cert.read_bytes(), key.read_bytes(), client_ca.read_bytes() if client_ca else None

    def configuration() -> grpc.ServerCertificateConfiguration:
        # gRPC says nothing of what is wrong with a file, and Python's TLS does.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
        return grpc.ssl_server_certificate_configuration([(seen[1], seen[0])], seen[2])

    def rotated() -> grpc.ServerCertificateConfiguration | None:
        nonlocal seen
        try:
            before, seen = seen, read()
            return None if seen == before else configuration()
        except OSError as error:
            log.warning("Keeping the admin API's earlier certificate", cause=str(error))
            return None

    try:
        seen = read()
        initial = configuration()
    except OSError as error:
        files = ", ".join(str(file) for file in (cert, key, client_ca) if file)
        raise CannotListen(f"The admin API's TLS files ({files}) cannot be used: {error}.") from None
    return grpc.dynamic_ssl_server_credentials(initial, rotated, client_ca is not None)  # type: ignore[arg-type]
