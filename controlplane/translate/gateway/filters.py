"""A rule's filters, timeouts and retries."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from controlplane.model.lowering import Capabilities
from controlplane.model.routes import Cors, Handling, HeaderChanges, PathChange, Redirect, Retry
from controlplane.resources.gateway import Reference
from controlplane.resources.routes import (
    BackendObject,
    BackendRef,
    CorsFilter,
    Filter,
    FilteredRule,
    HeaderFilter,
    MirrorFilter,
    NamedValue,
    PathModifier,
    RedirectFilter,
)
from controlplane.resources.routes import Retry as RetrySpec
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.gateway.backend_refs import Backends, repeats_a_filter
from controlplane.translate.gateway.matches import RuleMatch
from controlplane.translate.gateway.text import field_name, field_value, milliseconds, path_text

DEFAULT_PORTS = {"http": 80, "https": 443}
_MOST_MIRRORS = 16  # As many filters as the CRD lets a rule have.
_DEFAULT_ATTEMPTS = 2
_MOST_ATTEMPTS = 32
_LONGEST_BACKOFF_MS = 60_000
_ORIGIN = re.compile(r"\*|https?://(\*|(\*\.)?[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*)(:[0-9]{1,5})?")


class Mirroring(NamedTuple):
    reference: BackendObject
    share: float


@dataclass(frozen=True, slots=True)
class Treatment:
    handling: Handling
    extensions: tuple[Reference, ...] = ()
    # 0 turns a timeout off.
    request_timeout_ms: int | None = None
    backend_timeout_ms: int | None = None
    mirrors: tuple[Mirroring, ...] = ()
    parts: "tuple[Treatment, ...]" = ()  # One for each of `Backends.parts`.


def treatment_of(
    can: Capabilities,
    rule: FilteredRule,
    backends: Backends,
    matches: list[RuleMatch],
    handling: Handling,
    *,
    like_kic: bool = False,
) -> Treatment:
    """Add a rule's filters to what the route's annotations ask for. Raises `Invalid`.

    With `like_kic`, a full path that replaces the request's may end in a query.
    """
    if rule.retry is not None:
        handling = replace(handling, retry=_retry(can, rule.retry))
    if rule.session_persistence is not None:
        raise Invalid("sessionPersistence is not supported")
    request, backend = rule.timeouts.request, rule.timeouts.backend_request
    has_filters = rule.filters or any(each.filters for each in rule.backend_refs)
    if not (has_filters or backends.parts or handling.redirect) and request is backend is None:
        return Treatment(handling)
    shared = _shared_filters(rule) if backends.parts else _backend_filters(can, rule)
    later = [each for each in shared if repeats_a_filter(rule, each)]
    filters = (*rule.filters, *(each for each in shared if each not in later))
    handling, extensions, mirrors = _read(can, filters, matches, handling, like_kic)
    if later:
        handling = _followed_by(handling, _read(can, later, matches, Handling(), like_kic)[0])
    if handling.redirect and (rule.backend_refs or any(each.type == "URLRewrite" for each in rule.filters)):
        raise Invalid("a RequestRedirect filter cannot go with backendRefs or a URLRewrite filter")
    parts = tuple(_part(can, each.reference, shared, matches) for each in backends.parts)
    if len(mirrors) + sum(len(each.mirrors) for each in parts) > _MOST_MIRRORS:
        raise Invalid(f"there are more than {_MOST_MIRRORS} RequestMirror filters")
    return Treatment(
        handling,
        extensions,
        None if request is None else milliseconds(request),
        None if backend is None else milliseconds(backend),
        mirrors,
        parts,
    )


def _read(
    can: Capabilities, filters: Iterable[Filter], matches: list[RuleMatch], handling: Handling, like_kic: bool
) -> tuple[Handling, tuple[Reference, ...], tuple[Mirroring, ...]]:
    extensions, mirrors, seen = [], [], set()
    for each in filters:
        if each.type == "ExtensionRef" and each.extension_ref:
            extensions.append(each.extension_ref)
        elif each.type == "RequestMirror":
            mirrors.append(_mirroring(can, each.request_mirror))
        elif each.type in seen:
            raise Invalid(f"there is more than one {each.type} filter")
        else:
            seen.add(each.type)
            handling = _apply(each, matches, handling, like_kic)
    return handling, tuple(extensions), tuple(mirrors)


def _backend_filters(can: Capabilities, rule: FilteredRule) -> tuple[Filter, ...]:
    """A proxy that applies filters before it picks a backend needs them to hold for whichever it picks."""
    distinct = {backend.filters for backend in rule.backend_refs if backend.weight}
    if len(distinct) > 1:
        if can.chooses_backends:  # None of them is valid, so their filters have nothing to act on.
            return _shared_filters(rule)
        cause = f"{can.title} cannot apply filters that differ between the backendRefs of one rule"
        raise Invalid(can.with_remedy(cause))
    filters = next(iter(distinct), ())
    for repeated in (each for each in filters if repeats_a_filter(rule, each)):
        if can.chooses_backends:
            return _shared_filters(rule)
        if not repeated.type.endswith("HeaderModifier"):
            raise Invalid(can.with_remedy(f"there is more than one {repeated.type} filter"))
    return filters


def _followed_by(handling: Handling, later: Handling) -> Handling:
    def joined(first: HeaderChanges | None, second: HeaderChanges | None) -> HeaderChanges | None:
        if not (first and second):
            return first or second
        undone = {name.lower() for name in (*second.remove, *dict(second.set))}
        kept_set, kept_add = (
            tuple(pair for pair in pairs if pair[0].lower() not in undone) for pairs in (first.set, first.add)
        )
        removed = tuple(dict.fromkeys(first.remove + second.remove))
        return HeaderChanges(kept_set + second.set, kept_add + second.add, removed)

    return replace(
        handling,
        request_headers=joined(handling.request_headers, later.request_headers),
        response_headers=joined(handling.response_headers, later.response_headers),
    )


def _shared_filters(rule: FilteredRule) -> tuple[Filter, ...]:
    """Those that every weighted backend has, and that the rule can take for its own."""
    first, *others = [each.filters for each in rule.backend_refs if each.weight]
    return tuple(
        each for each in first if all(each in other for other in others) and not repeats_a_filter(rule, each)
    )


def _part(
    can: Capabilities, reference: BackendRef, shared: tuple[Filter, ...], matches: list[RuleMatch]
) -> Treatment:
    own = [each for each in reference.filters if each not in shared] if reference.weight else []
    for each in own:
        if each.type in ("CORS", "ExtensionRef", "RequestRedirect"):
            raise Invalid(f"a filter of type {each.type} must be the same for all backendRefs of a rule")
    handling, _, mirrors = _read(can, own, matches, Handling(), like_kic=False)
    return Treatment(handling, mirrors=mirrors)


def _mirroring(can: Capabilities, mirror: MirrorFilter | None) -> Mirroring:
    if "HTTPRouteRequestMirror" not in can.features:
        raise Invalid(can.with_remedy("filters of type RequestMirror are not supported"))
    if mirror is None:
        raise Invalid("the RequestMirror filter has no settings")
    if mirror.fraction and mirror.percent is not None:
        raise Invalid("a RequestMirror filter cannot have both percent and fraction")
    part, whole = 100 if mirror.percent is None else mirror.percent, 100
    if mirror.fraction:
        part, whole = mirror.fraction.numerator, mirror.fraction.denominator
    if whole < 1 or not 0 <= part <= whole:
        raise Invalid(f"a RequestMirror filter cannot copy {part} of {whole} requests")
    return Mirroring(mirror.backend_ref, part / whole)


def _retry(can: Capabilities, retry: RetrySpec) -> Retry:
    if not can.retries:
        raise Invalid(can.with_remedy("retry is not supported"))
    if retry.codes and "HTTPRouteRetry" not in can.features:
        raise Invalid(f"retry.codes is not supported: {can.title} cannot retry by status")
    attempts = _DEFAULT_ATTEMPTS if retry.attempts is None else retry.attempts
    backoff_ms = 0 if retry.backoff is None else milliseconds(retry.backoff)
    if not 0 <= attempts <= _MOST_ATTEMPTS or backoff_ms > _LONGEST_BACKOFF_MS:
        raise Invalid(f"retry can have at most {_MOST_ATTEMPTS} attempts, and a backoff of at most a minute")
    if any(not 400 <= code <= 599 for code in retry.codes):
        raise Invalid("retry.codes must be from 400 to 599")
    return Retry(attempts, tuple(sorted(set(retry.codes))), backoff_ms)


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
