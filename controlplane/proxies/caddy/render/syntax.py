"""Caddy's JSON, placeholders and regexes, and how text stays text in each."""

import bisect
import re
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

Json = dict[str, Any]
# Bytes that are joined once, at the end, so that a change does not copy the config at each level.
Chunks = list[bytes]

_REGEX_SYNTAX = re.compile(r"[\\.+*?()|\[\]{}^$]")
_ESCAPED_BY_GO = re.compile("[<>&]|\u2028|\u2029".encode())


def encode(value: object) -> bytes:
    """Encode as Go does, so that what Caddy reads back is what it was sent, byte for byte."""
    encoded = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return _ESCAPED_BY_GO.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encoded)


def literal(text: str) -> str:
    """For a field in which Caddy expands `{placeholders}`."""
    return text.replace("{", "\\{").replace("}", "\\}")


def quoted(text: str) -> str:
    """A regex that matches the text."""
    return _REGEX_SYNTAX.sub(r"\\\g<0>", text)


def duration(milliseconds: float) -> str:
    return f"{round(milliseconds)}ms"


def respond(status: int, headers: Mapping[str, str] | None = None) -> Json:
    handler: Json = {"handler": "static_response", "status_code": status}
    if headers:
        handler["headers"] = {name: [value] for name, value in headers.items()}
    return handler


def route(condition: Json, *handlers: Json) -> Json:
    return {"match": [condition], "handle": handlers} if condition else {"handle": handlers}


def subroute(*routes: Json) -> Json:
    return {"handler": "subroute", "routes": routes}


def separated(items: Iterable[Chunks]) -> Chunks:
    chunks: Chunks = []
    for item in items:
        chunks += item
        chunks.append(b",")
    return chunks[:-1]


class SortedFragments:
    """Encoded members of an array or object, in the order of their keys."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._fragments: list[bytes] = []
        self._joined: bytes | None = None

    def update(self, fragments: Mapping[str, bytes | None]) -> None:
        """None removes a member."""
        for key, fragment in sorted(fragments.items()):  # In order, so that a first fill only appends.
            start = bisect.bisect_left(self._keys, key)
            place = slice(start, start + (self._keys[start : start + 1] == [key]))
            self._keys[place] = [key] if fragment else []
            self._fragments[place] = [fragment] if fragment else []
            self._joined = None

    def joined(self) -> bytes:
        if self._joined is None:
            self._joined = b",".join(self._fragments)
        return self._joined
