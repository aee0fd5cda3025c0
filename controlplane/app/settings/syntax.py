"""How flags' values are written, which is as KIC's Go libraries read them.

A reader raises ValueError with the end of a sentence that begins with the value.
"""

import contextlib
import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import durationpy

from controlplane.admin.address import Address
from controlplane.resources.base import Key


@dataclass(frozen=True)
class Syntax:
    metavar: str
    read_one: Callable[[str], Any]
    is_list: bool = False

    def read(self, texts: list[str]) -> Any:
        """Repeating a flag adds to a list, and otherwise the last one counts."""
        if not self.is_list:
            return self.read_one(texts[-1].strip())
        rows = csv.reader((line for text in texts for line in text.splitlines()), skipinitialspace=True)
        return tuple(self.read_one(item.strip()) for row in rows for item in row if item.strip())


def list_of(item: Syntax) -> Syntax:
    return Syntax(f"{item.metavar},...", item.read_one, is_list=True)


def optional(syntax: Syntax, *off: str) -> Syntax:
    return Syntax(syntax.metavar, lambda text: None if text in ("", *off) else syntax.read_one(text))


def one_of(*choices: str) -> Syntax:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"is not one of {', '.join(choices)}")
        return text.lower()

    return Syntax("|".join(choices), read)


def reference_to(kind: str) -> Syntax:
    def read(text: str) -> Key:
        if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", text):
            raise ValueError(f"is not the NAMESPACE/NAME of a {kind}")
        return Key(kind, *text.split("/"))

    return optional(Syntax("NS/NAME", read))


def _boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError("is neither true nor false")
    return text.lower() in ("1", "t", "true")


def _duration(text: str) -> float:
    try:
        seconds: float = durationpy.from_str(text).total_seconds()
    except durationpy.DurationError:
        raise ValueError("is not a duration such as 500ms, 10s or 1m30s") from None
    if seconds < 0:
        raise ValueError("is negative")
    return seconds


def _period(text: str) -> float:
    if not (seconds := _duration(text)):
        raise ValueError("is not longer than zero")
    return seconds


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError("is not a whole number above zero")
    if int(text) >= 2**63:
        raise ValueError("is too large")
    return int(text)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("is not a number above zero")
    return number


def _bound(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise ValueError("is not a number")


def _share(text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,2}) *%", text)) or not int(found[1]):
        raise ValueError("is not a share from 1% to 99%, or `off`")
    return int(found[1]) / 100


def _url(text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("is not an http:// or https:// URL")
    return text.rstrip("/")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not (colon and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value.isprintable()):
        raise ValueError("is not NAME:VALUE")
    return name, value


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise ValueError("is not the name of a namespace")
    return text


def _file(text: str) -> Path:
    try:
        Path(text).open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    return Path(text)


def _gate(text: str) -> tuple[str, bool]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), _boolean(value.strip())
    except ValueError:
        raise ValueError("is not a list of NAME=true or NAME=false") from None


BOOLEAN = Syntax("BOOL", _boolean)
TEXT = Syntax("TEXT", str)
PEM = Syntax("PEM", str)
COUNT = Syntax("N", _count)
NUMBER = Syntax("N", _number)
BOUND = optional(Syntax("N", _bound))
SHARE = optional(Syntax("N%", _share), "off")
DURATION = Syntax("DURATION", _duration)
PERIOD = Syntax("DURATION", _period)
URL = Syntax("URL", _url)
HEADER = Syntax("NAME:VALUE", _header)
NAMESPACE = Syntax("NS", _namespace)
GATE = Syntax("NAME=BOOL", _gate)
FILE = optional(Syntax("FILE", _file))
# KIC turns its webhook off with `off`, and its other servers with `0`.
LISTEN = optional(Syntax("HOST:PORT", Address.parse), "off", "0")
