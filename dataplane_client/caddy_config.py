"""The envelope of a Caddy config, and its hash.

The hash is a digest of `apps` as Caddy reads it back: compact, with sorted keys and Go's escapes. A copy of
it, the marker, leads `apps` as an `@id`, which Caddy stores and ignores.
"""

import hashlib
import re
from collections.abc import Sequence

# Caddy would otherwise save each config, private keys included, to its disk.
ADMIN = b'{"config":{"persist":false}}'

_HEAD = b'{"admin":%b,"apps":'
_MARKER = re.compile(rb'\{"@id":"[0-9a-f]{32}",')


def sealed(apps: Sequence[bytes]) -> tuple[bytes, str]:
    """Return a config and its hash, given the members of `apps` in any number of pieces."""
    digest = hashlib.sha256()
    for piece in (*apps, b"}"):
        digest.update(piece)
    marker = digest.hexdigest()[:32]
    return b"".join((_HEAD % ADMIN, b'{"@id":"%b",' % marker.encode(), *apps, b"}}")), marker


def hash_of(apps: bytes) -> str:
    """Hash what `GET /config/apps` returned. It is the marker only if nothing was edited."""
    marker = _MARKER.match(apps)
    content = memoryview(apps)[marker.end() if marker else 0 : len(apps) - apps.endswith(b"\n")]
    return hashlib.sha256(content).hexdigest()[:32]


def with_admin(config: bytes, admin: bytes) -> bytes:
    """Give a sealed config another `admin` section. Any other config is left as it is."""
    if admin == ADMIN or not config.startswith(_HEAD % ADMIN):
        return config
    return _HEAD % admin + config.removeprefix(_HEAD % ADMIN)
