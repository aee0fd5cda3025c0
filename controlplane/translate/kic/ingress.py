"""An Ingress's paths and priorities. KIC makes one Kong route of those that share a host and a backend."""

import re
from dataclasses import replace
from functools import cached_property

from controlplane.model.routes import Host, KicForm, KongPath, Match, Path, Route
from controlplane.resources.networking import Ingress, IngressBackend, IngressPath
from controlplane.translate.core.classes import class_parameters
from controlplane.translate.core.values import Annotations
from controlplane.translate.core.view import View
from controlplane.translate.ingress import paths as ingress_paths
from controlplane.translate.ingress.annotations import RouteAnnotations
from controlplane.translate.kic import forms
from controlplane.translate.kic.forms import ANY_PATH, anchored, size

_KIND = 3 << 44
_Traits = tuple[bool, int]  # Whether any path counts as a regex, and the length of the longest.


class KicIngress:
    def __init__(self, view: View, ingress: Ingress, annotations: RouteAnnotations) -> None:
        self._view, self._ingress, self._annotations = view, ingress, annotations
        self._regex_prefix = Annotations(ingress).text("regex-prefix") or ingress_paths.DEFAULT_REGEX_PREFIX
        self._strips = forms.strips_regardless(view, ingress)

    def path_of(self, given: IngressPath) -> Path:
        """A regular expression comes back unchecked. Raises `Invalid`."""
        meant = ingress_paths.path_of(self._view, given, self._regex_prefix)
        paths = self._paths(given)
        if meant.type == "regex" and paths[0].operator != "~":  # Legacy detection, on the expressions router.
            return Path("starts_with", paths[0].value)
        return (
            Path("regex", paths[0].value)
            if paths[0].operator == "~" and len(paths) > 1
            else (forms.nearest_path(meant, paths))
        )

    def in_form(self, route: Route, position: tuple[int, int] | None, *, guarded: bool) -> Route:
        """Without a position it is the default backend's."""
        priority = self._annotations.regex_priority
        paths: tuple[KongPath, ...] = (ANY_PATH,)
        hosts = self._hosts(self._ingress.spec.rules[position[0]].host if position else "")
        if position:
            rule = self._ingress.spec.rules[position[0]]
            assert rule.http
            given = rule.http.paths[position[1]]
            paths = self._paths(given)
            if route.match.path.type == "starts_with":  # Perhaps the start of a regex that cannot be run.
                paths = (KongPath("^=", route.match.path.value),)
            if forms.has_expressions(self._view):
                priority = _priority(hosts, route.match, self._traits[rule.host, given.backend])
        elif forms.has_expressions(self._view):
            priority, route = 0, replace(route, match=Match(schemes=route.match.schemes))
        if (host := route.match.host) and host.one_label:
            route = replace(route, match=replace(route.match, host=Host(host.name)))
        if self._strips:
            route = replace(route, handling=replace(route.handling, strip_path=True))
        form = KicForm(paths, priority, guarded, forms.are_exact(hosts))
        return forms.in_form(self._view, route, form, self._ingress, position or (0, 0))

    def standing_in(self, route: Route, ranks_as: Path) -> Route:
        """A closed route that takes the requests of other paths, ranked as a Prefix of that length."""
        match = route.match
        hosts, priority = [Host(match.host.name)] if match.host else [], self._annotations.regex_priority
        if forms.has_expressions(self._view):
            priority = _priority(hosts, match, (True, size(ranks_as.value) + 1))
        path = KongPath("~" if match.path.type == "regex" else "^=", match.path.value)
        form = KicForm((path,), priority, True, forms.are_exact(hosts))
        route = replace(route, match=replace(match, host=next(iter(hosts), None)))
        return forms.in_form(self._view, route, form, self._ingress, (0, 0))

    @cached_property
    def _traits(self) -> dict[tuple[str, IngressBackend], _Traits]:
        """Of each Kong route."""
        found: dict[tuple[str, IngressBackend], _Traits] = {}
        for rule in self._ingress.spec.rules:
            for given in rule.http.paths if rule.http else ():
                is_regex, length = self._traits_of(given)
                has_regex, longest = found.get((rule.host, given.backend), (False, 0))
                found[rule.host, given.backend] = has_regex or is_regex, max(longest, length)
        return found

    def _paths(self, given: IngressPath) -> tuple[KongPath, ...]:
        text, kind = _text(given), given.path_type
        if forms.has_expressions(self._view):
            if kind == "ImplementationSpecific":
                return (self._marked(text) or KongPath("^=", text),)
            return forms.segments(text.rstrip("/")) if kind == "Prefix" else (KongPath("==", text),)
        if kind == "Exact":
            return (forms.unescaped(self._view, text, "$"),)
        if kind == "Prefix" and (base := text.rstrip("/")):
            return self._detected(f"{base}/"), forms.unescaped(self._view, base, "$")
        return (self._detected(text),)

    def _marked(self, text: str) -> KongPath | None:
        return (
            anchored(text.removeprefix(self._regex_prefix)) if text.startswith(self._regex_prefix) else None
        )

    def _detected(self, text: str) -> KongPath:
        if marked := self._marked(text):
            return marked
        is_regex = (
            not ingress_paths.PLAIN_BEFORE_KONG_3.fullmatch(text)
            and self._view.derive(class_parameters).enable_legacy_regex_detection
        )
        return KongPath("~" if is_regex else "^=", text)

    def _traits_of(self, given: IngressPath) -> _Traits:
        text = _text(given)
        if given.path_type == "ImplementationSpecific":
            return text.startswith(self._regex_prefix), size(text.removeprefix(self._regex_prefix))
        return True, size(text if given.path_type == "Exact" else f"{text.rstrip('/')}/")

    def _hosts(self, written: str) -> list[Host]:
        return [each for each in (Host(written), *self._annotations.host_aliases) if each.name]


def _priority(hosts: list[Host], match: Match, traits: _Traits) -> int:
    kinds = 1 + sum(map(bool, (hosts, match.headers, match.methods, match.snis)))
    has_regex, longest = traits
    is_plain = bool(hosts) and not any(each.is_wildcard for each in hosts)  # Here a final star is text.
    by_conditions = kinds << 41 | min(len(match.headers), 255) << 33 | is_plain << 32
    return _KIND | by_conditions | has_regex << 16 | min(longest, 2**16 - 1)


def _text(given: IngressPath) -> str:
    return re.sub("//+", "/", given.path) or "/"
