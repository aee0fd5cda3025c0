"""The services of an HTTPRoute's or GRPCRoute's rules."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import cast

from controlplane.model.backends import Service
from controlplane.model.lowering import Timeouts
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Choice, Mirror
from controlplane.resources.routes import GRPCRoute, HTTPRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import origin_of
from controlplane.translate.core.outcome import Effect, UpstreamRef
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_refs import Backends, add_backends, digest, upstream_name
from controlplane.translate.gateway.destinations import Destination
from controlplane.translate.gateway.filters import Treatment
from controlplane.translate.gateway.http_rules import ReadRule
from controlplane.translate.gateway.names import combined_service_name, host_part, stem
from controlplane.translate.gateway.scopes import Scope


@dataclass(slots=True)
class Services:
    """Adds each service that one destination needs, once."""

    view: View
    draft: OutcomeDraft
    route: HTTPRoute | GRPCRoute
    destination: Destination
    has_plain_listener: bool
    _added: dict[Hashable, str | None] = field(default_factory=dict)
    _parts: dict[str, list[str | None]] = field(default_factory=dict)  # By the name of their front.

    def of(self, rule: ReadRule, scope: Scope) -> str | None:
        """None where the rule has no backend that it may use."""
        if not self.destination.can_reach(self.draft, rule.backends):
            return None
        return self.even_if_empty(rule, scope)

    def even_if_empty(self, rule: ReadRule, scope: Scope) -> str | None:
        timeouts = _service_fields(rule.timeouts)
        name = self._name(rule, scope, timeouts)
        # HTTPRoute rules with the same backends share the service of the first.
        identity = name if isinstance(self.route, GRPCRoute) else (rule.backends, *timeouts.items())
        if identity in self._added:
            return self._added[identity]
        if rule.backends.parts:
            self._added[identity] = self._add_apart(name, rule.backends, timeouts)
        else:
            self._added[identity] = add_backends(
                self.view,
                self.draft,
                self.route,
                name,
                # Routes that share a service must agree on its upstream.
                replace(rule.backends, split=None) if self._is_combined(rule) else rule.backends,
                self._protocol(rule.backends),
                self.destination.client,
                keeps_host=False,
                **timeouts,
            )
        return self._added[identity]

    def choices(self, rule: ReadRule, service: str | None) -> tuple[Choice, ...]:
        if service is None or not rule.backends.parts:
            return ()
        names, treatments = self._parts[service], rule.treatment.parts
        return tuple(
            Choice(name, part.reference.weight, treatment.handling, self.mirrors(rule, service, treatment))
            for part, name, treatment in zip(rule.backends.parts, names, treatments, strict=True)
            if name and part.reference.weight
        )

    def mirrors(self, rule: ReadRule, service: str | None, of: Treatment | None = None) -> tuple[Mirror, ...]:
        """The rule's own, unless `of` is one of its backends' treatments."""
        wanted = (of or rule.treatment).mirrors
        if service is None or not wanted:
            return ()
        named = ((self._mirror(rule.mirrored[each.reference]), each.share) for each in wanted if each.share)
        return tuple(Mirror(name, share) for name, share in named if name)

    def _add_apart(self, name: str, backends: Backends, timeouts: dict[str, int]) -> str | None:
        """A service for each backend, and a front for the routes to name, which has no endpoints.

        The front has every guard that one of the backends has, so that its routes count as guarded.
        """
        names: list[str | None] = []
        plugins: dict[tuple[str, str], Plugin] = {}
        for part in backends.parts:
            # One of weight 0 is there so that its health is known, and has no say over the rest.
            draft = self.draft if part.reference.weight else OutcomeDraft()
            service = self._add_one(draft, name, part.backends, timeouts)
            names.append(service.name if service else None)
            if not part.reference.weight:
                self._adopt(draft, service, f"{part.reference.name} cannot be given a weight")
            elif service is None:
                return None
            else:
                plugins |= {(each.name, each.consumer): each for each in service.plugins if each.is_guard}
        if self.destination.client:
            name += f".{digest(self.destination.client.name)}"
        origin = origin_of(self.route)
        # Each route has its own, or they would all claim one name with their own tags.
        nowhere = f"{digest(*self.route.key)}.{upstream_name(())}"
        self.draft.entities.append(Service(name, origin, nowhere, 80, plugins=tuple(plugins.values())))
        self.draft.upstreams.append(UpstreamRef(nowhere, origin, ()))
        self._parts[name] = names
        return name

    def _mirror(self, backends: Backends) -> str | None:
        """One that cannot be served is left out, with a warning, and its rule is served without it."""
        identity = ("mirror", backends)
        if backends.valid and identity not in self._added:
            draft, service = OutcomeDraft(), None
            if self.destination.can_reach(draft, backends):
                service = self._add_one(draft, f"{stem(self.route.key)}.mirror", backends, {})
            if service and service.protocol not in ("http", "https"):
                draft.close("a request can be copied only over HTTP/1.1")
            elif service and any(each.is_guard for each in service.plugins):
                draft.close("a copy would pass by the plugins of its Service")
            is_kept = self._adopt(draft, service, f"the mirror to {backends.valid[0].service} is left out")
            self._added[identity] = service.name if service and is_kept else None
        return self._added.get(identity)

    def _add_one(
        self, draft: OutcomeDraft, owner: str, backends: Backends, timeouts: dict[str, int]
    ) -> Service | None:
        """No Kubernetes name has an underscore, so no other service has such a name."""
        (backend,) = backends.valid
        name = add_backends(
            self.view,
            draft,
            self.route,
            f"{owner}_{backend.namespace}_{backend.service}_{backend.port}",
            backends,
            self._protocol(backends),
            self.destination.client,
            keeps_host=True,
            **timeouts,
        )
        return cast(Service, draft.entities[-1]) if name else None

    def _adopt(self, draft: OutcomeDraft, service: Service | None, otherwise: str) -> bool:
        """Take in a service that the rule can do without, if nothing is wrong with it."""
        faults = [each.message for each in draft.problems if each.effect is not Effect.WARNING]
        if service and (cause := self.view.lowering.unsupported(service)):
            faults.append(cause)
        self.draft.uses |= draft.uses
        if faults or service is None:
            self.draft.warn(f"{otherwise}: {'; '.join(faults)}")
            return False
        self.draft.problems += draft.problems
        self.draft.entities += draft.entities
        self.draft.upstreams += draft.upstreams
        return True

    def _name(self, rule: ReadRule, scope: Scope, timeouts: dict[str, int]) -> str:
        key = self.route.key
        if rule.share < 1:
            return f"{stem(key)}.{rule.index}.{digest(rule.share)}"
        if isinstance(self.route, GRPCRoute):
            by_host = self.view.capabilities.follows_kic_on_expressions
            return (
                f"{stem(key)}.{host_part(scope.host)}.{rule.index}"
                if by_host
                else f"{stem(key)}.{rule.index}"
            )
        if not self._is_combined(rule):
            return f"{stem(key)}.{rule.index}"
        name = combined_service_name(key.namespace, rule.spec)
        return f"{name}.{digest(timeouts)}" if timeouts else name

    def _is_combined(self, rule: ReadRule) -> bool:
        # A name that leaves out an invalid backend's being invalid would be shared with a rule that differs.
        return (
            self.view.options.combined_services
            and isinstance(self.route, HTTPRoute)
            and not (rule.backends.failures or rule.backends.parts)
        )

    def _protocol(self, backends: Backends) -> str:
        stated = backends.app_protocol
        if isinstance(self.route, HTTPRoute):
            return stated or "http"
        if stated:
            return "grpc" if stated == "h2c" else "grpcs"
        # KIC takes a route that is on HTTPS listeners alone to have backends that speak TLS.
        return "grpcs" if self.view.capabilities.follows_kic and not self.has_plain_listener else "grpc"


def _service_fields(timeouts: Timeouts) -> dict[str, int]:
    if timeouts.attempt_ms is None:
        return {}
    fields = dict.fromkeys(("connect_timeout_ms", "read_timeout_ms", "write_timeout_ms"), timeouts.attempt_ms)
    return fields if timeouts.retries is None else fields | {"retries": timeouts.retries}
