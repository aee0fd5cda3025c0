"""The one spelling of a path that proxies match on."""

import re
import string
from urllib.parse import quote, unquote

UNRESERVED = string.ascii_letters + string.digits + "-._~"

_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")
_RESERVED_ESCAPE = re.compile(r"%(?=2[1345-9A-CF]|3[ABDF]|40|5[BD])")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def escaped(text: str) -> str:
    """Percent-encode what a path cannot hold, and leave alone what is encoded already."""
    return quote(_STRAY_PERCENT.sub("%25", text), safe="/%!$&'()*+,;=:@[]")


def normal_path(path: str) -> str:
    """Normalise as in RFC 3986, section 6.2.2, and merge slashes. An encoded slash is no separator."""
    written = _ESCAPE.sub(_normal_escape, escaped(path)).split("/")
    segments: list[str] = []
    for segment in written:
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    if written[-1] in ("", ".", ".."):
        segments.append("")
    return "/" + "/".join(segments)


def decoded_path(normal: str) -> str:
    """As Kong's router sees a normal path: decoded, but for reserved characters."""
    return unquote(_RESERVED_ESCAPE.sub("%25", normal))


def _normal_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16))
    return character if character in UNRESERVED else escape[0].upper()
