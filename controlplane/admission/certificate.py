"""The webhook's certificate, which can be replaced while it serves."""

import asyncio
import os
import ssl
from pathlib import Path
from typing import NoReturn

import structlog

from controlplane.admin.address import CannotListen

log = structlog.get_logger()

Pem = str | Path  # The text itself, or its file.
CHECK_INTERVAL = 1.0


class Certificate:
    def __init__(self, certificate: Pem, key: Pem) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._sources = (certificate, key)
        self._seen = b""
        try:
            self._refresh()
        except OSError as error:
            raise CannotListen(f"The webhook's certificate and key cannot be used: {error}.") from None

    async def follow(self) -> NoReturn:
        while True:
            await asyncio.sleep(CHECK_INTERVAL)
            try:
                self._refresh()
            except OSError as error:
                log.warning("Keeping the webhook's earlier certificate", cause=str(error))

    def _refresh(self) -> None:
        pem = b"\n".join(it.read_bytes() if isinstance(it, Path) else it.encode() for it in self._sources)
        if pem == self._seen:
            return
        self._seen = pem
        # OpenSSL takes keys only by path, and the root is read-only.
        with os.fdopen(os.memfd_create("webhook"), "wb", buffering=0) as file:
            file.write(pem)
            # A pair that does not match would spoil the context in use, so a spare one tries it first.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
