"""BackendTLSPolicy: which one holds for a Service's port, and how it has the backend verified."""

from typing import NamedTuple

from controlplane.model.tls import CaCertificate
from controlplane.resources.base import Key
from controlplane.resources.gateway import BackendTLSPolicy, PolicyTarget, SubjectAltName
from controlplane.translate.core.reports import Condition
from controlplane.translate.core.view import Index, View
from controlplane.translate.gateway.certificates import authorities_of
from controlplane.translate.gateway.conditions import RESOLVED, Unresolved, refused, resolved_refs

_DEPTH_OPTION = "tls-verify-depth"
_MOST_NAMES = 5  # As in the CRD.


class Verification(NamedTuple):
    hostname: str
    authorities: tuple[CaCertificate, ...] = ()  # With none, the proxy's system roots.
    depth: int | None = None
    refusal: Condition | None = None
    resolved: Condition = RESOLVED
    names: tuple[str, ...] = ()  # See `Service.tls_names`.


def service_targets(policy: BackendTLSPolicy) -> list[PolicyTarget]:
    return [target for target in policy.spec.target_refs if (target.group, target.kind) == ("", "Service")]


_POLICIES = Index(
    BackendTLSPolicy,
    lambda _view, policy: (
        (policy.metadata.namespace, target.name, target.section_name) for target in service_targets(policy)
    ),
)
_BY_SERVICE = Index(
    BackendTLSPolicy,
    lambda _view, policy: ((policy.metadata.namespace, target.name) for target in service_targets(policy)),
)


def policies_of(view: View, namespace: str, service: str) -> list[Key]:
    """Those for any port of the Service."""
    return view.keys(_BY_SERVICE, (namespace, service)) if view.derive(_any_policies) else []


def winning_policy(view: View, namespace: str, service: str, section: str | None) -> BackendTLSPolicy | None:
    return next(iter(view.select(_POLICIES, (namespace, service, section))), None)


def verification_for(view: View, namespace: str, service: str, port_name: str) -> Verification | None:
    """Raises `Unresolved` under a policy that cannot be applied, so that nothing is sent in the clear."""
    if not view.derive(_any_policies):
        return None
    policy = winning_policy(view, namespace, service, port_name) or winning_policy(
        view, namespace, service, None
    )
    if policy is None:
        return None
    verification = verification_of(view, policy)
    if verification.refusal:
        message = f"{policy.key} cannot be applied: {verification.refusal.message}"
        raise Unresolved(message, "UnsupportedProtocol")
    return verification


def _any_policies(view: View) -> bool:
    """Most clusters have none, and then no route has to remember that it looked for one."""
    return bool(view.every(BackendTLSPolicy))


def verification_of(view: View, policy: BackendTLSPolicy) -> Verification:
    validation = policy.spec.validation
    authorities, failures = authorities_of(view, policy.key, validation.ca_certificate_refs, "InvalidKind")
    resolved = resolved_refs(failures)
    refusal = None
    if fault := _fault_of(view, policy):
        refusal = refused("Invalid", fault)
    elif failures and not authorities:
        refusal = refused("NoValidCACertificate", resolved.message)
    depth = policy.spec.options.get(_DEPTH_OPTION) if not refusal else None
    names = sorted(set(map(_alt_name, validation.subject_alt_names)))
    # The certificate must have the hostname in any case, so a list that has it too asks for no more.
    asked = () if f"DNS:{validation.hostname}" in names else tuple(names)
    return Verification(
        validation.hostname, authorities, int(depth) if depth else None, refusal, resolved, asked
    )


def _alt_name(name: SubjectAltName) -> str:
    """Empty for one that is malformed."""
    kind, value = {"Hostname": ("DNS", name.hostname), "URI": ("URI", name.uri)}.get(name.type, ("", ""))
    return value and f"{kind}:{value}"


def _fault_of(view: View, policy: BackendTLSPolicy) -> str | None:
    validation, options = policy.spec.validation, policy.spec.options
    if len(service_targets(policy)) < len(policy.spec.target_refs):
        return "only Services can be targets"
    if validation.well_known_ca_certificates not in ("", "System"):
        return "the only value of wellKnownCACertificates is System"
    if bool(validation.well_known_ca_certificates) == bool(validation.ca_certificate_refs):
        return "exactly one of caCertificateRefs and wellKnownCACertificates must be given"
    others = set(map(_alt_name, validation.subject_alt_names)) - {f"DNS:{validation.hostname}"}
    if others and "BackendTLSPolicySANValidation" not in view.capabilities.features:
        cause = "subjectAltNames are not supported: the proxy verifies the hostname that it sends"
        return view.capabilities.with_remedy(cause)
    if "" in others or len(validation.subject_alt_names) > _MOST_NAMES:
        return f"subjectAltNames takes at most {_MOST_NAMES} names, each a hostname or a uri to suit its type"
    if unknown := sorted(options.keys() - {_DEPTH_OPTION}):
        return f"these options are not supported: {', '.join(unknown)}"
    if options.get(_DEPTH_OPTION, "0") not in map(str, range(65)):
        return f"{_DEPTH_OPTION} must be a number from 0 to 64"
    return None
