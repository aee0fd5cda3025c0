"""The services of an HTTPRoute's or GRPCRoute's rules."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from controlplane.model.lowering import Timeouts
from controlplane.resources.routes import GRPCRoute, HTTPRoute
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.view import View
from controlplane.translate.gateway.backend_refs import add_backends, digest
from controlplane.translate.gateway.destinations import Destination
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
        if identity not in self._added:
            self._added[identity] = add_backends(
                self.view,
                self.draft,
                self.route,
                name,
                # Routes that share a service must agree on its upstream.
                replace(rule.backends, split=None) if self._is_combined(rule) else rule.backends,
                self._protocol(rule),
                self.destination.client,
                **timeouts,
            )
        return self._added[identity]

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
            and not rule.backends.failures
        )

    def _protocol(self, rule: ReadRule) -> str:
        stated = rule.backends.app_protocol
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
