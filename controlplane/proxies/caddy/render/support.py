"""What Caddy cannot serve. It takes or refuses a config whole, so whatever it would refuse is found here."""

import functools
import re
from collections.abc import Iterable, Iterator

import re2

from controlplane.model.backends import Service, Upstream
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer, Plugin, Vault
from controlplane.model.regexes.syntax import unbuilt
from controlplane.model.routes import FieldMatch, Handling, HeaderChanges, Match, Route, StreamRoute
from controlplane.model.tls import CaCertificate, Certificate, Listener, Sni

TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
HOST = re.compile(r"[A-Za-z0-9_.:-]+")

_HOSTNAME = re.compile(r"(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*\.?")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# RE2 has `\C`, and may know scripts and group names that Go's regexp does not.
_NOT_IN_GO = re.compile(r"(?<!\\)(?:\\\\)*(?:\\C|\\[pP]\{\^?\w{3}|\(\?P?<\w*[^\w>])", re.ASCII)
_LONGEST_TEXT = 16_384
_LONGEST_REGEX = 4096
_MOST_GROUPS = 100
_LARGEST_NUMBER = 2**31 - 1
_PROTOCOLS = ("http", "https", "grpc", "grpcs", "h2c")


def unsupported(dialect: Dialect, entity: Entity) -> str | None:
    return refusal(entity)


def refusal(entity: Entity) -> str | None:
    return next(_refusals(entity), None)


def _refusals(entity: Entity) -> Iterator[str]:
    match entity:
        case Route():
            yield from _plugins(entity.plugins)
            yield from match_refusals(entity.match)
            yield from _handling(entity.handling)
        case Service():
            yield from _service(entity)
        case Upstream():
            if entity.host_header and not HOST.fullmatch(entity.host_header):
                yield f"{entity.host_header!r} is not a hostname"
            for target in entity.targets:
                if not HOST.fullmatch(target.host):
                    yield f"{target.host!r} is neither an address nor a DNS name"
        case Plugin():
            yield from _plugins([entity])
        case Sni() if entity.name != "*":
            yield from _hostname(entity.name)
        case Certificate():
            yield from _certificates(entity.chain, entity.key.value)
        case CaCertificate():
            yield from _certificates(entity.pem)
        case Listener():
            for pem in entity.client_authorities:
                yield from _certificates(pem)
        case StreamRoute():
            yield "Caddy does not proxy TCP, UDP or TLS streams"
        case Consumer():
            yield "Caddy has no consumers"
        case Vault():
            yield "Caddy has no vaults"


def match_refusals(match: Match) -> Iterator[str]:
    for host in (match.host, *match.except_hosts):
        if host:
            yield from _hostname(host.name)
    for name in match.snis:
        yield from _hostname(name.lower())
    yield from _text("the path", match.path.value)
    if match.path.type == "regex":
        yield from _regex(match.path.value)
    yield from _tokens("method", match.methods)
    for header in match.headers:
        yield from _field("header", header)
    for parameter in match.query:
        yield from _field("query parameter", parameter)


def _plugins(plugins: Iterable[Plugin]) -> Iterator[str]:
    for plugin in plugins:
        if plugin.enabled:
            yield f"Caddy cannot run the Kong plugin {plugin.name!r}"


def _service(service: Service) -> Iterator[str]:
    yield from _plugins(service.plugins)
    if service.protocol not in _PROTOCOLS:
        yield f"Caddy cannot speak {service.protocol} to a backend"
    if service.client_certificate:
        yield "Caddy cannot present a client certificate from a Secret, as it reads them only from files"
    if service.tls_verify and service.tls_verify_depth is not None:
        yield "Caddy cannot limit the depth of a backend's certificate chain"
    if service.tls_server_name and not HOST.fullmatch(service.tls_server_name):
        yield f"{service.tls_server_name!r} is not a server name"
    yield from _text("the service's path", service.path or "")
    yield from _numbers(
        service.connect_timeout_ms, service.read_timeout_ms, service.write_timeout_ms, service.retries
    )


