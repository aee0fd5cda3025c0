"""Which objects are of our ingress class, and the class's parameters."""

from controlplane.resources.base import Resource
from controlplane.resources.kinds import KONG
from controlplane.resources.kong import Assignable, ClassParametersSpec, IngressClassParameters
from controlplane.resources.networking import IngressClass
from controlplane.translate.core.view import View

CLASS_ANNOTATION = "kubernetes.io/ingress.class"
# On the IngressClass that is held when a change of --ingress-class would take the routes away.
FORMER_CLASS_ANNOTATION = "fleetgate.io/held-class"
_DEFAULT_ANNOTATION = "ingressclass.kubernetes.io/is-default-class"


def has_our_class(view: View, resource: Resource, class_name: str | None = None) -> bool:
    if isinstance(resource, Assignable) and resource.spec.control_plane_ref.type != "kic":
        return False
    if named := resource.metadata.annotations.get(CLASS_ANNOTATION) or class_name:
        return _is_our_name(view, named)
    return view.derive(_is_default)


def has_no_other_class(view: View, resource: Resource) -> bool:
    """For kinds that need not name a class."""
    named = resource.metadata.annotations.get(CLASS_ANNOTATION)
    return not named or _is_our_name(view, named)


def _is_our_name(view: View, name: str) -> bool:
    return name == view.options.ingress_class or name == view.derive(_former_class)


def _former_class(view: View) -> str | None:
    ours = view.get(IngressClass, "", view.options.ingress_class)
    return ours.metadata.annotations.get(FORMER_CLASS_ANNOTATION) if ours else None


def _is_default(view: View) -> bool:
    ours = view.get(IngressClass, "", view.options.ingress_class)
    return ours is not None and ours.metadata.annotations.get(_DEFAULT_ANNOTATION) == "true"


def class_parameters(view: View) -> ClassParametersSpec:
    """Read this through `view.derive`."""
    ours = view.get(IngressClass, "", view.options.ingress_class)
    named = ours.spec.parameters if ours else None
    if named is None or (named.api_group, named.kind) != (KONG, "IngressClassParameters"):
        return ClassParametersSpec()
    found = view.get(IngressClassParameters, named.namespace or "", named.name)
    return found.spec if found else ClassParametersSpec()
