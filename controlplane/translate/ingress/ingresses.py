"""Ingress."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from controlplane.model.backends import Service
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.model.routes import Host, Match, Path, PathChange, Route, precedence
from controlplane.resources import core
from controlplane.resources.base import Key
from controlplane.resources.networking import Ingress, IngressBackend, IngressPath, ServiceBackend
from controlplane.translate.backends.ports import resolve_backend
from controlplane.translate.backends.services import add_service
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Backend, Invalid, Outcome
from controlplane.translate.core.patterns import MAX_LENGTH, check_regex, literal_start
from controlplane.translate.core.reports import AddressReport
from controlplane.translate.core.values import PREFIX, Annotations, quoted, wildcard_hostname
from controlplane.translate.core.view import Index, Steps, View
from controlplane.translate.costs.closing import covering, most_closed
from controlplane.translate.costs.sizes import route_excess
from controlplane.translate.ingress import paths as ingress_paths
from controlplane.translate.ingress.annotations import route_annotations
from controlplane.translate.ingress.tls import add_tls
from controlplane.translate.ingress.unheeded import foreign_annotations
from controlplane.translate.kic.forms import are_guards, follows_kic
from controlplane.translate.kic.ingress import KicIngress
from controlplane.translate.kong_crds.plugins import attach_plugins


def translate_ingress(view: View, ingress: Ingress) -> Steps[Outcome | None]:
    if not _is_ours(view, ingress):
        return None
    draft = OutcomeDraft()
    routes = _Routes(view, draft, ingress)
    if routes.excess:
        draft.too_costly(routes.excess)
        yield from routes.close_guarded()
    else:
        yield from routes.add_all()
        yield from add_tls(view, draft, ingress, ingress.spec.tls)
    placement = draft.placement(DEFAULT_FLEET, *routes.by_match.values())
    return draft.outcome(ingress, [placement], AddressReport())


def _is_ours(view: View, ingress: Ingress) -> bool:
    return has_our_class(view, ingress, ingress.spec.ingress_class_name)


_WITH_DEFAULT = Index(
    Ingress, lambda view, each: [None] if each.spec.default_backend and _is_ours(view, each) else []
)


def _oldest_default(view: View) -> tuple[tuple[str, str, str], Key] | None:
    return next(((each.seniority, each.key) for each in view.select(_WITH_DEFAULT, None)), None)


class _Routes:
    def __init__(self, view: View, draft: OutcomeDraft, ingress: Ingress) -> None:
        self.by_match: dict[Hashable, Route] = {}
        self._view, self._draft, self._ingress = view, draft, ingress
        self._name = f"{ingress.metadata.namespace}.{ingress.metadata.name}"
        self._origin = origin_of(ingress)
        self._given = Annotations(ingress)
        engine = view.capabilities.regex_engine
        self._annotations = route_annotations(draft, ingress, engine, like_kic=follows_kic(view))
        self._plugins = attach_plugins(view, draft, ingress)
        self._closed = self._annotations.closed or self._plugins is None
        self._services: dict[str, Service | None] = {}
        self._rewrite = self._read_rewrite()
        self.excess = route_excess(view.options.limits, self._count())
        self._kic = KicIngress(view, ingress, self._annotations) if follows_kic(view) else None

    def add_all(self) -> Steps[None]:
        for rule_index, rule in enumerate(self._ingress.spec.rules):
            for path_index, path in enumerate(rule.http.paths if rule.http else ()):
                if self.by_match or self._draft.problems:
                    yield
                try:
                    self._add_path(rule.host, path, (rule_index, path_index))
                except Invalid as error:
                    self._draft.broken(str(error))
        if self._ingress.spec.default_backend:
            self._add_default(self._ingress.spec.default_backend)

    def close_guarded(self) -> Steps[None]:
        """For one with too many routes: close its guarded paths with as few as are allowed."""
        regex_prefix = self._given.text("regex-prefix") or ingress_paths.DEFAULT_REGEX_PREFIX
        limits_access = any(meaning.limits_access for _, meaning in foreign_annotations(self._ingress))
        is_guarded = self._closed or self._plugins or limits_access
        paths: dict[str, list[Path]] = {}
        positions: dict[str, tuple[int, int]] = {}  # A host's closed routes rank as its first guarded path.
        for rule_index, rule in enumerate(self._ingress.spec.rules):
            for path_index, given in enumerate(rule.http.paths if rule.http else ()):
                yield
                if is_guarded or self._has_plugins(given.backend):
                    with suppress(Invalid):
                        path = ingress_paths.path_of(self._view, given, regex_prefix)
                        paths.setdefault(rule.host, []).append(path)
                        positions.setdefault(rule.host, (rule_index, path_index))
        aliases = self._annotations.host_aliases
        most = most_closed(self._view.options.limits)
        each = most // max(len(paths) + len(aliases), 1)
        if aliases:
            every_path = [path for listed in paths.values() for path in listed]
            for path, rank in covering(every_path, each).items():
                self._add(f"{self._name}.closed", aliases[:most], path, None, min(positions.values()), rank)
                yield
        for host, listed in islice(paths.items(), most):
            with suppress(Invalid):
                own = self._hosts(host)[:1]
                name = f"{self._name}.closed.{host.replace('*', '_')}"
                for path, rank in covering(listed, each).items():
                    self._add(name, own, path, None, positions[host], rank)
                    yield

    def _count(self) -> int:
        aliases, spec = len(self._annotations.host_aliases), self._ingress.spec
        return max(aliases, 1) * bool(spec.default_backend) + sum(
            len(rule.http.paths) * max(aliases + bool(rule.host), 1) for rule in spec.rules if rule.http
        )

    def _has_plugins(self, backend: IngressBackend) -> bool:
        namespace = self._ingress.metadata.namespace
        service = backend.service and self._view.get(core.Service, namespace, backend.service.name)
        return bool(service and Annotations(service).text("plugins"))

    def _add_path(self, host: str, given: IngressPath, position: tuple[int, int]) -> None:
        hosts = self._hosts(host)
        regex_prefix = self._given.text("regex-prefix") or ingress_paths.DEFAULT_REGEX_PREFIX
        path = (
            self._kic.path_of(given) if self._kic else ingress_paths.path_of(self._view, given, regex_prefix)
        )
        target = given.backend.service
        backend_name, port = (target.name, _port(target)) if target else ("resource", "undefined")
        name = f"{self._name}.{backend_name}.{host.replace('*', '_')}.{port}"
        service = self._service(given.backend)
        guarded = self._closed or self._plugins or service is None or service.plugins
        try:
            groups = (
                check_regex(path.value, self._view.capabilities.regex_engine) if path.type == "regex" else 0
            )
        except Invalid:
            if guarded and len(path.value) > MAX_LENGTH:
                (cover,) = covering([path], 1)
                self._add(f"{name}.closed", hosts, cover, None, position, path)
            # What it should match is unknown. Where it has guards, keep the likely requests off open routes.
            elif guarded and (start := literal_start(path.value)):
                self._add(name, hosts, start, None, position)
            raise
        if self._kic:
            self._add(name, hosts, path, service, position)
            return
        if pattern := ingress_paths.apparent_regex(given, regex_prefix):
            advice = "a regular expression needs ImplementationSpecific"
            self._draft.warn(f"path {quoted(path.value)} is literal text: {advice}")
            if guarded and (start := literal_start(pattern)):
                self._draft.close(
                    f"paths that start with {quoted(start.value)} would be unguarded, so get 500"
                )
                self._add(name, hosts, start, None, position)
        try:
            if self._rewrite:
                ingress_paths.check_groups(self._rewrite, path, groups)
        except Invalid as error:
            self._draft.broken(str(error))
            service = None
        self._add(name, hosts, path, service, position)

    def _add_default(self, backend: IngressBackend) -> None:
        oldest = self._view.derive(_oldest_default)
        if oldest and oldest[0] < self._ingress.seniority:
            self._draft.warn(f"the default backend is that of {oldest[1]}, which is older")
        else:
            self._add(self._name, self._hosts(""), ingress_paths.ROOT, self._service(backend), None)

    def _add(
        self,
        name: str,
        hosts: tuple[Host | None, ...],
        path: Path,
        service: Service | None,
        position: tuple[int, int] | None,
        ranks_as: Path | None = None,
    ) -> None:
        """Without a service the route is closed. Without a position it is the default backend's.

        With `ranks_as`, its path only stands in for those that were written.
        """
        annotations, is_default = self._annotations, position is None
        handling = annotations.handling
        if self._rewrite and not is_default:
            handling = replace(handling, rewrite_path=self._rewrite)
        for host in hosts:
            match = annotations.narrow(Match(host, path))
            rank = precedence(
                replace(match, path=ranks_as) if ranks_as else match,
                "Ingress",
                self._ingress.seniority,
                position or (0, 0),
                regex_priority=annotations.regex_priority,
                last_resort=is_default,
            )
            route = Route(
                name,
                self._origin,
                match,
                rank,
                service.name if service else None,
                handling,
                self._plugins or (),
                grpc=annotations.grpc,
                regex_priority=annotations.regex_priority,
            )
            closed = self._closed or service is None
            claim: Hashable = (match, is_default)
            if self._kic and ranks_as:
                route = self._kic.standing_in(route, ranks_as)
            elif self._kic:
                guarded = closed or are_guards(route.plugins, service.plugins if service else ())
                route = self._kic.in_form(route, position, guarded=guarded)
                claim = (route.match.host, position)
            self.by_match.setdefault(claim, route.closed() if closed else route)

    def _hosts(self, host: str) -> tuple[Host | None, ...]:
        aliases = self._annotations.host_aliases
        if not host:
            # As in KIC, aliases narrow a rule that has no host.
            return aliases if self._given.text("host-aliases") else (None,)
        try:
            return Host(wildcard_hostname(host), one_label=host.startswith("*.")), *aliases
        except ValueError as error:
            raise Invalid(f"host {quoted(host)} must be {error}") from None

    def _service(self, backend: IngressBackend) -> Service | None:
        if (target := backend.service) is None:
            kind = f"a {backend.resource.kind}" if backend.resource else "empty"
            self._draft.broken(f"a backend is {kind}, and only Services are served")
            return None
        namespace, port = self._ingress.metadata.namespace, _port(target)
        name = f"{namespace}.{target.name}.{port}"
        if name not in self._services:
            backends: tuple[Backend, ...] = ()
            try:
                wanted = target.port.name or target.port.number or None
                backends = (resolve_backend(self._view, namespace, target.name, wanted),)
            except Invalid as error:
                self._draft.no_backend(f"{error}, so its requests are answered with 503")
            self._services[name] = add_service(
                self._view,
                self._draft,
                name=name,
                upstream=f"{target.name}.{namespace}.{port}.svc",
                backends=backends,
                owner=self._ingress,
                path="/",
                tagged_as=self._view.get(core.Service, namespace, target.name),
            )
        return self._services[name]

    def _read_rewrite(self) -> PathChange | None:
        if PREFIX + "rewrite" not in self._given.all:
            return None
        try:
            if not self._view.options.rewrite_uris:
                raise Invalid("it needs --feature-gates=RewriteURIs=true")
            return ingress_paths.rewrite_of(self._given.text("rewrite"))
        except Invalid as error:
            # Unrewritten, a request would reach a part of the backend that was never meant to be public.
            self._draft.broken(f"{self._given.describe('rewrite')}: {error}")
            self._closed = True
            return None


def _port(target: ServiceBackend) -> str:
    return target.port.name or str(target.port.number or "undefined")
