"""The service and upstream behind a route, as the annotations of its Kubernetes Services shape them."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

from controlplane.model.backends import Service
from controlplane.model.tls import CaCertificate
from controlplane.resources import core
from controlplane.resources.base import Key, Resource
from controlplane.translate.backends.certificates import ca_certificates_of, certificate_of
from controlplane.translate.backends.rotations import note_rotation
from controlplane.translate.backends.upstreams import SERVICE_UPSTREAM
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Backend, Invalid, UpstreamRef
from controlplane.translate.core.values import PREFIX, Annotations, boolean, hostname, integer, items, one_of
from controlplane.translate.core.view import View
from controlplane.translate.costs.lists import list_excess
from controlplane.translate.costs.sizes import authority_excess
from controlplane.translate.kong_crds.plugins import attach_service_plugins
from controlplane.translate.kong_crds.upstream_policies import balancing_of

_STREAM_PROTOCOLS = ("tcp", "tls", "tls_passthrough", "udp")
_TLS_PROTOCOLS = ("https", "grpcs", "tls")
_protocol = one_of("http", "https", "grpc", "grpcs", "ws", "wss", *_STREAM_PROTOCOLS)
# Open-source Kong carries WebSockets over its HTTP protocols, and passes TLS through over TCP.
_CARRIERS = {"ws": "http", "wss": "https", "tls_passthrough": "tcp"}
_milliseconds = integer(1, 2**31 - 2)
_retries = integer(0, 32767)
# The annotations in which Services may differ and still be one service.
TUNING = ("connect-timeout", "read-timeout", "write-timeout", "retries")
_DEFAULT_TIMEOUT_MS, _DEFAULT_RETRIES = 60_000, 5


def add_service(
    view: View,
    draft: OutcomeDraft,
    *,
    name: str,
    upstream: str,
    backends: tuple[Backend, ...],
    owner: Resource,
    protocol: str = "http",
    path: str | None = None,
    tagged_as: Resource | None = None,
    force_protocol: str | None = None,
    host_header: str | None = None,
    **overrides: Any,
) -> Service | None:
    """Add the service and all that it refers to. With None, the routes to it are to be closed.

    An annotation beats `protocol` and `path`. The other arguments, and the `Service` fields given as
    `overrides`, beat annotations. `tagged_as` stands in for a Service that lacks the port asked of it.
    """
    keys = dict.fromkeys(Key("Service", backend.namespace, backend.service) for backend in backends)
    sources = [found for key in keys if (found := view.get(core.Service, key.namespace, key.name))]
    draft.uses.update(keys)
    origin = origin_of(sources[0] if len(sources) == 1 else tagged_as or owner)
    service = Service(name, origin, upstream, backends[0].port if backends else 80, protocol, path)
    ref = UpstreamRef(upstream, origin, backends, host_header)

    if any(source.metadata.annotations for source in sources):
        if cause := view.derive(_list_excess, sources[0].key):
            draft.close(f"{sources[0].key}: {cause}")
            return None
        if cause := disagreement(sources, ignoring=TUNING):
            draft.close(cause if protocol in _STREAM_PROTOCOLS else view.capabilities.with_remedy(cause))
            return None
        annotated = _annotated(view, draft, service, sources[0], force_protocol)
        if annotated is None:
            return None
        service, ref = annotated, _annotated_upstream(view, draft, ref, sources[0])
        if cause := disagreement(sources):
            draft.warn(f"{cause}, so all get the longest timeouts and the fewest retries")
            service = _tuned_for_all(draft, service, sources)
    if force_protocol:
        overrides["protocol"] = force_protocol
    if overrides:
        service = replace(service, **overrides)
    draft.entities.append(service)
    draft.upstreams.append(ref)
    return service


def _list_excess(view: View, key: Key) -> str | None:
    source = view.peek(key)
    return list_excess(view.options.limits, source) if source else None


def disagreement(sources: list[core.Service], ignoring: Collection[str] = ()) -> str | None:
    """One Kong service has one set of settings, and choosing among them could drop a guard."""
    first, *others = sources
    for other in others:
        differing = _settings(other).items() ^ _settings(first).items()
        if any(name.removeprefix(PREFIX) not in ignoring for name, _ in differing):
            return f"{first.key} and {other.key} share a rule, but their {PREFIX} annotations differ"
        if other.metadata.namespace != first.metadata.namespace and PREFIX + "plugins" in _settings(first):
            return f"{first.key} and {other.key} share a rule, but each has its own namespace's plugins"
    return None


def _settings(source: core.Service) -> dict[str, str]:
    annotations = source.metadata.annotations.items()
    return {name: text for name, text in annotations if name.startswith(PREFIX) and name != PREFIX + "tags"}


def _tuned_for_all(draft: OutcomeDraft, service: Service, sources: list[core.Service]) -> Service:
    """So that no backend's request is cut short or repeated that would not be on its own."""
    given = [Annotations(source, str(source.key)) for source in sources]

    def longest(name: str) -> int:
        return max(each.read(name, _milliseconds, draft.warn) or _DEFAULT_TIMEOUT_MS for each in given)

    retries = (each.read("retries", _retries, draft.warn) for each in given)
    return replace(
        service,
        connect_timeout_ms=longest("connect-timeout"),
        read_timeout_ms=longest("read-timeout"),
        write_timeout_ms=longest("write-timeout"),
        retries=min(_DEFAULT_RETRIES if each is None else each for each in retries),
    )


