"""Annotations of other controllers, and Kong's outdated ones, that would guard or reroute requests.

None is honoured. Only its name is kept, and whether it limits access: values may be secret or huge.
"""

import re
from typing import Literal, NamedTuple

# What stands in for a value. Reducing either again gives the same, so stored revisions read back alike.
LIMITS_ACCESS = "(limits access)"
IS_SET = "(is set)"

Purpose = Literal["login", "addresses", "access", "canary", "regex", "other"]


class Foreign(NamedTuple):
    purpose: Purpose
    instead: str

    @property
    def limits_access(self) -> bool:
        return self.purpose in ("login", "addresses", "access")


_CONTROLLERS = re.compile(
    r"([a-z]+\.)?ingress\.kubernetes\.io|nginx\.(org|com)|haproxy\.(org|com|router\.openshift\.io)"
    r"|haproxy-ingress\.github\.io|k8s\.apisix\.apache\.org|projectcontour\.io|ingress\.cilium\.io"
    r"|higress\.io|zalando\.org|ingress\.(citrix\.com|pomerium\.io)"
)
_PLUGIN = "named in konghq.com/plugins"
_SNIPPET = Foreign("other", f"KongPlugins, {_PLUGIN}")
_HTTPS_ONLY = Foreign("other", "konghq.com/protocols: https, with konghq.com/https-redirect-status-code")
_ADDRESSES = Foreign("addresses", f"an ip-restriction plugin, {_PLUGIN}")
# By the part of the name after the slash, which controllers largely share.
_MEANINGS = {
    "auth-type|auth-secret|basic-auth-secret|auth-url|auth-uri|oauth|jwt-key|jwt-token|allowed_users"
    "|allowed_domains|allow_any_authenticated_user": Foreign(
        "login", f"an authentication plugin such as basic-auth or jwt, {_PLUGIN}"
    ),
    "auth-tls-secret|auth-tls-verify-client|client-ca": Foreign(
        "access", "client certificate validation on a Gateway"
    ),
    "(white|allow)-?list(-source-range)?|ip[_-](white|allow)list|inbound-cidrs": _ADDRESSES,
    "(black|deny|block)-?list(-source-range)?": _ADDRESSES,
    "http-(allow|block)-methods": Foreign("other", "konghq.com/methods"),
    "(configuration|server|location|auth|stream|modsecurity|backend-config)-snippets?|config-backend"
    "|router.middlewares|policies|skipper-filter|plugin-config-name|enable-modsecurity|waf|policy"
    "|app-protect-enable": _SNIPPET,
    "limit-(rps|rpm|connections)|limit-req-rate|rate-limit(-requests)?": Foreign(
        "other", f"a rate-limiting plugin, {_PLUGIN}"
    ),
    "enable-cors|cors-enable": Foreign("other", f"a cors plugin, {_PLUGIN}"),
    "(force-)?ssl-redirect|redirect-to-https|force-https|http-to-https|router.tls": _HTTPS_ONLY,
    "canary": Foreign("canary", "an HTTPRoute with weighted backendRefs or header matches"),
    "use-regex|path-regex": Foreign("regex", "a path that starts with /~, of type ImplementationSpecific"),
    "rewrite-target(-regex)?|rewrites|path-rewrite|backend-path-prefix": Foreign(
        "regex", "konghq.com/strip-path, konghq.com/rewrite or an HTTPRoute's URLRewrite filter"
    ),
    "(permanent|temporal|request|from-to-www|http)-redirect|redirect-(to|regex|from)|app-root": Foreign(
        "other", "an HTTPRoute's RequestRedirect filter"
    ),
    "backend-protocol|secure-backends|(ssl|grpc)-services|server-ssl|upstream-scheme|service.serversscheme"
    "|proxy-ssl-(secret|verify)": Foreign(
        "other", "konghq.com/protocol on the Service, with konghq.com/tls-verify or konghq.com/client-cert"
    ),
    "ssl-passthrough|tls-passthrough": Foreign("other", "a TLSRoute on a Passthrough listener"),
    "upstream-vhost|set-host": Foreign(
        "other", "konghq.com/host-header on the Service, with konghq.com/preserve-host: false"
    ),
    "server-alias": Foreign("other", "konghq.com/host-aliases"),
    "affinity|upstream-hash-by|sticky-cookie-services|cookie-persistence|service.sticky.cookie": Foreign(
        "other", "a KongUpstreamPolicy with hashOn"
    ),
    "default-backend|mirror-target|route-acl|skipper-predicate|router.entrypoints": Foreign(
        "other", "an HTTPRoute, where it can say the same"
    ),
}
_PATTERNS = [(re.compile(names), meaning) for names, meaning in _MEANINGS.items()]
_WHOLE_NAMES = {
    "plugins.konghq.com": Foreign("other", "konghq.com/plugins"),
    "configuration.konghq.com": Foreign("other", "konghq.com/ annotations and a KongUpstreamPolicy"),
    **{
        f"configuration.konghq.com/{name}": Foreign("other", f"konghq.com/{name}")
        for name in ("protocol", "protocols", "client-cert")
    },
}
_HONOURED = "ingress.kubernetes.io/force-ssl-redirect"
_OFF = ("", "false", "off", "none", "optional", "optional_no_ca")
_EVERY_IPV4_ADDRESS = re.compile(r"(?<![^\s,])0\.0\.0\.0/0(?![^\s,])")
_ACCESS_DIRECTIVE = re.compile(
    r"\b(deny|auth_basic|auth_request|auth_jwt|access_by_lua\w*|limit_except|ssl_verify_client)\s"
    r"|\binternal;|\breturn\s+(40[1345]|444)\b|\bhttp-request\s+(auth|reject|silent-drop)\b"
)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)


def meaning_of(name: str, value: str) -> Foreign | None:
    """None for an annotation that would neither guard nor reroute."""
    if name == "kubernetes.io/ingress.allow-http":
        return _HTTPS_ONLY if value in ("false", IS_SET) else None
    meaning = _by_name(name)
    if meaning is None or value.strip().lower() in _OFF:
        return None
    if meaning.purpose == "addresses" and _lets_everyone_in(name, value):
        return None
    if meaning is _SNIPPET and (value == LIMITS_ACCESS or _ACCESS_DIRECTIVE.search(_COMMENT.sub("", value))):
        return meaning._replace(purpose="access")
    return meaning


def reduced(name: str, value: object) -> str | None:
    """What is kept of the value, if the annotation is kept at all."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if value is None or (meaning := meaning_of(name, text)) is None:
        return None
    return LIMITS_ACCESS if meaning.limits_access else IS_SET


def _by_name(name: str) -> Foreign | None:
    prefix, _, rest = name.partition("/")
    if name != _HONOURED and _CONTROLLERS.fullmatch(prefix):
        return next((meaning for pattern, meaning in _PATTERNS if pattern.fullmatch(rest)), None)
    return _WHOLE_NAMES.get("plugins.konghq.com" if name.endswith(".plugin.konghq.com") else name)


def _lets_everyone_in(name: str, ranges: str) -> bool:
    is_deny_list = any(word in name.partition("/")[2] for word in ("black", "deny", "block"))
    return not is_deny_list and _EVERY_IPV4_ADDRESS.search(ranges) is not None