def _handling(handling: Handling) -> Iterator[str]:
    redirect = handling.redirect
    for changes in (handling.request_headers, handling.response_headers):
        if changes:
            yield from _header_changes(changes)
    for host in (handling.rewrite_host, redirect and redirect.host):
        if host and not HOST.fullmatch(host):
            yield f"{host!r} is not a hostname"
    for change in (handling.rewrite_path, redirect and redirect.path):
        if change:
            yield from _text("the new path", "".join(map(str, change.parts)))
    if redirect and redirect.scheme not in (None, "http", "https"):
        yield f"a redirect cannot lead to the scheme {redirect.scheme!r}"
    if cors := handling.cors:
        yield from _tokens("CORS method or header", (*cors.methods, *cors.headers, *cors.expose_headers))
        yield from _text("a CORS origin", "".join(cors.origins))
    yield from _numbers(handling.timeout_ms)


def _header_changes(changes: HeaderChanges) -> Iterator[str]:
    for name, value in (*changes.set, *changes.add):
        yield from _tokens("header name", [name])
        yield from _text(f"the value of the header {name!r}", value)
    yield from _tokens("header name", changes.remove)
    for name in changes.remove:
        if name.strip("*") != name:
            yield f"Caddy would take the asterisk in the header name {name!r} for a wildcard"


def _field(kind: str, field: FieldMatch) -> Iterator[str]:
    yield from _tokens(f"{kind} name", [field.name])
    for value in field.values:
        yield from _text(f"the value of the {kind} {field.name!r}", value)
        if field.regex:
            yield from _regex(value)


def _hostname(name: str) -> Iterator[str]:
    if len(name) > 255 or not _HOSTNAME.fullmatch(name):
        yield f"{name!r} is not a hostname"
    for label in name.split("."):
        if label.startswith("xn--") and not _is_punycode(label.removeprefix("xn--")):
            yield f"the hostname {name!r} is not valid Punycode"


def _is_punycode(text: str) -> bool:
    try:
        decoded = text.encode().decode("punycode")
    except UnicodeError:
        return False
    return not (decoded.isascii() or _CONTROL.search(decoded)) and decoded.encode("punycode") == text.encode()


def _tokens(what: str, tokens: Iterable[str]) -> Iterator[str]:
    for token in tokens:
        if not TOKEN.fullmatch(token):
            yield f"{token!r} is not a valid {what}"


def _text(what: str, text: str) -> Iterator[str]:
    if _CONTROL.search(text):
        yield f"{what} has a control character"
    if len(text) > _LONGEST_TEXT:
        yield f"{what} is longer than {_LONGEST_TEXT} characters"


def _numbers(*numbers: int | None) -> Iterator[str]:
    for number in numbers:
        if number and not 0 <= number <= _LARGEST_NUMBER:
            yield f"{number} is out of range for a timeout or a number of retries"


def _regex(regex: str) -> Iterator[str]:
    if len(regex) > _LONGEST_REGEX or regex.count("(") > _MOST_GROUPS:
        yield f"a regex has more than {_LONGEST_REGEX} characters or {_MOST_GROUPS} groups"
    options = re2.Options()
    options.log_errors = False
    try:
        # Alone and enclosed, so that it can neither close our bracket nor swallow it.
        re2.compile(unbuilt(regex), options)
        re2.compile(unbuilt(f"(?:{regex})"), options)
    except re2.error:
        yield f"the regex {regex!r} is not in RE2 syntax, which Caddy needs"
    if _NOT_IN_GO.search(regex):
        yield f"the regex {regex!r} uses \\C, a Unicode script or a group name that Caddy may lack"


def _certificates(chain: str, key: str | None = None) -> Iterator[str]:
    if cause := _certificate_refusal(chain, served=key is not None):
        yield cause
    if key and "ENCRYPTED" in key:
        yield "Caddy cannot use an encrypted private key"


@functools.lru_cache(maxsize=256)  # A CA certificate is looked at whenever its services' endpoints change.
def _certificate_refusal(chain: str, *, served: bool) -> str | None:
    from controlplane.proxies.caddy.render import x509

    return x509.refusal(chain, served=served)