def _annotated(
    view: View, draft: OutcomeDraft, service: Service, source: core.Service, force_protocol: str | None
) -> Service | None:
    given, guards = Annotations(source, str(source.key)), OutcomeDraft()
    check_tags(draft, source)
    protocol = given.read("protocol", _protocol, guards.close) or service.protocol
    if (protocol in _STREAM_PROTOCOLS) != (service.protocol in _STREAM_PROTOCOLS):
        complain = guards.close if protocol == "tls" else draft.warn
        complain(f"{given.describe('protocol')} is {protocol}, which this kind of route cannot speak")
        protocol = service.protocol
    protocol = force_protocol or _CARRIERS.get(protocol, protocol)
    path = given.read("path", _path, guards.close) or service.path
    service = replace(
        service,
        protocol=protocol,
        path=None if protocol in ("grpc", "grpcs", *_STREAM_PROTOCOLS) else path,
        connect_timeout_ms=given.read("connect-timeout", _milliseconds, draft.warn),
        read_timeout_ms=given.read("read-timeout", _milliseconds, draft.warn),
        write_timeout_ms=given.read("write-timeout", _milliseconds, draft.warn),
        retries=given.read("retries", _retries, draft.warn),
    )
    if protocol in _TLS_PROTOCOLS:
        service = _with_tls(view, draft, guards.close, service, given, source.metadata.namespace)
    else:
        for name in ("client-cert", "tls-verify", "tls-verify-depth", *_CA_SOURCES):
            if given.text(name):
                report = draft.warn if name.startswith("tls-verify") else draft.unresolved
                report(f"{given.describe(name)} has no effect, since the protocol is {protocol}")
    plugins = attach_service_plugins(view, draft, source)
    draft.problems += guards.problems
    return None if plugins is None or guards.problems else replace(service, plugins=plugins)


_CA_SOURCES = {"ca-certificates-secrets": "Secret", "ca-certificates-configmaps": "ConfigMap"}


@lru_cache(maxsize=64)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One tuple for all of a Service's ports, so that it is weighed once."""
    return names


def _with_tls(
    view: View,
    draft: OutcomeDraft,
    close: Callable[[str], None],
    service: Service,
    given: Annotations,
    namespace: str,
) -> Service:
    verify = given.read("tls-verify", boolean, close)
    found: dict[str, CaCertificate] = {}
    for annotation, kind in _CA_SOURCES.items():
        for name in dict.fromkeys(items(given.text(annotation))):
            if not verify:
                draft.unresolved(f"{given.describe(annotation)} has no effect without {PREFIX}tls-verify")
                continue
            try:
                found |= {each.name: each for each in ca_certificates_of(view, kind, namespace, name)}
            except Invalid as error:
                close(f"{given.describe(annotation)}: {error}")
            if cause := authority_excess(view.options.limits, found.values()):
                close(f"{given.describe(annotation)}: {cause}")
                found.clear()
                break
    draft.entities += found.values()

    client = None
    if secret_name := given.text("client-cert"):
        note_rotation(view, draft, namespace, secret_name)
        try:
            client = certificate_of(view, namespace, secret_name)
            draft.entities.append(client)
        except Invalid as error:
            draft.unresolved(f"{given.describe('client-cert')}: {error}")
    return replace(
        service,
        client_certificate=client.name if client else None,
        tls_verify=verify,
        tls_verify_depth=given.read("tls-verify-depth", integer(0, 64), close),
        ca_certificates=_shared(tuple(sorted(found))),
    )


def _annotated_upstream(
    view: View, draft: OutcomeDraft, ref: UpstreamRef, source: core.Service
) -> UpstreamRef:
    given = Annotations(source, str(source.key))
    given.read(SERVICE_UPSTREAM, boolean, draft.warn)
    if name := given.text("override"):
        draft.uses.add(Key("KongIngress", source.metadata.namespace, name))
        draft.unresolved(
            f"{given.describe('override')} has no effect: replace KongIngress with KongUpstreamPolicy"
        )
    return replace(
        ref,
        host_header=ref.host_header or given.read("host-header", authority, draft.warn),
        balancing=balancing_of(view, draft, source),
    )


def _path(text: str) -> str:
    if "//" in text or not re.fullmatch(r"/([A-Za-z0-9._~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})*", text):
        raise ValueError("a URL path that starts with / and has no empty segment")
    return text


def authority(text: str) -> str:
    host, colon, port = text.partition(":")
    try:
        return hostname(host) + (f":{integer(1, 65535)(port)}" if colon else "")
    except ValueError:
        raise ValueError("a host name, with or without a port") from None
