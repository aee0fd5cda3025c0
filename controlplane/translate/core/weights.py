"""Tells a canary's first step from other edits of a route."""

from controlplane.resources.base import Resource
from controlplane.resources.routes import AnyRoute, FilteredRule, Rule


def raises_a_weight(before: Resource, after: AnyRoute) -> bool:
    """Whether a backend has gained a weight, and no guard was attached with it.

    It was listed at weight 0, or joins one that had a weight, as in Argo's experiments and Knative's splits.
    """
    if not isinstance(before, AnyRoute) or before.metadata.annotations != after.metadata.annotations:
        return False
    idle, served = (_backends(before, *before.spec.rules, weighted=each) for each in (False, True))
    by_rule = (_backends(after, rule, weighted=True) for rule in after.spec.rules)
    is_raised = any(now & idle or (now & served and now - served) for now in by_rule)
    return is_raised and _extensions(after) <= _extensions(before)


def _backends(route: AnyRoute, *rules: Rule, weighted: bool) -> set[tuple[str, str]]:
    return {
        (each.namespace or route.metadata.namespace, each.name)
        for rule in rules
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
