"""Normalising, matching and rewriting paths.

Caddy's own path matchers ignore case, take `%2F` for a slash, and match a cleaned path but forward the raw
one. So each request's path is normalised first, and that spelling is both matched and forwarded.
"""

import re

from controlplane.model.paths import UNRESERVED, escaped, normal_path
from controlplane.model.routes import Path, PathChange
from controlplane.proxies.caddy.render.syntax import Json, literal, quoted, route

PATH = "{http.regexp.path.0}"

# Go encodes these or not, depending on the rest of the path.
_EITHER_WAY = {
    spelling: f"(?:{quoted(character)}|%{ord(character):02X})"
    for character in "!'()*[]"
    for spelling in (character, f"%{ord(character):02X}")
}
_PATH_PIECE = re.compile(r"%..|.")
_PLAIN = re.compile(r"(?:/[\w~$&+,;=:@-][\w.~$&+,;=:@-]*)*/?", re.ASCII)


def is_plain(path: str) -> bool:
    """Whether the path is normal, and has only one spelling."""
    return bool(_PLAIN.fullmatch(path))


def pattern(path: Path) -> str:
    """A regex for the text that the path covers at the start of a request's."""
    if path.type == "regex":
        return f"(?:{path.value})"
    if is_plain(path.value):
        return quoted(path.value)
    pieces = _PATH_PIECE.findall(normal_path(path.value))
    return "".join(_EITHER_WAY.get(piece) or quoted(piece) for piece in pieces)


def normalising_routes() -> list[Json]:
    """The routes that every request passes first. They leave its path in `PATH`."""
    upper_case = [
        step
        for digit in "abcdef"
        for step in ((f"%{digit}", f"%{digit.upper()}"), (f"(%.){digit}", _group(1) + digit.upper()))
    ]
    decode = [(f"%{ord(character):02X}", character) for character in UNRESERVED]
    # Stripping a prefix cleans the path first, and no path starts with this one.
    clean = {"handler": "rewrite", "strip_path_prefix": "/%%"}
    needless_escape = "%(?:[a-f]|.[a-f]|2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)"
    return [
        route(_uri_matches(f"^[^?]*{needless_escape}"), _replace(*upper_case, *decode)),
        route(_uri_matches(r"^[^?]*/(?:/|\.\.?(?:[/?]|$))"), _replace((r"/\.\.?$", _group(0) + "/")), clean),
        {"match": [{"vars_regexp": {"{http.request.uri}": {"name": "path", "pattern": "^[^?]*"}}}]},
    ]


def change(matched: Path, wanted: PathChange) -> Json:
    if wanted.type == "template":
        parts = (_group(part + 1) if isinstance(part, int) else _text(part) for part in wanted.parts)
        return _replace((f"^({pattern(matched)}).*", "".join(parts)), ("^/*", "/"))
    text = "".join(map(str, wanted.parts))
    if wanted.type == "full":
        return _replace(("^.*", _text("/" + text.removeprefix("/"))))
    if not text.strip("/"):
        return strip(matched)
    prefix = "" if matched.value == "/" else pattern(matched)
    return _replace((f"^{prefix}", _text("/" + text.strip("/"))))


def strip(matched: Path) -> Json:
    return _replace((f"^{pattern(matched)}/?", "/"))


def prepend(base: str) -> Json:
    """Put a service's path first. As on Kong, a request for the root gets no slash added."""
    root = [] if base.endswith("/") else [(f"^({pattern(Path('exact', base))})/$", _group(1))]
    return _replace(("^", _text(base.rstrip("/"))), *root)


def _replace(*steps: tuple[str, str]) -> Json:
    return {"handler": "rewrite", "path_regexp": [{"find": find, "replace": new} for find, new in steps]}


def _text(text: str) -> str:
    return escaped(text).replace("$", "$$")


def _group(number: int) -> str:
    return literal(f"${{{number}}}")


def _uri_matches(regex: str) -> Json:
    return {"vars_regexp": {"{http.request.uri}": {"pattern": regex}}}
