"""Tells a canary's first step from other edits of a route."""

from controlplane.resources.base import Resource
from controlplane.resources.routes import AnyRoute, FilteredRule


def raises_a_weight(before: Resource, after: AnyRoute) -> bool:
    """Whether a backend that was listed at weight 0 now has a weight, and no guard was attached with it."""
    if not isinstance(before, AnyRoute) or before.metadata.annotations != after.metadata.annotations:
        return False
    is_raised = _backends(before, weighted=False) & _backends(after, weighted=True)
    return bool(is_raised) and _extensions(after) <= _extensions(before)


def _backends(route: AnyRoute, *, weighted: bool) -> set[tuple[str, str]]:
    return {
        (each.namespace or route.metadata.namespace, each.name)
        for rule in route.spec.rules
        for each in rule.backend_refs
        if bool(each.weight) == weighted
    }


def _extensions(route: AnyRoute) -> set[object]:
    return {
        each.extension_ref
        for rule in route.spec.rules
        if isinstance(rule, FilteredRule)
        for filters in (rule.filters, *(backend.filters for backend in rule.backend_refs))
        for each in filters
        if each.extension_ref
    }
