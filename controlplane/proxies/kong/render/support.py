"""What a Kong cannot be given, found before a push and said in a sentence for the object's owner."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from urllib.parse import unquote_to_bytes

import orjson

from controlplane.model.backends import Service, Upstream
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.origin import Origin
from controlplane.model.plugins import OWN_PLUGIN, Consumer, Plugin, Vault
from controlplane.model.routes import FieldMatch, Handling, HeaderChanges, Route, StreamRoute
from controlplane.model.tls import Listener, Sni
from controlplane.proxies.kong.render.entities import CREDENTIAL_SECTIONS, MAX_TIMEOUT_MS
from controlplane.proxies.kong.render.expressions import is_early
from controlplane.proxies.kong.render.filters import CORS_METHODS, filters_of, runs
from controlplane.proxies.kong.render.kic import matches as kic
from controlplane.proxies.kong.render.order import MAX_PATH_LENGTH, MAX_WILDCARD_LABELS
from controlplane.proxies.kong.render.paths import any_regex, path_regex
from controlplane.proxies.kong.render.plugins import COMBINABLE
from controlplane.proxies.kong.render.regexes import header_regex_fault, path_regex_fault, regex_fault

Faults = Iterator[str]

REMEDY = "the fleetgate plugin for Kong would cure this"

_LABEL = r"[A-Za-z0-9_](?:[A-Za-z0-9_-]*[A-Za-z0-9_])?"
_HOST = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_HOST_PATTERN = re.compile(rf"(?:\*\.)?{_HOST.pattern}")
_KICS_HOST_PATTERN = re.compile(rf"{_HOST_PATTERN.pattern}|{_HOST.pattern}\.\*")
_HOST_AND_PORT = re.compile(rf"{_HOST.pattern}(?::[0-9]{{1,5}})?")
_TARGET = re.compile(rf"{_HOST.pattern}\.?|[0-9A-Fa-f:.]+")
_NAME = re.compile(r"[A-Za-z0-9._~\x80-\U0010ffff-]+")
_TAG = re.compile(r"[^\x00-\x1f\x7f,/]+")
_METHOD = re.compile("[A-Z]+")
_HEADER_NAME = re.compile("[A-Za-z0-9_-]+")
_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_QUERY_NAME = re.compile("[A-Za-z0-9_.]+")
_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]+")
_SERVICE_PATH = re.compile(r"(?!.*//)/(?:[A-Za-z0-9._~/:@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*")
_BAD_REGEX = "is not a regular expression that Kong can run"
_SERVICE_PROTOCOLS = ("http", "https", "grpc", "grpcs", "h2c", "tcp", "tls", "udp")


def unsupported(dialect: Dialect, entity: Entity) -> str | None:
    return next(_faults(dialect, entity), None)


def _faults(dialect: Dialect, entity: Entity) -> Faults:
    if not isinstance(entity, Sni | Listener) and entity.origin.tags:
        yield from _tags(entity.origin)
    match entity:
        case Route():
            yield from _unless(_NAME, "route name", entity.name)
            yield from _match(dialect, entity)
            yield from _handling(entity.handling)
            for choice in entity.choices:
                yield from _handling(choice.handling)
            yield from _filters(dialect, entity)
        case StreamRoute():
            yield from _stream_route(dialect, entity)
        case Service():
            yield from _service(dialect, entity)
        case Upstream():
            yield from _upstream(entity)
        case Consumer():
            yield from _consumer(dialect, entity)
        case Plugin():
            yield from _plugins(dialect, [entity])
        case Vault():
            yield from _unless(re.compile("[a-z][a-z0-9-]*[a-z0-9]"), "vault prefix", entity.name)
        case Sni() if entity.name != "*":
            yield from _unless(_HOST_PATTERN, "TLS host", entity.name)
    if isinstance(entity, Route | StreamRoute | Service | Consumer) and entity.plugins:
        yield from _plugins(dialect, entity.plugins)


def _unless(allowed: re.Pattern[str], what: str, *texts: str) -> Faults:
    for text in texts:
        if not allowed.fullmatch(text):
            yield f"Kong does not accept the {what} {_shown(text)}."


def _outside(low: int, high: int, what: str, *numbers: int | None) -> Faults:
    for number in numbers:
        if number is not None and not low <= number <= high:
            yield f"Kong needs {what} to be from {low} to {high}, not {number}."


def _shown(text: str) -> str:
    return repr(text if len(text) <= 100 else f"{text[:100]}...")


def _tags(origin: Origin) -> Faults:
    return _unless(_TAG, "tag", *origin.tags)


def _match(dialect: Dialect, route: Route) -> Faults:
    match = route.match
    hosts = (match.host, *match.except_hosts)
    yield from _unless(
        _KICS_HOST_PATTERN if route.kic else _HOST_PATTERN, "host", *[host.name for host in hosts if host]
    )
    if match.host and match.host.is_wildcard:
        yield from _outside(1, MAX_WILDCARD_LABELS, "the labels after a wildcard", match.host.name.count("."))
    if match.snis:
        yield from _snis(dialect, match.snis)
    if match.methods:
        yield from _unless(_METHOD, "method", *match.methods)
    if route.grpc and match.methods and dialect.router != "expressions":
        yield f"Kong's {dialect.router} router cannot match the method of a gRPC request."
    yield from _path(dialect, route)
    for header in match.headers:
        yield from _unless(_HEADER_NAME, "header name", header.name)
        yield from _values(dialect, "header", header)
    if is_early(dialect):
        yield from _early_expression(dialect, route)
    if dialect.router == "expressions":
        for parameter in match.query:
            yield from _unless(_QUERY_NAME, "query parameter name", parameter.name)
            yield from _values(dialect, "query parameter", parameter)
        return
    names = [header.name for header in match.headers]
    if match.query:
        yield f"Kong's {dialect.router} router cannot match query parameters; the expressions router can."
    if "host" in names or len(set(names)) < len(names):
        yield f"Kong's {dialect.router} router cannot match the Host header, or one header twice."


def _early_expression(dialect: Dialect, route: Route) -> Faults:
    match = route.match
    if match.query and not dialect.knows_queries:
        yield "Kong 3.4.0 cannot match query parameters; 3.4.1 and later can."
    if route.kic:
        return
    if any(header.name == "host" for header in match.headers):
        yield "Before 3.6, Kong's expressions router cannot match the Host header."
    # It would forward another listener's requests, and so could pass by a guard.
    if route.service and (match.ports or match.except_hosts) and not runs(dialect, "pre-function"):
        yield "Before 3.6, Kong's expressions router needs Lua in pre-function to keep to a route's listener."


def _path(dialect: Dialect, route: Route) -> Faults:
    kind, value = route.match.path
    for pattern, cause in kic.regex_faults(dialect, route) if route.kic else ():
        yield f"The path {_shown(pattern)} {_BAD_REGEX}: {cause}."
    if kind == "regex":
        if route.kic:
            return
        if fault := path_regex_fault(dialect.router, value, path_regex(route)):
            yield f"The path {_shown(value)} {_BAD_REGEX}: {fault}."
    elif len(value) > MAX_PATH_LENGTH:
        yield f"The path {_shown(value)} is longer than {MAX_PATH_LENGTH} characters."
    elif not value.startswith("/") or not _is_text(value):
        yield f"The path {_shown(value)} must start with a slash, and decode to UTF-8 text with no NUL."


def _is_text(path: str) -> bool:
    try:
        return "\0" not in unquote_to_bytes(path).decode()
    except UnicodeError:
        return False


def _values(dialect: Dialect, what: str, match: FieldMatch) -> Faults:
    if not match.values or any("\0" in value for value in match.values):
        yield f"The match on the {what} {_shown(match.name)} needs a value with no NUL character."
    elif match.regex:
        check = header_regex_fault if what == "header" else regex_fault
        for pattern in dict.fromkeys((*match.values, any_regex(match.values))):
            if fault := check(dialect.router, pattern):
                yield f"The {what} match {_shown(pattern)} {_BAD_REGEX}: {fault}."


def _snis(dialect: Dialect, snis: tuple[str, ...]) -> Faults:
    yield from _unless(_HOST_PATTERN, "server name", *snis)
    has_wildcards = dialect.router == "expressions" or (
        dialect.router == "traditional_compatible" and not dialect.is_before(3, 7)
    )
    if not has_wildcards and any(sni.startswith("*") for sni in snis):
        yield f"This Kong's {dialect.router} router cannot match a wildcard server name."


def _handling(handling: Handling) -> Faults:
    if handling.request_headers:
        yield from _header_changes(handling.request_headers, _HEADER_NAME)
    if changes := handling.response_headers:
        yield from _header_changes(changes, _TOKEN)
        if any(value.startswith(":") for _, value in changes.set + changes.add):
            yield "Kong cannot give a response header a value that starts with a colon."
    if handling.rewrite_host is not None:
        yield from _unless(_HOST_AND_PORT, "rewritten host", handling.rewrite_host)
    if redirect := handling.redirect:
        yield from _unless(_HOST, "redirect host", *filter(None, [redirect.host]))
        yield from _unless(re.compile("https?"), "redirect scheme", *filter(None, [redirect.scheme]))
        yield from _outside(1, 65535, "a redirect's port", redirect.port)
        yield from _outside(300, 399, "a redirect's status", redirect.status)
    for change in (handling.rewrite_path, redirect.path if redirect else None):
        if change and change.type != "template" and (path := "".join(map(str, change.parts)))[:1] not in "/":
            yield f"The replacement path {_shown(path)} must start with a slash."
    if cors := handling.cors:
        yield from _unless(_TOKEN, "CORS header name", *cors.headers, *cors.expose_headers)
        yield from _unless(re.compile("|".join((r"\*", *CORS_METHODS))), "CORS method", *cors.methods)
        yield from _unless(re.compile(r"\*|[a-z]+://[!-~]+"), "CORS origin", *cors.origins)
    buffering = handling.request_buffering, handling.response_buffering
    if handling.retry and handling.retry.codes and False in buffering:
        yield "Kong cannot retry by status on a route that turns buffering off."
    if handling.https_redirect_status not in (None, 301, 302, 307, 308, 426):
        yield f"Kong cannot redirect to HTTPS with the status {handling.https_redirect_status}."


def _header_changes(changes: HeaderChanges, names: re.Pattern[str]) -> Faults:
    pairs = changes.set + changes.add
    yield from _unless(names, "header name", *(name for name, _ in pairs), *changes.remove)
    yield from _unless(_HEADER_VALUE, "header value", *(value for _, value in pairs))


def _filters(dialect: Dialect, route: Route) -> Faults:
    for name, config in filters_of(dialect, route).items():
        is_lua = name.endswith("-function") or (
            name == "request-transformer" and b"$(" in orjson.dumps(config)
        )
        if name != OWN_PLUGIN and not dialect.has_plugin(name):
            remedy = f"; {REMEDY}" if name.endswith("-function") else ""
            yield f"This route needs Kong's {name} plugin, which the proxy does not have{remedy}."
        elif is_lua and not dialect.runs_lua:
            cause = f"This route needs Lua in Kong's {name} plugin, and the proxy has untrusted_lua off"
            yield f"{cause}; {REMEDY}."
        elif name not in COMBINABLE and any(each.name == name and each.enabled for each in route.plugins):
            yield f"This route has both a filter and a plugin for {name}; keep one."


def _stream_route(dialect: Dialect, route: StreamRoute) -> Faults:
    yield from _unless(_NAME, "route name", route.name)
    yield from _snis(dialect, route.snis)
    yield from _outside(1, 65535, "a port", *route.ports)
    if route.snis and not route.protocol.startswith("tls"):
        yield f"Kong cannot match a server name on {route.protocol}."
    needs_name = route.protocol == "tls_passthrough" or not route.ports
    if dialect.router != "expressions" and needs_name and not route.snis:
        yield f"Kong's {dialect.router} router needs a host name for this {route.protocol} route."


def _service(dialect: Dialect, service: Service) -> Faults:
    yield from _unless(_NAME, "service name", service.name)
    yield from _unless(_HOST, "upstream name", service.upstream)
    if service.protocol not in _SERVICE_PROTOCOLS:
        yield f"Open-source Kong cannot speak {_shown(service.protocol)} to a backend."
    if service.path is not None:
        yield from _unless(_SERVICE_PATH, "backend path", service.path)
    timeouts = (service.connect_timeout_ms, service.read_timeout_ms, service.write_timeout_ms)
    yield from _outside(0, MAX_TIMEOUT_MS, "a timeout in milliseconds", *timeouts)
    yield from _outside(0, 32767, "retries", service.retries)
    yield from _outside(0, 65535, "a port", service.port)
    yield from _outside(0, 64, "the TLS verification depth", service.tls_verify_depth)
    if service.protocol == "grpcs" and (service.tls_verify or service.client_certificate):
        cause = "Kong can neither verify a gRPC backend's certificate nor present one to it"
        if not service.tls_server_name:
            yield f"{cause}."
        elif not dialect.is_live:
            yield f"{cause}; {REMEDY}."
    if service.protocol == "tls" and service.tls_names:
        yield "Kong cannot check the subjectAltNames of a stream's backend."


def _upstream(upstream: Upstream) -> Faults:
    yield from _unless(_HOST, "upstream name", upstream.name)
    if upstream.host_header is not None:
        yield from _unless(_HOST_AND_PORT, "host header", upstream.host_header)
    for target in upstream.targets:
        yield from _unless(_TARGET, "backend address", target.host)
        yield from _outside(0, 65535, "an endpoint's port and weight", target.port, target.weight)


def _consumer(dialect: Dialect, consumer: Consumer) -> Faults:
    for credential in consumer.credentials:
        if credential.type not in CREDENTIAL_SECTIONS or not dialect.has_plugin(credential.type):
            yield f"This Kong has no plugin for credentials of the type {_shown(credential.type)}."


def _plugins(dialect: Dialect, plugins: Sequence[Plugin]) -> Faults:
    # A plugin has a copy for each of its consumers, and one check does for all.
    for (origin, name, instance_name), _ in groupby(plugins, attrgetter("origin", "name", "instance_name")):
        yield from _tags(origin)
        if not dialect.has_plugin(name):
            yield f"{origin.key} needs the plugin {_shown(name)}, which Kong does not have."
        if instance_name:
            yield from _unless(_NAME, "plugin instance name", instance_name)
    for name, _consumer_name in _repeated(map(attrgetter("name", "consumer"), plugins)):
        yield f"Two {name} plugins are attached in one place, and Kong runs only one."


def _repeated(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for pair, count in Counter(pairs).items() if count > 1]
