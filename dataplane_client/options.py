"""How to reach an admin API."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

Pem = str | Path  # The text itself, or a file that may be replaced at any time.


class Tls:
    """Trust and a client certificate, which any number of clients may share.

    Raises ValueError if they cannot be loaded at first. Later, files that do not load (a key that was
    replaced before its certificate, say) leave the last good ones in use.
    """

    def __init__(
        self,
        *,
        ca: Pem | None = None,
        certificate: Pem | None = None,
        key: Pem | None = None,
        skip_verify: bool = False,
    ) -> None:
        if bool(certificate) != bool(key):
            raise ValueError("a client certificate and its key must be given together")
        self._ca, self._certificate, self._key, self._skip_verify = ca, certificate, key, skip_verify
        self._files = [source for source in (ca, certificate, key) if isinstance(source, Path)]
        self._stamps = self._read_stamps()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """The same object until a file changes."""
        if (stamps := self._read_stamps()) != self._stamps:
            try:
                self._context = self._load()
            except ValueError:
                return self._context
            finally:
                self._stamps = stamps
        return self._context

    def _read_stamps(self) -> list[tuple[int, int, int]] | None:
        try:
            return [(stat.st_ino, stat.st_ctime_ns, stat.st_size) for stat in map(Path.stat, self._files)]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self._skip_verify:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            elif self._ca:
                context.load_verify_locations(cadata=_text(self._ca))
            else:
                context.load_default_certs()
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(f"cannot load the CA certificate{_place(self._ca)}: {error}") from None
        if self._certificate and self._key:
            try:
                _load_key_pair(context, f"{_text(self._certificate)}\n{_text(self._key)}")
            except (OSError, ValueError) as error:
                place = _place(self._certificate)
                raise ValueError(f"cannot load the client certificate{place} with its key: {error}") from None
        return context


def _text(source: Pem) -> str:
    return source.read_text("utf-8-sig") if isinstance(source, Path) else source


def _place(source: Pem | None) -> str:
    return f" in {source}" if isinstance(source, Path) else ""


def _load_key_pair(context: ssl.SSLContext, pem: str) -> None:
    # OpenSSL takes keys only by path. This file is in memory, so a read-only root is no obstacle.
    with os.fdopen(os.memfd_create("key-pair"), "w") as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")


@dataclass(frozen=True, slots=True)
class ClientOptions:
    tls: Tls | None = None  # None verifies against the system's authorities.
    server_name: str | None = None  # The name to verify, where the URL has an address.
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    timeout: float = 5.0
    push_timeout: float = 30.0
    keep_verbatim_errors: bool = False  # For a caller that knows which entities hold no secrets.
