"""Regular expressions, checked before a proxy sees them."""

import re
from contextlib import suppress
from functools import lru_cache

import pcre2
import re2

from controlplane.model.regexes.size import Engine
from controlplane.model.regexes.syntax import unbuilt
from controlplane.model.routes import Path
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import quoted

MAX_LENGTH = 4096

_COSTLY = re.compile(r"(?P<property>\\[pP](?:\{[^{}]{0,64}\}|.))|\\\\|(?P<flags>\(\?[imsU-]+[:)])")
_QUIET = re2.Options()
_QUIET.log_errors = False


def check_regex(pattern: str, engine: Engine | None = None) -> int:
    """Count the pattern's groups, or raise `Invalid`.

    Go's and Rust's engines take close to RE2's syntax. PCRE adds look-around and back-references.
    Nothing is built, so the time this takes follows the text's length.
    """
    if len(pattern) > MAX_LENGTH:
        raise Invalid(f"regular expression {quoted(pattern)} is longer than {MAX_LENGTH} characters")
    try:
        return int(re2.compile(unbuilt(_COSTLY.sub(_cheap, pattern)), _QUIET).groups)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
    if engine == "pcre":
        with suppress(pcre2.PatternError):
            return int(pcre2.compile(pattern.encode(), jit=False).groups)
    raise Invalid(f"regular expression {quoted(pattern)} is not valid: {cause}")


def _cheap(found: re.Match[str]) -> str:
    """What is as valid, and needs no table of Unicode to parse."""
    if found["property"]:
        return r"\d" if _is_property(found[0]) else found[0]
    return found[0].replace("i", "s") if found["flags"] else found[0]


@lru_cache(maxsize=1024)
def _is_property(escape: str) -> bool:
    try:
        re2.compile(unbuilt(escape), _QUIET)
    except re2.error:
        return False
    return True


def literal_start(pattern: str) -> Path | None:
    """What every path that the pattern was meant to match starts with, if that is more than the root."""
    found = re.match(r"/[A-Za-z0-9_~/-]+(?![*?{])", pattern.removeprefix("^"))
    return Path("starts_with", found[0]) if found else None
