"""A rule's filters and timeouts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from controlplane.model.routes import Cors, Handling, HeaderChanges, PathChange, Redirect
from controlplane.resources.gateway import Reference
from controlplane.resources.routes import (
    CorsFilter,
    Filter,
    FilteredRule,
    HeaderFilter,
    NamedValue,
    PathModifier,
    RedirectFilter,
)
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.gateway.matches import RuleMatch
from controlplane.translate.gateway.text import field_name, field_value, milliseconds, path_text

DEFAULT_PORTS = {"http": 80, "https": 443}
_ORIGIN = re.compile(r"\*|https?://(\*|(\*\.)?[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*)(:[0-9]{1,5})?")


@dataclass(frozen=True, slots=True)
class Treatment:
    handling: Handling
    extensions: tuple[Reference, ...] = ()
    # 0 turns a timeout off.
    request_timeout_ms: int | None = None
    backend_timeout_ms: int | None = None


def treatment_of(
    rule: FilteredRule, matches: list[RuleMatch], handling: Handling, *, like_kic: bool = False
) -> Treatment:
    """Add a rule's filters to what the route's annotations ask for. Raises `Invalid`.

    With `like_kic`, a full path that replaces the request's may end in a query.
    """
    if rule.retry is not None:
        raise Invalid("retry is not supported")
    if rule.session_persistence is not None:
        raise Invalid("sessionPersistence is not supported")
    extensions, seen = [], set()
    for each in rule.filters + _backend_filters(rule):
        if each.type == "ExtensionRef" and each.extension_ref:
            extensions.append(each.extension_ref)
        elif each.type in seen:
            raise Invalid(f"there is more than one {each.type} filter")
        else:
            seen.add(each.type)
            handling = _apply(each, matches, handling, like_kic)
    if handling.redirect and (rule.backend_refs or "URLRewrite" in seen):
        raise Invalid("a RequestRedirect filter cannot go with backendRefs or a URLRewrite filter")
    request, backend = rule.timeouts.request, rule.timeouts.backend_request
    return Treatment(
        handling,
        tuple(extensions),
        None if request is None else milliseconds(request),
        None if backend is None else milliseconds(backend),
    )


def _backend_filters(rule: FilteredRule) -> tuple[Filter, ...]:
    """Kong runs its plugins before it picks a backend, so they must hold for whichever it picks."""
    distinct = {backend.filters for backend in rule.backend_refs if backend.weight}
    if len(distinct) > 1:
        raise Invalid("Kong cannot apply filters that differ between the backendRefs of one rule")
    return next(iter(distinct), ())


def _apply(each: Filter, matches: list[RuleMatch], handling: Handling, takes_query: bool) -> Handling:
    match each:
        case Filter(type="RequestHeaderModifier", request_header_modifier=headers) if headers:
            return replace(handling, request_headers=_header_changes(headers))
        case Filter(type="ResponseHeaderModifier", response_header_modifier=headers) if headers:
            return replace(handling, response_headers=_header_changes(headers))
        case Filter(type="RequestRedirect", request_redirect=redirect) if redirect:
            return replace(handling, redirect=_redirect(redirect, matches, takes_query))
        case Filter(type="URLRewrite", url_rewrite=rewrite) if rewrite:
            path = _path_change(rewrite.path, matches, takes_query)
            return replace(handling, rewrite_host=rewrite.hostname, rewrite_path=path)
        case Filter(type="CORS", cors=cors) if cors:
            return replace(handling, cors=_cors(cors))
    if each.type in (
        "RequestHeaderModifier",
        "ResponseHeaderModifier",
        "RequestRedirect",
        "URLRewrite",
        "CORS",
        "ExtensionRef",
    ):
        raise Invalid(f"the {each.type} filter has no settings")
    raise Invalid(f"filters of type {each.type} are not supported")


def _header_changes(headers: HeaderFilter) -> HeaderChanges:
    removed = dict.fromkeys(field_name(name) for name in headers.remove)
    return HeaderChanges(_first_of_each(headers.set), _first_of_each(headers.add), tuple(removed))


def _first_of_each(headers: Iterable[NamedValue]) -> tuple[tuple[str, str], ...]:
    first: dict[str, tuple[str, str]] = {}
    for header in headers:
        first.setdefault(header.name.lower(), (field_name(header.name), field_value(header.value)))
    return tuple(first.values())


def _redirect(redirect: RedirectFilter, matches: list[RuleMatch], takes_query: bool) -> Redirect:
    if redirect.status_code not in (301, 302, 303, 307, 308):
        raise Invalid(f"a redirect cannot have status {redirect.status_code}")
    if redirect.scheme not in (None, "http", "https"):
        raise Invalid(f"a redirect cannot have scheme {redirect.scheme!r}")
    port = redirect.port or DEFAULT_PORTS.get(redirect.scheme or "")
    path = _path_change(redirect.path, matches, takes_query and bool(redirect.hostname))
    return Redirect(redirect.status_code, redirect.scheme, redirect.hostname, port, path)


def _path_change(path: PathModifier | None, matches: list[RuleMatch], takes_query: bool) -> PathChange | None:
    if path is None:
        return None
    if path.type == "ReplaceFullPath" and path.replace_full_path is not None:
        text = path.replace_full_path
        start, *queries = text.split("?") if takes_query else (text,)
        checked = (_replacement(start), *(path_text(f"/{each}")[1:] for each in queries))
        return PathChange("full", ("?".join(checked),))
    if path.type != "ReplacePrefixMatch" or path.replace_prefix_match is None:
        raise Invalid(f"a path modifier of type {path.type!r} is not supported, or has no value")
    if any(each.match.path.type != "prefix" for each in matches):
        raise Invalid("ReplacePrefixMatch needs a PathPrefix match")
    return PathChange("prefix", (_replacement(path.replace_prefix_match).rstrip("/") or "/",))


def _replacement(path: str) -> str:
    return path_text(path if path.startswith("/") else f"/{path}")


def _cors(cors: CorsFilter) -> Cors:
    for origin in cors.allow_origins:
        if not _ORIGIN.fullmatch(origin):
            raise Invalid(f"{origin!r} is not an origin such as https://example.com")
    return Cors(
        cors.allow_origins,
        tuple(map(field_name, cors.allow_methods)),
        tuple(map(field_name, cors.allow_headers)),
        tuple(map(field_name, cors.expose_headers)),
        cors.allow_credentials,
        cors.max_age,
    )
