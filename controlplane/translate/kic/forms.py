"""What Ingresses and Gateway API routes have in common in KIC's form."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from controlplane.model.plugins import Plugin
from controlplane.model.routes import Host, KicForm, KongPath, Path, Route
from controlplane.resources.base import Resource
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.patterns import check_regex
from controlplane.translate.core.values import Annotations, items
from controlplane.translate.core.view import View

ANY_PATH = KongPath("^=", "/")
# A dot aside, which nearly always stands for itself.
_REGEX_SYNTAX = re.compile(r"[][\\^$|?*+(){}]")


def follows_kic(view: View) -> bool:
    return view.options.matching == "kic" and view.capabilities.follows_kic


def has_expressions(view: View) -> bool:
    return view.capabilities.has_full_router


def size(text: str | None) -> int:
    """KIC ranks by bytes."""
    return len(text.encode()) if text else 0


def anchored(pattern: str) -> KongPath:
    """Kong's paths are anchored at the start whether they say so or not."""
    return KongPath("~", pattern.removeprefix("^") or "/")


def segments(prefix: str) -> tuple[KongPath, ...]:
    """A prefix of whole segments, on the expressions router."""
    return (ANY_PATH,) if prefix in ("", "/") else (KongPath("==", prefix), KongPath("^=", f"{prefix}/"))


def unescaped(view: View, text: str, ending: str) -> KongPath:
    """KIC makes a regex of a literal path as it stands. Where Kong would refuse that, it is escaped."""
    if _REGEX_SYNTAX.search(text):
        try:
            check_regex(text + ending, view.capabilities.regex_engine)
        except Invalid:
            text = _REGEX_SYNTAX.sub(r"\\\g<0>", text)
    return KongPath("~", text + ending)


def nearest_path(meant: Path, paths: Iterable[KongPath]) -> Path:
    """For the checks that read a match: the path as it was meant, unless Kong runs it as a true regex."""
    if meant.type == "regex" or not _REGEX_SYNTAX.search(meant.value):
        return meant
    return next((Path("regex", each.value) for each in paths if each.operator == "~"), meant)


def strips_regardless(view: View, resource: Resource) -> bool:
    """Given HTTP and gRPC protocols together, KIC leaves `strip_path` out, and Kong's default is true."""
    protocols = items(Annotations(resource).text("protocols"))
    return not has_expressions(view) and {each[:4] for each in protocols} == {"http", "grpc"}


def in_form(view: View, route: Route, form: KicForm, resource: Resource, position: tuple[int, int]) -> Route:
    handling = route.handling
    if route.match.schemes == ("https",) and handling.https_redirect_status is None:
        handling = replace(handling, https_redirect_status=426)
    # On the expressions router, KIC itself orders Gateway API routes by age.
    is_tied = not has_expressions(view) or resource.key.kind == "Ingress"
    rank = (-form.priority, is_tied and not form.guarded, *resource.seniority, *position)
    return replace(route, kic=form, precedence=rank, handling=handling)


def are_exact(hosts: Sequence[Host | None]) -> bool:
    return bool(hosts) and all(host and "*" not in host.name for host in hosts)


def are_guards(*attached: Iterable[Plugin]) -> bool:
    return any(plugin.is_guard for plugins in attached for plugin in plugins)
