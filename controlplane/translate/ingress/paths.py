"""An Ingress path as a match, and the rewrite annotation."""

import re

from controlplane.model.routes import Path, PathChange
from controlplane.resources.networking import IngressPath
from controlplane.translate.core.classes import class_parameters
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import View

DEFAULT_REGEX_PREFIX = "/~"
ROOT = Path("prefix", "/")

PLAIN_BEFORE_KONG_3 = re.compile(r"[a-zA-Z0-9._~/%-]*")
_REWRITE_PART = re.compile(r"\$(?P<group>[0-9]{1,4})|\\(?P<dollar>\$)|(?P<text>[^$\\]+)|.")


def path_of(view: View, given: IngressPath, regex_prefix: str) -> Path:
    """A regular expression comes back unchecked. Raises `Invalid`."""
    text = re.sub("//+", "/", given.path) or "/"
    if given.path_type == "ImplementationSpecific":
        if text.startswith(regex_prefix):
            return Path("regex", text.removeprefix(regex_prefix).removeprefix("^") or "/")
        if (
            not PLAIN_BEFORE_KONG_3.fullmatch(text)
            and view.derive(class_parameters).enable_legacy_regex_detection
        ):
            return Path("regex", text)
    if not text.startswith("/"):
        raise Invalid(f"path {quoted(text)} does not start with /")
    if given.path_type == "Exact":
        return Path("exact", text)
    if text == "/":
        return ROOT
    return Path("prefix", text.rstrip("/")) if given.path_type == "Prefix" else Path("starts_with", text)


def apparent_regex(given: IngressPath, regex_prefix: str) -> str | None:
    """The regex in an Exact or Prefix path that reads like one, and that KIC may run as one."""
    if given.path_type == "ImplementationSpecific":
        return None
    if given.path.startswith(regex_prefix + "/"):
        return given.path.removeprefix(regex_prefix)
    return given.path if re.search(r"[].][*+]", given.path) else None


def rewrite_of(template: str) -> PathChange:
    parts: list[str | int] = []
    for found in _REWRITE_PART.finditer(template or "/"):
        if found.lastgroup is None:
            raise Invalid(r"a $ must be followed by a group's number, and a \ by a $")
        if found.lastgroup == "group":
            parts.append(int(found["group"]))
        elif parts and isinstance(parts[-1], str):
            parts[-1] += found[found.lastgroup]
        else:
            parts.append(found[found.lastgroup])
    return PathChange("template", tuple(parts))


def check_groups(rewrite: PathChange, path: Path, groups: int) -> None:
    for part in rewrite.parts:
        if isinstance(part, int) and (path.type != "regex" or part > groups):
            raise Invalid(
                f"annotation konghq.com/rewrite uses ${part}, which path {quoted(path.value)} lacks"
            )
