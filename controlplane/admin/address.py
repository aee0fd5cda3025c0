"""Addresses to listen on and to call, written as Go writes them: `host:port`, `:port` or `[::1]:port`."""

import ipaddress
from typing import NamedTuple


class CannotListen(Exception):
    """One of our servers cannot start. The message is one sentence for the operator."""


class Address(NamedTuple):
    host: str  # Empty for every interface.
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        if not colon or not port.isdecimal() or int(port) > 65535 or "/" in host:
            raise ValueError("is not HOST:PORT or :PORT")
        if ":" in host and not bracketed:
            raise ValueError("is not HOST:PORT (an IPv6 address goes in brackets)")
        try:
            host.encode("idna")
        except UnicodeError:
            raise ValueError("has a host that is neither a name nor an address") from None
        return cls(host[1:-1] if bracketed else host, int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("", "0.0.0.0", "::")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
