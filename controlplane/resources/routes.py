"""Gateway API routes, with the defaults that an API server would fill in.

The spec lets its enums grow, so they are plain text here and translation refuses a value it does not know.
"""

from typing import Any

from pydantic import Field

from controlplane.resources.base import Frozen, Items, Resource, Shared
from controlplane.resources.gateway import GatewayReference, Hostname, Port, PreciseHostname, Reference


class ParentReference(GatewayReference):
    section_name: str | None = None
    port: Port | None = None


class NamedValue(Frozen):
    name: str
    value: str


class HeaderFilter(Frozen):
    set: Items[NamedValue] = ()
    add: Items[NamedValue] = ()
    remove: Items[str] = ()


class PathModifier(Frozen):
    type: str
    replace_full_path: str | None = None
    replace_prefix_match: str | None = None


class RedirectFilter(Frozen):
    scheme: str | None = None
    hostname: PreciseHostname | None = None
    path: PathModifier | None = None
    port: Port | None = None
    status_code: int = 302


class RewriteFilter(Frozen):
    hostname: PreciseHostname | None = None
    path: PathModifier | None = None


class CorsFilter(Frozen):
    allow_origins: Items[str] = ()
    allow_methods: Items[str] = ()
    allow_headers: Items[str] = ()
    expose_headers: Items[str] = ()
    allow_credentials: bool = False
    max_age: int = Field(5, ge=1)


class BackendObject(Reference):
    kind: str = "Service"
    port: Port | None = None


class Fraction(Frozen):
    numerator: int
    denominator: int = 100


class MirrorFilter(Frozen):
    backend_ref: BackendObject
    percent: int | None = None
    fraction: Fraction | None = None


class Filter(Frozen):
    type: str
    request_header_modifier: HeaderFilter | None = None
    response_header_modifier: HeaderFilter | None = None
    request_redirect: RedirectFilter | None = None
    url_rewrite: RewriteFilter | None = None
    cors: CorsFilter | None = None
    extension_ref: Reference | None = None
    request_mirror: MirrorFilter | None = None


class BackendRef(BackendObject):
    weight: int = Field(1, ge=0, le=1_000_000)
    filters: Items[Filter] = ()


class PathMatch(Frozen):
    type: str = "PathPrefix"
    value: str = Field("/", max_length=1024)


class ValueMatch(NamedValue):
    type: str = "Exact"


class HTTPMatch(Frozen):
    path: PathMatch = PathMatch()
    headers: Items[ValueMatch] = ()
    query_params: Items[ValueMatch] = ()
    method: str | None = None


class MethodMatch(Frozen):
    type: str = "Exact"
    service: str | None = None
    method: str | None = None


class GRPCMatch(Frozen):
    method: MethodMatch = MethodMatch()
    headers: Items[ValueMatch] = ()


class Timeouts(Frozen):
    request: str | None = None
    backend_request: str | None = None


class Retry(Frozen):
    codes: Items[int] = ()
    attempts: int | None = None
    backoff: str | None = None


class Rule(Frozen):
    name: str = ""
    backend_refs: Items[BackendRef] = Field((), max_length=16)


class FilteredRule(Rule):
    filters: Items[Filter] = ()
    timeouts: Timeouts = Timeouts()
    # These are from the experimental channel, and the second is read only to be refused.
    retry: Retry | None = None
    session_persistence: dict[str, Any] | None = None


class HTTPRule(FilteredRule):
    matches: Items[Shared[HTTPMatch]] = Field((), max_length=64)


class GRPCRule(FilteredRule):
    matches: Items[GRPCMatch] = Field((), max_length=64)


class RouteSpec(Frozen):
    parent_refs: Items[Shared[ParentReference]] = Field((), max_length=32)
    hostnames: Items[Hostname] = Field((), max_length=1024)


class HTTPRouteSpec(RouteSpec):
    rules: Items[HTTPRule] = Field((HTTPRule(),), max_length=16)


class GRPCRouteSpec(RouteSpec):
    rules: Items[GRPCRule] = Field((), max_length=16)


class StreamRouteSpec(RouteSpec):
    rules: Items[Rule] = Field(max_length=16)


class HTTPRoute(Resource):
    spec: HTTPRouteSpec


class GRPCRoute(Resource):
    spec: GRPCRouteSpec


class TLSRoute(Resource):
    spec: StreamRouteSpec


class TCPRoute(Resource):
    spec: StreamRouteSpec


class UDPRoute(Resource):
    spec: StreamRouteSpec


AnyRoute = HTTPRoute | GRPCRoute | TLSRoute | TCPRoute | UDPRoute
