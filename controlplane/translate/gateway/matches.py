"""The matches of HTTPRoutes and GRPCRoutes, less the hosts and ports that their listeners add."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from controlplane.model.regexes.size import Engine
from controlplane.model.routes import FieldMatch, Match, Path
from controlplane.resources.routes import GRPCMatch, GRPCRule, HTTPMatch, HTTPRule, MethodMatch, ValueMatch
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.patterns import check_regex, literal_start
from controlplane.translate.gateway.text import field_name, field_value, path_text

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
_ROOT = Path("prefix", "/")


class RuleMatch(NamedTuple):
    match: Match
    ranks_as: Path  # The path that decides its precedence.


def matches_of(
    engine: Engine, rule: HTTPRule | GRPCRule, *, guarded: bool
) -> tuple[list[RuleMatch], Invalid | None]:
    """Those that can be read, so that a broken rule still refuses their requests, and the first fault."""
    matches, fault = [], None
    for each in rule.matches or (HTTPMatch(),):
        try:
            matches.append(_http(engine, each) if isinstance(each, HTTPMatch) else _grpc(engine, each))
        except Invalid as error:
            fault = fault or error
            # What it should match is unknown. Where it has guards, keep the likely requests off open routes.
            if guarded and isinstance(each, HTTPMatch) and (start := literal_start(each.path.value)):
                matches.append(RuleMatch(Match(path=start), start))
    return matches, fault


@lru_cache(maxsize=1024)  # Many routes match alike, such as on the root path.
def _http(engine: Engine, match: HTTPMatch) -> RuleMatch:
    if match.method is not None and match.method not in _METHODS:
        raise Invalid(f"method {match.method!r} is not supported")
    kind, value = match.path.type, match.path.value
    if kind == "PathPrefix":
        path = Path("prefix", path_text(value).rstrip("/") or "/")
    elif _is_regex(engine, kind, value):
        path = Path("regex", value)
    else:
        path = Path("exact", path_text(value))
    return RuleMatch(
        Match(
            path=path,
            methods=(match.method,) if match.method else (),
            headers=_fields(engine, match.headers, fold_case=True),
            query=_fields(engine, match.query_params, fold_case=False),
        ),
        path,
    )


def _grpc(engine: Engine, match: GRPCMatch) -> RuleMatch:
    path = _method_path(engine, match.method)
    # A method alone ranks below every service and above no match at all.
    ranks_as = Path("prefix", "/m") if match.method.method and not match.method.service else path
    return RuleMatch(Match(path=path, headers=_fields(engine, match.headers, fold_case=True)), ranks_as)


def _method_path(engine: Engine, match: MethodMatch) -> Path:
    service, method = match.service, match.method
    if not service and not method:
        return _ROOT
    if _is_regex(engine, match.type, service or "", method or ""):
        parts = ((part or "[^/]+").removeprefix("^").removesuffix("$") for part in (service, method))
        return Path("regex", "/(?:{})/(?:{})$".format(*parts))
    if not service:
        return Path("regex", f"/[^/]+{re.escape(path_text(f'/{method}'))}$")
    return Path("exact" if method else "starts_with", path_text(f"/{service}/{method or ''}"))


def _fields(engine: Engine, matches: Iterable[ValueMatch], *, fold_case: bool) -> tuple[FieldMatch, ...]:
    fields: dict[str, FieldMatch] = {}
    for match in matches:
        name = field_name(match.name).lower() if fold_case else field_name(match.name)
        regex = _is_regex(engine, match.type, match.value)
        # Of those with the same name, the spec counts only the first.
        fields.setdefault(name, FieldMatch(name, (field_value(match.value),), regex))
    return tuple(fields.values())


def _is_regex(engine: Engine, kind: str, *patterns: str) -> bool:
    if kind == "Exact":
        return False
    if kind != "RegularExpression":
        raise Invalid(f"matches of type {kind!r} are not supported")
    for pattern in patterns:
        check_regex(pattern, engine)
    return True
