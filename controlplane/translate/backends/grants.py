"""ReferenceGrants: who may refer to an object in another namespace."""

from controlplane.resources.gateway import ReferenceGrant
from controlplane.resources.kinds import BY_NAME
from controlplane.translate.core.view import Index, View

_GRANTS = Index(
    ReferenceGrant,
    lambda _view, grant: (
        (grant.metadata.namespace, source.group, source.kind, source.namespace) for source in grant.spec.from_
    ),
)


def is_granted(
    view: View, from_kind: str, from_namespace: str, to_kind: str, to_namespace: str, to_name: str
) -> bool:
    if from_namespace == to_namespace:
        return True
    grants = view.select(_GRANTS, (to_namespace, BY_NAME[from_kind].group, from_kind, from_namespace))
    return any(
        (target.group, target.kind) == (BY_NAME[to_kind].group, to_kind) and target.name in (None, to_name)
        for grant in grants
        for target in grant.spec.to
    )
