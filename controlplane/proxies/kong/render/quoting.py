"""Users' text, written so that it stays text in each of Kong's languages."""

import re
from urllib.parse import unquote

# Kong replaces this, as the old name of a field, anywhere in an expression: inside strings too.
OLD_PORT_FIELD = re.compile(r"net\.port\s*[=><!]")

_RESERVED_ESCAPE = re.compile(r"(%(?:2[1345-9A-CF]|3[ABDF]|40|5[BD]))", re.IGNORECASE)
_SLASHES = re.compile("//+")
_REGEX_SPECIAL = re.compile(r"[^A-Za-z0-9/_:,;=@~\-\x80-\U0010ffff]")
_STRING_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_LUA_SPECIAL = re.compile(rb"[^A-Za-z0-9/_.:\- ]")


def normal_path(path: str) -> str:
    """A path as the router sees a request for it: decoded but for reserved characters, single slashes."""
    if "%" in path:
        pieces = _RESERVED_ESCAPE.split(path)
        path = "".join(
            piece.upper() if odd % 2 else unquote(piece).replace("%", "%25")
            for odd, piece in enumerate(pieces)
        )
    return _SLASHES.sub("/", path).replace("?", "%3F").replace("#", "%23")


def regex_literal(text: str) -> str:
    """For both PCRE and Rust's regex, and unharmed by being put in lower case."""
    return _REGEX_SPECIAL.sub(lambda found: r"\." if found[0] == "." else rf"\x{ord(found[0]):02x}", text)


def expression_string(text: str) -> str:
    escaped = text.translate(_STRING_ESCAPES)
    return f'"{escaped}"' if escaped == text or '"#' in text else f'r#"{text}"#'


def lua_string(text: str) -> str:
    """It holds no quote or bracket, so it is also safe inside a template's `$(...)`."""
    return '"' + _LUA_SPECIAL.sub(lambda found: b"\\%03d" % found[0][0], text.encode()).decode() + '"'


def template_literal(text: str) -> str:
    """For request-transformer, which evaluates `$(...)` and drops leading colons."""
    return f"$({lua_string(text)})" if "$(" in text or text.startswith(":") else text
