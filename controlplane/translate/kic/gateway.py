"""HTTPRoutes and GRPCRoutes. A Kong route is one host and match on the expressions router.

On the others it has all hosts, and an HTTPRoute's has all matches that differ only in their paths.
"""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from controlplane.model.backends import Service
from controlplane.model.routes import FieldMatch, Handling, Host, KicForm, KongPath, Match, PathChange, Route
from controlplane.resources.routes import GRPCMatch, GRPCRoute, HTTPMatch, HTTPRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.values import Annotations, quoted
from controlplane.translate.core.view import View
from controlplane.translate.gateway.destinations import Destination
from controlplane.translate.gateway.http_rules import ReadRule
from controlplane.translate.gateway.http_services import Services
from controlplane.translate.gateway.matches import RuleMatch, matches_of
from controlplane.translate.gateway.names import host_part, stem
from controlplane.translate.gateway.scopes import Scheme, Scope
from controlplane.translate.ingress.annotations import RouteAnnotations
from controlplane.translate.kic import forms, gateway_forms
from controlplane.translate.kic.listeners import Reach

_KICS_DEFAULT_TIMEOUT_MS = 60_000


class KicRoutes:
    def __init__(
        self,
        view: View,
        draft: OutcomeDraft,
        route: HTTPRoute | GRPCRoute,
        annotations: RouteAnnotations,
        reach: Reach,
        destination: Destination,
    ) -> None:
        self._view, self._draft, self._route, self._annotations = view, draft, route, annotations
        self._by_host = forms.has_expressions(view)
        self._is_grpc = isinstance(route, GRPCRoute)
        self._services = Services(view, draft, route, destination, "http" in reach.schemes)
        self._schemes = self._schemes_on(reach)
        named = [Host(name) for name in reach.hosts if name]
        # Aliases narrow a route that has no host.
        self.hosts: Sequence[Host | None] = list(dict.fromkeys((*named, *annotations.host_aliases))) or [None]
        self._has_exact_hosts = forms.are_exact(self.hosts)
        self._names: dict[Hashable, str] = {}
        self._rewritten: dict[str, str] = {}

    def of(self, rules: list[ReadRule]) -> Iterator[Route]:
        if not self._by_host and any(each.match.query for rule in rules for each in rule.matches):
            router = self._view.dialect.router
            self._draft.broken(
                f"Kong's {router} router cannot match query parameters; the expressions router can"
            )
            return
        for rule in rules:
            # KIC ignores the timeout for a whole request.
            rule = replace(rule, timeouts=self._view.lowering.timeouts(None, _shared_timeout_ms(rule, rules)))
            handling = self._handling(rule)
            for host in self.hosts:
                yield from self._of_rule(rule, handling, host)

    def _of_rule(self, rule: ReadRule, handling: Handling, host: Host | None) -> Iterator[Route]:
        service = self._service(rule, host)
        is_closed = rule.plugins is None or bool(rule.backends.valid and not service)
        guarded = is_closed or forms.are_guards(rule.plugins or (), service.plugins if service else ())
        front = service.name if service else None
        choices, mirrors = self._services.choices(rule, front), self._services.mirrors(rule, front)
        for index, written, own in self._matches(rule):
            name = self._name(rule, index, own, host)
            captures_rest = bool(handling.rewrite_path and handling.rewrite_path.type == "prefix")
            if captures_rest and not self._keeps_path(name, rule, own):
                continue
            match = self._annotations.narrow(self._match(own, written, host))
            paths = self._paths(own, written, match, captures_rest=captures_rest)
            if not handling.redirect:
                match = replace(match, path=forms.nearest_path(match.path, paths))
            priority = self._annotations.regex_priority
            if self._by_host:
                priority = gateway_forms.expression_priority(host.name if host else None, written)
            route = Route(
                name,
                rule.origin,
                match,
                (),
                front,
                handling,
                rule.plugins or (),
                grpc=self._is_grpc or self._annotations.grpc,
                failing_share=rule.backends.failing_share,
                regex_priority=self._annotations.regex_priority,
                choices=choices,
                mirrors=mirrors,
            )
            form = KicForm(paths, priority, guarded, self._has_exact_hosts)
            route = forms.in_form(self._view, route, form, self._route, (rule.index, index))
            yield route.closed() if is_closed else route

    def _matches(self, rule: ReadRule) -> Iterator[tuple[int, HTTPMatch | GRPCMatch, RuleMatch]]:
        """Each as it is written and as it was read. A broken rule may lack some of the latter."""
        written: Sequence[HTTPMatch | GRPCMatch] = rule.spec.matches or (
            GRPCMatch() if self._is_grpc else HTTPMatch(),
        )
        for index, each in enumerate(written):
            if len(written) == len(rule.matches):
                yield index, each, rule.matches[index]
            else:
                alone = rule.spec.model_copy(update={"matches": (each,)})
                read, _ = matches_of(self._view.capabilities.regex_engine, alone, guarded=True)
                yield from ((index, each, own) for own in read if own in rule.matches)

    def _schemes_on(self, reach: Reach) -> tuple[Scheme, ...]:
        given = Annotations(self._route)
        if given.text("protocols") or self._annotations.schemes:
            return self._annotations.schemes
        if self._is_grpc and not self._by_host:
            return ()
        return tuple(reach.schemes) if len(reach.schemes) == 1 else ()

    def _service(self, rule: ReadRule, host: Host | None) -> Service | None:
        if rule.plugins is None:
            return None
        # A rule that asks for no backend gets a service with none, and so 503 unless a plugin answers.
        add = (
            self._services.of
            if rule.backends.valid or rule.backends.failures
            else self._services.even_if_empty
        )
        name = add(rule, Scope(host, (), (), frozenset()))
        found = (each for each in reversed(self._draft.entities) if isinstance(each, Service))
        return next(each for each in found if each.name == name) if name else None

    def _handling(self, rule: ReadRule) -> Handling:
        handling = rule.treatment.handling
        if self._is_grpc and not self._by_host and not Annotations(self._route).text("preserve-host"):
            handling = replace(handling, preserve_host=False)
        if forms.strips_regardless(self._view, self._route):
            handling = replace(handling, strip_path=True)
        redirect = handling.redirect
        # Kong refuses what KIC makes of a redirect with no host, so that one follows the spec.
        if redirect and redirect.host:
            written = next(each.request_redirect for each in rule.spec.filters if each.request_redirect)
            path = redirect.path if redirect.path and redirect.path.type == "full" else None
            path = path and PathChange("full", (posixpath.normpath(f"/{str(path.parts[0]).lstrip('/')}"),))
            redirect = redirect._replace(scheme=redirect.scheme or "http", port=written.port, path=path)
        return replace(handling, redirect=redirect)

    def _name(self, rule: ReadRule, index: int, own: RuleMatch, host: Host | None) -> str:
        if self._by_host:
            return f"{stem(self._route.key)}.{host_part(host)}.{rule.index}.{index}"
        name = f"{stem(self._route.key)}.{rule.index}.{index}"
        if self._is_grpc:
            return name
        filters = frozenset(rule.spec.filters)
        alike = (_backends(rule), filters, own.match.methods, frozenset(own.match.headers))
        return self._names.setdefault(alike, name)

    def _keeps_path(self, name: str, rule: ReadRule, own: RuleMatch) -> bool:
        """Of the prefixes that share a Kong route and a rewrite, KIC keeps the first."""
        path = own.match.path.value
        if (first := self._rewritten.setdefault(name, path)) != path:
            self._draft.warn(
                f"rules[{rule.index}] is left out, as KIC leaves it out: it has the backends and the "
                f"rewrite of the rule for {quoted(first)}. Move it to an HTTPRoute of its own"
            )
        return first == path

    def _match(self, own: RuleMatch, written: HTTPMatch | GRPCMatch, host: Host | None) -> Match:
        match = replace(own.match, host=host, schemes=self._schemes)
        if isinstance(written, GRPCMatch) and not self._by_host:
            # KIC takes no notice of the type here.
            return replace(match, headers=tuple(FieldMatch(each.name, each.values) for each in match.headers))
        return match

    def _paths(
        self, own: RuleMatch, written: HTTPMatch | GRPCMatch, match: Match, *, captures_rest: bool
    ) -> tuple[KongPath, ...]:
        if isinstance(written, GRPCMatch):
            paths = gateway_forms.grpc_paths(self._view, written.method)
            has_conditions = bool(match.host or match.headers)
            return gateway_forms.catch_all(paths, has_conditions=has_conditions)
        if own.match.path.type == "starts_with":  # The start of a path that cannot be used.
            return (KongPath("^=", own.match.path.value),)
        return gateway_forms.http_paths(self._view, written.path, captures_rest=captures_rest)


def _backends(rule: ReadRule) -> Hashable:
    return tuple(sorted(map(repr, rule.spec.backend_refs)))


def _shared_timeout_ms(rule: ReadRule, rules: list[ReadRule]) -> int | None:
    """Rules with the same backends share a service, which has the last of their timeouts."""
    timed = [
        each for each in rules if each.treatment.backend_timeout_ms not in (None, _KICS_DEFAULT_TIMEOUT_MS)
    ]
    sharing = [each for each in timed if _backends(each) == _backends(rule)]
    last = max(sharing, key=lambda each: str(each.index), default=None)
    return last.treatment.backend_timeout_ms if last else None
