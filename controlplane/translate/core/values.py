"""The values that annotations take. Each parser raises ValueError with what it expected."""

import re
from collections.abc import Callable
from typing import TypeVar

from controlplane.resources.base import Resource

PREFIX = "konghq.com/"
T = TypeVar("T")

_LABEL = r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?"
_HOST = re.compile(rf"({_LABEL}\.)*{_LABEL}")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Annotations:
    """Reads one object's annotations. An empty one counts as absent, since templates leave them so."""

    def __init__(self, resource: Resource, subject: str = "") -> None:
        self.all = resource.metadata.annotations
        self._subject = f" of {subject}" if subject else ""

    def text(self, name: str) -> str:
        return self.all.get(_full(name), "").strip()

    def read(self, name: str, parse: Callable[[str], T], complain: Callable[[str], None]) -> T | None:
        if not (text := self.text(name)):
            return None
        try:
            return parse(text)
        except ValueError as error:
            complain(f"{self.describe(name)} is {quoted(text)}, but must be {error}")
            return None

    def describe(self, name: str) -> str:
        return f"annotation {_full(name)}{self._subject}"


def _full(name: str) -> str:
    return name if "/" in name else PREFIX + name


def quoted(text: str) -> str:
    """Users' text for a message: short, and on one line."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def items(text: str, separator: str = ",") -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (item.strip() for item in text.split(separator)))))


def list_of(parse: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def parse_list(text: str) -> tuple[T, ...]:
        try:
            return tuple(dict.fromkeys(map(parse, items(text) or ("",))))
        except ValueError as error:
            raise ValueError(f"a list separated by commas, each item {error}") from None

    return parse_list


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[text.lower()]


def integer(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text) or not lowest <= int(text) <= highest:
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return text.lower()

    return parse


def hostname(text: str) -> str:
    if len(text) > 253 or not _HOST.fullmatch(text.lower()):
        raise ValueError("a host name")
    return text.lower()


def wildcard_hostname(text: str) -> str:
    try:
        hostname(text.removeprefix("*."))
    except ValueError:
        raise ValueError("a host name, which may start with *.") from None
    return text.lower()
