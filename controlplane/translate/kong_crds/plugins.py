"""Attaching plugins to routes and services. What cannot have its plugins is not served."""

from collections.abc import Iterable
from dataclasses import replace

from controlplane.model.plugins import Consumer, Plugin
from controlplane.resources.base import Key, Resource
from controlplane.resources.core import Service
from controlplane.resources.kong import KongConsumer
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.judging import judge_with
from controlplane.translate.core.outcome import Invalid, Problem
from controlplane.translate.core.view import Index, View, finished
from controlplane.translate.kong_crds.consumers import translate_consumer
from controlplane.translate.kong_crds.plugin_objects import global_faults
from controlplane.translate.kong_crds.plugin_references import (
    NOT_FOR_CONSUMERS,
    one_of_each,
    plugin_names,
    plugin_reference,
    resolve_all,
)

_STREAM_KINDS = ("TCPIngress", "UDPIngress", "TCPRoute", "UDPRoute", "TLSRoute")
# Kong loads these on a stream route, and never runs them there.
_HTTP_AUTHENTICATION = ("acl", "basic-auth", "hmac-auth", "jwt", "key-auth", "ldap-auth", "oauth2")


def attach_plugins(
    view: View, draft: OutcomeDraft, resource: Resource, extra: Iterable[str] = ()
) -> tuple[Plugin, ...] | None:
    """The plugins of a route: those annotated, and those named in `extra`. With None it is to be closed."""
    plugins = _for_traffic(view, draft, resource, (*plugin_names(resource), *extra), "")
    faults = view.derive(global_faults)
    if resource.key.kind in _STREAM_KINDS:
        faults += tuple(
            f"{plugin.origin.key} cannot guard a stream: {plugin.name} is for HTTP"
            for plugin in plugins or ()
            if plugin.enabled and plugin.name in _HTTP_AUTHENTICATION
        )
    for fault in faults:
        draft.close(fault)
    return None if faults else plugins


def attach_service_plugins(view: View, draft: OutcomeDraft, service: Service) -> tuple[Plugin, ...] | None:
    return _for_traffic(view, draft, service, plugin_names(service), f"{service.key}: ")


def _for_traffic(
    view: View, draft: OutcomeDraft, resource: Resource, names: tuple[str, ...], subject: str
) -> tuple[Plugin, ...] | None:
    if not names:
        return ()
    if (found := resolve_all(view, draft, resource, names, subject)) is None:
        return None
    plugins, problems = view.derive(_placed, tuple(found.items()))
    draft.problems += [each._replace(message=subject + each.message) for each in problems]
    return plugins


def _placed(
    view: View, found: tuple[tuple[Key, Plugin], ...]
) -> tuple[tuple[Plugin, ...] | None, list[Problem]]:
    """Routes with the same plugins share the result, which has a plugin for each consumer."""
    draft, plugins = OutcomeDraft(), list[Plugin]()
    for reference, plugin in found:
        consumers = None if plugin.name in NOT_FOR_CONSUMERS else view.derive(_consumers_of, reference)
        plugins += [plugin] if consumers is None else [replace(plugin, consumer=name) for name in consumers]
        finding = "its plugins make at least {} entities, one for each consumer"
        if cause := view.options.limits.excess("object_entities", len(plugins), finding):
            draft.close(cause)
            return None, draft.problems
    return one_of_each(draft, plugins, ""), draft.problems


def _consumer_references(view: View, consumer: KongConsumer) -> Iterable[Key]:
    names = plugin_names(consumer)[: view.options.limits.list_items]
    for name in names if has_our_class(view, consumer) else ():
        try:
            yield plugin_reference(view, consumer, name)
        except Invalid:
            continue


_CONSUMERS = Index(KongConsumer, _consumer_references)


def _consumers_of(view: View, reference: Key) -> tuple[str, ...] | None:
    """Whom a route's plugin is limited to, or None for everyone.

    A consumer that is not served still limits it, or else its fault would put the plugin on everyone.
    """
    keys = view.keys(_CONSUMERS, reference)
    return tuple(sorted(filter(None, (view.derive(_served_name, key) for key in keys)))) if keys else None


def _served_name(view: View, key: Key) -> str | None:
    outcome = finished(judge_with(view, key, translate_consumer, lambda _entity: None))
    entities = (
        (entity for placement in outcome.placements for entity in placement.entities) if outcome else ()
    )
    return next((entity.name for entity in entities if isinstance(entity, Consumer)), None)
