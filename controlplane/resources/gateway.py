"""Gateways, their classes, and what grants or secures references."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from controlplane.resources.base import Frozen, Items, Resource

GROUP = "gateway.networking.k8s.io"

# The core group has no name, but KIC and its examples also spell it `core`.
Group = Annotated[str, AfterValidator(lambda group: "" if group == "core" else group)]
Port = Annotated[int, Field(ge=1, le=65535)]
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
Hostname = Annotated[str, Field(max_length=253, pattern=rf"^(\*\.)?{_LABEL}(\.{_LABEL})*$")]
PreciseHostname = Annotated[str, Field(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]


class Reference(Frozen):
    group: Group = ""
    kind: str
    name: str
    namespace: str | None = None


class SecretReference(Reference):
    kind: str = "Secret"


class GatewayReference(Reference):
    group: str = GROUP
    kind: str = "Gateway"


class GatewayClassSpec(Frozen):
    controller_name: str
    parameters_ref: Reference | None = None


class GatewayClass(Resource):
    spec: GatewayClassSpec


class LabelRequirement(Frozen):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Items[str] = ()

    def holds(self, labels: dict[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator.endswith("In") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class LabelSelector(Frozen):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: Items[LabelRequirement] = ()

    def selects(self, labels: dict[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.holds(labels) for requirement in self.match_expressions
        )


class Namespaces(Frozen):
    from_: Literal["All", "Selector", "Same", "None"] = Field("Same", alias="from")
    selector: LabelSelector | None = None


class ListenerNamespaces(Namespaces):
    from_: Literal["All", "Selector", "Same", "None"] = Field("None", alias="from")


class RouteKind(Frozen):
    group: str = GROUP
    kind: str


class AllowedRoutes(Frozen):
    namespaces: Namespaces = Namespaces()
    kinds: Items[RouteKind] = ()


class AllowedListeners(Frozen):
    namespaces: ListenerNamespaces = ListenerNamespaces()


class ListenerTls(Frozen):
    mode: Literal["Terminate", "Passthrough"] = "Terminate"
    certificate_refs: Items[SecretReference] = ()
    options: dict[str, str] = Field(default_factory=dict)


class Listener(Frozen):
    name: str
    port: Port
    protocol: str
    hostname: Hostname | None = None
    tls: ListenerTls | None = None
    allowed_routes: AllowedRoutes = AllowedRoutes()


class Address(Frozen):
    type: str = "IPAddress"
    value: str = ""


class Infrastructure(Frozen):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    parameters_ref: Reference | None = None


class ClientValidation(Frozen):
    mode: Literal["AllowValidOnly", "AllowInsecureFallback"] = "AllowValidOnly"
    ca_certificate_refs: Items[Reference] = ()


class ClientTls(Frozen):
    validation: ClientValidation | None = None


class PortTls(Frozen):
    port: Port
    tls: ClientTls = ClientTls()


class FrontendTls(Frozen):
    default: ClientTls = ClientTls()
    per_port: Items[PortTls] = ()

    def validation_on(self, port: int) -> ClientValidation | None:
        return next((each.tls for each in self.per_port if each.port == port), self.default).validation


class BackendTls(Frozen):
    client_certificate_ref: SecretReference | None = None


class GatewayTls(Frozen):
    frontend: FrontendTls = FrontendTls()
    backend: BackendTls = BackendTls()


class GatewaySpec(Frozen):
    gateway_class_name: str
    listeners: Items[Listener] = Field(max_length=64)
    addresses: Items[Address] = ()
    infrastructure: Infrastructure = Infrastructure()
    allowed_listeners: AllowedListeners = AllowedListeners()
    tls: GatewayTls = GatewayTls()


class Gateway(Resource):
    spec: GatewaySpec


class ListenerSetSpec(Frozen):
    parent_ref: GatewayReference
    listeners: Items[Listener] = Field(max_length=64)


class ListenerSet(Resource):
    spec: ListenerSetSpec


class GrantFrom(Frozen):
    group: Group = ""
    kind: str
    namespace: str


class GrantTo(Frozen):
    group: Group = ""
    kind: str
    name: str | None = None


class ReferenceGrantSpec(Frozen):
    from_: Items[GrantFrom] = Field(alias="from")
    to: Items[GrantTo]


class ReferenceGrant(Resource):
    spec: ReferenceGrantSpec


class PolicyTarget(Frozen):
    group: Group = ""
    kind: str
    name: str
    section_name: str | None = None


class SubjectAltName(Frozen):
    type: str
    hostname: str = ""
    uri: str = ""


class BackendValidation(Frozen):
    hostname: PreciseHostname
    ca_certificate_refs: Items[Reference] = ()
    well_known_ca_certificates: str = Field("", alias="wellKnownCACertificates")
    subject_alt_names: Items[SubjectAltName] = ()


class BackendTLSPolicySpec(Frozen):
    target_refs: Items[PolicyTarget]
    validation: BackendValidation
    options: dict[str, str] = Field(default_factory=dict)


class BackendTLSPolicy(Resource):
    spec: BackendTLSPolicySpec
