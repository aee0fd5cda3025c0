"""Where Redis is. Apart from the client, which only those who use Redis should have to import."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

_DEFAULT_PORTS = {"redis": 6379, "rediss": 6379, "redis+sentinel": 26379, "rediss+sentinel": 26379}


@dataclass(frozen=True)
class RedisUrl:
    servers: tuple[tuple[str, int], ...]  # Redis itself, or the Sentinels.
    master: str  # The name that Sentinels know it by.
    database: int
    tls: bool
    username: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "RedisUrl":
        """Raises ValueError with the end of a sentence, which never quotes the text."""
        scheme, _, rest = text.partition("://")
        scheme = scheme.lower()
        if scheme not in _DEFAULT_PORTS:
            raise ValueError(f"does not begin with one of {', '.join(f'{it}://' for it in _DEFAULT_PORTS)}")
        user, _, rest = rest.rpartition("@")
        username, _, password = user.partition(":")
        hosts, _, path = rest.partition("/")
        sentinel = scheme.endswith("+sentinel")
        found = re.fullmatch(r"([\w.-]+)(?:/(\d*))?" if sentinel else r"()(\d*)", path)
        try:
            places = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
            servers = tuple((it.hostname or "", it.port or _DEFAULT_PORTS[scheme]) for it in places)
        except ValueError:
            found, servers = None, ()
        if (
            not found
            or "?" in hosts
            or not all(it for it, _ in servers)
            or (len(servers) > 1 and not sentinel)
        ):
            shape = "HOST[:PORT],.../MASTER[/DB]" if sentinel else "HOST[:PORT][/DB]"
            raise ValueError(f"is not {scheme}://[[USER]:PASSWORD@]{shape}")
        tls = scheme.startswith("rediss")
        return cls(servers, found[1], int(found[2] or 0), tls, unquote(username), unquote(password))


@dataclass(frozen=True)
class RedisOptions:
    url: RedisUrl
    prefix: str
    password_file: Path | None = None
    sentinel_password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    timeout: float = 5.0
    check_interval: float = 2.0
