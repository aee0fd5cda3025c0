"""The annotations of an Ingress or a Gateway API route.

One that narrows who may reach a route is a guard: if it cannot be read the route is closed. Any other is
then reported and left at its default.
"""

import difflib
import re
from dataclasses import dataclass, replace
from typing import Literal

from controlplane.model.regexes.size import Engine
from controlplane.model.routes import FieldMatch, Handling, Host, Match
from controlplane.resources.base import Resource
from controlplane.translate.core import values
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import check_tags
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.patterns import check_regex
from controlplane.translate.core.values import PREFIX, Annotations, boolean, list_of, one_of, quoted

Scheme = Literal["http", "https"]

FORCE_SSL_REDIRECT = "ingress.kubernetes.io/force-ssl-redirect"
_HEADERS = PREFIX + "headers."
_REGEX_MARK = "~*"
_MOST_HINTS = 50  # Finding one is slow.
_SCHEMES: dict[str, Scheme] = {"http": "http", "https": "https", "grpc": "http", "grpcs": "https"}
_KNOWN = (
    "headers-separator",
    "host-aliases",
    "https-redirect-status-code",
    "methods",
    "path-handling",
    "plugins",
    "preserve-host",
    "protocols",
    "regex-prefix",
    "regex-priority",
    "request-buffering",
    "response-buffering",
    "rewrite",
    "snis",
    "strip-path",
    "tags",
)


@dataclass(frozen=True, slots=True)
class RouteAnnotations:
    handling: Handling
    schemes: tuple[Scheme, ...] = ()
    grpc: bool = False
    methods: tuple[str, ...] = ()
    headers: tuple[FieldMatch, ...] = ()
    snis: tuple[str, ...] = ()
    host_aliases: tuple[Host, ...] = ()
    regex_priority: int = 0
    closed: bool = False

    def narrow(self, match: Match) -> Match:
        """Each annotation that is set replaces that part of the match."""
        if not (self.methods or self.headers or self.snis or self.schemes):
            return match
        return replace(
            match,
            methods=self.methods or match.methods,
            headers=self.headers or match.headers,
            snis=self.snis or match.snis,
            schemes=self.schemes or match.schemes,
        )


_NONE = RouteAnnotations(Handling())


def route_annotations(
    draft: OutcomeDraft, resource: Resource, engine: Engine | None = None, *, like_kic: bool = False
) -> RouteAnnotations:
    if not resource.metadata.annotations:
        return _NONE
    given, guards = Annotations(resource), OutcomeDraft()
    check_tags(draft, resource)
    _report_unknown(draft, given)

    protocols = given.read("protocols", list_of(one_of(*_SCHEMES)), guards.broken) or ()
    grpc = bool(protocols) and all(protocol.startswith("grpc") for protocol in protocols)
    schemes = {_SCHEMES[protocol] for protocol in protocols}
    forced = given.read(FORCE_SSL_REDIRECT, boolean, guards.broken)
    if forced and "http" in schemes:
        draft.warn(f"{given.describe(FORCE_SSL_REDIRECT)} has no effect: {PREFIX}protocols allows plain HTTP")
    elif forced:
        schemes = {"https"}
    status = given.read("https-redirect-status-code", one_of("301", "302", "307", "308", "426"), draft.warn)
    # One that is given counts without these too, since a route's listeners may be what limits it to HTTPS.
    if status is None and schemes == {"https"}:
        status = "302" if forced else "426"

    strip_path = given.read("strip-path", boolean, draft.warn) or False
    if strip_path and grpc:
        draft.warn(f"{given.describe('strip-path')} has no effect on a gRPC route")
    annotations = RouteAnnotations(
        Handling(
            https_redirect_status=int(status) if status else None,
            strip_path=strip_path and not grpc,
            preserve_host=given.read("preserve-host", boolean, draft.warn) is not False,
            request_buffering=given.read("request-buffering", boolean, draft.warn),
            response_buffering=given.read("response-buffering", boolean, draft.warn),
            path_handling=given.read("path-handling", one_of("v0", "v1"), draft.warn),
        ),
        schemes=tuple(schemes) if len(schemes) == 1 else (),
        grpc=grpc,
        methods=given.read("methods", list_of(_method), guards.broken) or (),
        headers=_headers(guards, given, engine),
        snis=given.read("snis", list_of(values.hostname), guards.broken) or (),
        host_aliases=_host_aliases(draft, given, may_end_open=like_kic),
        regex_priority=given.read("regex-priority", values.integer(-(2**31), 2**31 - 2), draft.warn) or 0,
        closed=bool(guards.problems),
    )
    draft.problems += guards.problems
    return annotations


def _method(text: str) -> str:
    if not re.fullmatch("[A-Za-z]+", text):
        raise ValueError("an HTTP method")
    return text.upper()


def _headers(guards: OutcomeDraft, given: Annotations, engine: Engine | None) -> tuple[FieldMatch, ...]:
    separator = given.all.get(PREFIX + "headers-separator") or ","
    matches: dict[str, FieldMatch] = {}
    for annotation, text in sorted(given.all.items()):
        if not annotation.startswith(_HEADERS) or not text.strip():
            continue
        name = annotation.removeprefix(_HEADERS).lower()
        try:
            if name in matches:
                raise Invalid("another annotation names the same header")
            matches[name] = _header(name, values.items(text, separator), engine)
        except Invalid as error:
            guards.broken(f"{given.describe(annotation)}: {error}")
    return tuple(sorted(matches.values()))


def _header(name: str, wanted: tuple[str, ...], engine: Engine | None) -> FieldMatch:
    if name == "host" or not re.fullmatch(r"[a-z0-9_.-]+", name):
        raise Invalid(f"{quoted(name)} is not a header that can be matched")
    if not wanted:
        raise Invalid("it has no value")
    if not any(value.startswith(_REGEX_MARK) for value in wanted):
        return FieldMatch(name, wanted)
    if len(wanted) > 1:
        raise Invalid(
            "a regular expression must be the only value; "
            f"if it holds the separator, choose another with {PREFIX}headers-separator"
        )
    pattern = wanted[0].removeprefix(_REGEX_MARK)
    check_regex(pattern, engine)
    return FieldMatch(name, (pattern,), regex=True)


def _host_aliases(draft: OutcomeDraft, given: Annotations, *, may_end_open: bool) -> tuple[Host, ...]:
    hosts = []
    for alias in values.items(given.text("host-aliases")):
        try:
            if may_end_open and alias.endswith(".*"):
                hosts.append(Host(values.hostname(alias.removesuffix(".*")) + ".*"))
            else:
                hosts.append(Host(values.wildcard_hostname(alias)))
        except ValueError as error:
            draft.warn(f"{quoted(alias)} in {given.describe('host-aliases')} is left out: it must be {error}")
    return tuple(hosts)


def _report_unknown(draft: OutcomeDraft, given: Annotations) -> None:
    for position, annotation in enumerate(sorted(given.all)):
        name = annotation.removeprefix(PREFIX)
        if name != annotation and name not in _KNOWN and not annotation.startswith(_HEADERS):
            near = difflib.get_close_matches(name, _KNOWN, n=1, cutoff=0.8) if position < _MOST_HINTS else ()
            hint = f"; did you mean {PREFIX}{near[0]}?" if near else ""
            draft.warn(f"annotation {annotation} has no effect on a route{hint}")
