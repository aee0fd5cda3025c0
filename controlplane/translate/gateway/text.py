"""Text from a route that HTTP has to be able to carry. Each function returns it, or raises `Invalid`."""

import re

from controlplane.translate.core.outcome import Invalid

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PATH = re.compile(r"/[^\x00-\x20\x7f?#]*")
_DURATION = re.compile(r"([0-9]{1,5})(ms|h|m|s)")
_MILLISECONDS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def field_name(name: str) -> str:
    if not _TOKEN.fullmatch(name):
        raise Invalid(f"{name!r} is not a valid header or parameter name")
    return name


def field_value(value: str) -> str:
    if _CONTROL.search(value):
        raise Invalid("a header or parameter value holds a control character")
    return value


def path_text(path: str) -> str:
    if not _PATH.fullmatch(path):
        raise Invalid(f"path {path!r} must start with / and hold no space, control character, ? or #")
    return path


def milliseconds(duration: str) -> int:
    """Read the Gateway API's form of a duration, which has whole numbers and no sign."""
    if not duration or _DURATION.sub("", duration):
        raise Invalid(f"{duration!r} is not a duration such as 1m30s")
    return sum(int(count) * _MILLISECONDS[unit] for count, unit in _DURATION.findall(duration))
