"""Everything but routes, with Kong's defaults left out.

Entities are flat and have explicit ids: Kong reports errors in nested ones without tags, or blames another.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from controlplane.model.backends import Service, Target, Upstream
from controlplane.model.entity import Entity
from controlplane.model.ids import entity_id
from controlplane.model.plugins import Consumer, Plugin, Vault
from controlplane.model.tls import CaCertificate, Certificate, Sni
from controlplane.proxies.kong.render.context import MASK, Context, Item
from controlplane.proxies.kong.render.identity import tags_of
from controlplane.proxies.kong.render.plugins import plugin_items

# A credential type is also the name of the plugin that stores it.
CREDENTIAL_SECTIONS = {
    "acl": "acls",
    "basic-auth": "basicauth_credentials",
    "hmac-auth": "hmacauth_credentials",
    "jwt": "jwt_secrets",
    "key-auth": "keyauth_credentials",
    "oauth2": "oauth2_credentials",
}
MAX_TIMEOUT_MS = 2**31 - 2


def entity_items(context: Context, entity: Entity) -> Iterator[Item]:
    match entity:
        case Service():
            yield from _service(context, entity)
        case Upstream():
            yield from _upstream(entity)
        case Consumer():
            yield from _consumer(context, entity)
        case Plugin():
            yield from plugin_items(context, [entity], {})
        case Certificate(name, origin, chain, key):
            pair = {"cert": MASK, "key": MASK} if context.redact else {"cert": chain, "key": key.value}
            yield Item("certificates", {"id": name, **pair, "tags": tags_of(origin)})
        case Sni(name, certificate) if context.find(Certificate, certificate):
            yield Item("snis", {"id": entity_id("snis", name), "name": name, "certificate": certificate})
        case CaCertificate(name, origin, pem):
            cert = MASK if context.redact and origin.key.kind == "Secret" else pem
            yield Item("ca_certificates", {"id": name, "cert": cert, "tags": tags_of(origin)})
        case Vault(prefix, origin, backend, config, description):
            fields = {"id": entity_id("vaults", prefix), "name": backend, "prefix": prefix}
            extra = _given(config=orjson.Fragment(config or "{}"), description=description or None)
            yield Item("vaults", {**fields, **extra, "tags": tags_of(origin)})


def _service(context: Context, service: Service) -> Iterator[Item]:
    fields = service_fields(service)
    if service.protocol in ("https", "tls"):
        fields |= tls_fields(context, service)
    yield Item("services", fields | {"tags": tags_of(service.origin)})
    yield from plugin_items(context, service.plugins, {"service": service.name})


def service_fields(service: Service) -> dict[str, Any]:
    # nginx speaks cleartext HTTP/2 to a backend only through its gRPC module, which carries any request.
    protocol = "grpc" if service.protocol == "h2c" else service.protocol
    return _given(
        id=entity_id("services", service.name),
        name=service.name,
        host=service.upstream,
        protocol=_unless(protocol, "http"),
        port=_unless(service.port, 80),
        path=_unless(service.path, "/") if protocol in ("http", "https") else None,
        connect_timeout=_timeout(service.connect_timeout_ms),
        read_timeout=_timeout(service.read_timeout_ms),
        write_timeout=_timeout(service.write_timeout_ms),
        retries=_unless(service.retries, 5),
    )


def tls_fields(context: Context, service: Service) -> dict[str, Any]:
    certificate = service.client_certificate
    return _given(
        client_certificate=certificate if certificate and context.find(Certificate, certificate) else None,
        tls_verify=service.tls_verify,
        tls_verify_depth=service.tls_verify_depth,
        ca_certificates=service.ca_certificates or None,
    )


def _upstream(upstream: Upstream) -> Iterator[Item]:
    upstream_id = entity_id("upstreams", upstream.name)
    fields = orjson.loads(upstream.balancing) if upstream.balancing else {}
    # Kong reads these as nginx's variables, where a dash finds nothing and sends every request to one pod.
    for name in ("hash_on_header", "hash_fallback_header"):
        if name in fields:
            fields[name] = fields[name].lower().replace("-", "_")
    fields |= _given(id=upstream_id, name=upstream.name, host_header=upstream.host_header)
    yield Item("upstreams", fields | {"tags": tags_of(upstream.origin)})
    for target in upstream.targets:
        address = _address(target)
        target_id = entity_id("targets", f"{upstream.name}:{address}")
        weight = _unless(target.weight, 100)
        yield Item("targets", _given(id=target_id, upstream=upstream_id, target=address, weight=weight))


def _consumer(context: Context, consumer: Consumer) -> Iterator[Item]:
    consumer_id = entity_id("consumers", consumer.name)
    fields = _given(id=consumer_id, username=consumer.username or None, custom_id=consumer.custom_id or None)
    yield Item("consumers", fields | {"tags": tags_of(consumer.origin)})
    for credential in dict.fromkeys(consumer.credentials):
        section = CREDENTIAL_SECTIONS[credential.type]
        values = orjson.loads(credential.fields.value)
        # Tagged as the consumer, which is the object that can be told of a rejection.
        tags = [*tags_of(consumer.origin), f"k8s-secret:{credential.origin.key.name}"]
        own = {"id": entity_id(section, f"{consumer.name}:{credential.origin.key}"), "consumer": consumer_id}
        yield Item(
            section, (dict.fromkeys(values, MASK) if context.redact else values) | own | {"tags": tags}
        )
    yield from plugin_items(context, consumer.plugins, {"consumer": consumer.name})


def _address(target: Target) -> str:
    return f"[{target.host}]:{target.port}" if ":" in target.host else f"{target.host}:{target.port}"


def _timeout(milliseconds: int | None) -> object:
    """Zero is no limit, for which Kong has no value."""
    return MAX_TIMEOUT_MS if milliseconds == 0 else _unless(milliseconds, 60_000)


def _unless(value: object, default: object) -> object:
    return None if value == default else value


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
