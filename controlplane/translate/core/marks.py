"""Marks: digests of an entity's content. They are stored, so they must outlive changes to the model.

The text that is digested names a class and its fields as the table here does, whatever the code calls the
class. A field that is not in the table counts only while it differs from its default, so adding one changes
no stored mark. No Secret's value is part of it.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from controlplane.model import backends, plugins, routes, tls
from controlplane.model.origin import Origin, Sensitive
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Backend, Placement, UpstreamRef

# A label, then the fields that are always written. Never add to a line.
_FORMS: Mapping[type, str] = {
    Key: "Key kind namespace name",
    Origin: "Origin key uid tags",
    Sensitive: "Sensitive",
    Placement: "Placement fleet entities upstreams",
    UpstreamRef: "UpstreamRef name origin backends host_header balancing",
    Backend: "Backend namespace service port weight protocol",
    backends.Service: "Service name origin upstream port protocol path connect_timeout_ms read_timeout_ms "
    "write_timeout_ms retries client_certificate tls_verify tls_verify_depth tls_server_name "
    "ca_certificates plugins",
    backends.Target: "Target host port weight",
    backends.Upstream: "Upstream name origin targets host_header balancing",
    plugins.Plugin: "Plugin name origin config public_config protocols enabled instance_name consumer",
    plugins.Credential: "Credential type origin fields",
    plugins.Consumer: "Consumer name origin username custom_id credentials plugins",
    plugins.Vault: "Vault name origin backend config description",
    routes.Host: "Host name one_label",
    routes.Path: "Path type value",
    routes.FieldMatch: "FieldMatch name values regex",
    routes.Match: "Match host path methods headers query snis schemes ports except_hosts",
    routes.HeaderChanges: "HeaderChanges set add remove",
    routes.PathChange: "PathChange type parts",
    routes.Redirect: "Redirect status scheme host port path",
    routes.Cors: "Cors origins methods headers expose_headers credentials max_age",
    routes.Handling: "Handling request_headers response_headers rewrite_host rewrite_path redirect cors "
    "timeout_ms https_redirect_status strip_path preserve_host request_buffering response_buffering "
    "path_handling",
    routes.Route: "Route name origin match precedence service handling plugins grpc failing_share "
    "regex_priority share",
    routes.StreamRoute: "StreamRoute name origin protocol precedence service ports snis plugins",
    tls.Listener: "Listener port protocol client_authorities client_optional",
    tls.HttpsHost: "HttpsHost port hostname origin",
    tls.Certificate: "Certificate name origin chain key",
    tls.Sni: "Sni name certificate",
    tls.CaCertificate: "CaCertificate name origin pem",
}


def mark_of(part: object, version: str = "") -> str:
    """The owner's version stands in for Secrets' values, in the parts that have one owner."""
    owned = isinstance(part, routes.Route | routes.StreamRoute | plugins.Consumer)
    return hashlib.sha256(_text((part, version if owned else "")).encode()).hexdigest()[:12]


def _text(value: Any) -> str:
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if type(value) is tuple:
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_text, value)))}}}"
    label, always, defaults = _form(value.__class__)
    names = [*always, *(name for name, default in defaults if getattr(value, name) != default)]
    return f"{label}({', '.join(f'{name}={_text(getattr(value, name))}' for name in names)})"


@cache
def _form(type_: Any) -> tuple[str, list[str], list[tuple[str, object]]]:
    """The label, the fields that are always written, and the others with their defaults."""
    label, *always = _FORMS.get(type_, "").split(" ")
    if dataclasses.is_dataclass(type_):
        # What does not print is a Secret's value, or follows from the other fields.
        defaults = {each.name: each.default for each in dataclasses.fields(type_) if each.repr}
    else:
        defaults = dict.fromkeys(type_._fields, dataclasses.MISSING) | type_._field_defaults
    return label, always, [(name, defaults[name]) for name in sorted(defaults.keys() - always)]
