"""Regular expressions, checked before a proxy sees them."""

import re
import warnings

import re2

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Path
from controlplane.translate.outcome import Invalid
from controlplane.translate.values import quoted

MAX_LENGTH = 4096

_QUIET = re2.Options()
_QUIET.log_errors = False


def check_regex(pattern: str, dialect: Dialect | None = None) -> int:
    """Count the pattern's groups, or raise `Invalid`.

    Caddy and Kong's newer routers take close to RE2's syntax. Kong's `traditional` router runs PCRE, which
    adds look-around and back-references, and for which Python's own engine is the nearer judge.
    """
    if len(pattern) > MAX_LENGTH:
        raise Invalid(f"regular expression {quoted(pattern)} is longer than {MAX_LENGTH} characters")
    try:
        return int(re2.compile(pattern, _QUIET).groups)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
    if dialect and dialect.router == "traditional":
        try:
            with warnings.catch_warnings(action="ignore"):
                return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", pattern)).groups
        except (re.error, OverflowError, RecursionError):
            pass
    raise Invalid(f"regular expression {quoted(pattern)} is not valid: {cause}")


def literal_start(pattern: str) -> Path | None:
    """What every path that the pattern was meant to match starts with, if that is more than the root."""
    found = re.match(r"/[A-Za-z0-9_~/-]+(?![*?{])", pattern.removeprefix("^"))
    return Path("starts_with", found[0]) if found else None
