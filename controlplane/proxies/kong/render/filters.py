"""A route's handling as configs of Kong's bundled plugins.

On a live Kong a part can go to our own plugin instead, as `(OWN_PLUGIN, {feature: settings})`. A route's
parts are joined into one instance, and each feature is a field of `plugin/schema.lua`.
Elsewhere Lua is the last resort. It is constant code, and users' text enters it through `lua_string` alone.
"""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from controlplane.model.dialect import Dialect
from controlplane.model.plugins import OWN_PLUGIN
from controlplane.model.routes import Cors, HeaderChanges, Host, Path, PathChange, Redirect, Route
from controlplane.proxies.kong.render.expressions import is_early
from controlplane.proxies.kong.render.fitting.shapes import Fitted
from controlplane.proxies.kong.render.quoting import lua_string, normal_path, regex_literal, template_literal

Config = dict[str, Any]

CORS_METHODS = ("GET", "HEAD", "PUT", "PATCH", "POST", "DELETE", "OPTIONS", "TRACE", "CONNECT")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_ECHO_METHOD = (
    'local asked = kong.request.get_header("Access-Control-Request-Method") '
    'if asked and kong.response.get_header("Access-Control-Allow-Methods") then '
    'kong.response.set_header("Access-Control-Allow-Methods", asked) end'
)


def runs(dialect: Dialect, function_plugin: str) -> bool:
    """Whether what we would write for that plugin can be done, by it or by our own."""
    return dialect.is_live or (dialect.runs_lua and dialect.has_plugin(function_plugin))


def filters_of(
    dialect: Dialect, route: Route, rewrite: tuple[str, Config] | None = None
) -> dict[str, Config]:
    """By plugin name. `rewrite` stands in for the usual one of the path."""
    handling = route.handling
    parts: list[tuple[str, Config]] = []
    if dialect.is_live:
        parts.append((OWN_PLUGIN, given({"refuse": _refusals(dialect, route)})))
    elif guard := _host_guard(dialect, route):
        parts.append(("pre-function", {"access": [guard]}))
    if handling.request_headers:
        parts.append(_request_headers(dialect, handling.request_headers))
    if handling.rewrite_host:
        host = f"host:{template_literal(handling.rewrite_host)}"
        parts.append(("request-transformer", {"replace": {"headers": [host]}}))
    if handling.rewrite_path:
        change = handling.rewrite_path
        parts.append(rewrite or path_rewrite(dialect, _uri(route, change), _path_parts(route, change)))
    if handling.response_headers:
        parts.append(("response-transformer", _header_changes(handling.response_headers)))
    if handling.cors:
        parts += _cors(dialect, handling.cors)
    if handling.redirect:
        parts.append(_redirect(dialect, route, handling.redirect))
    elif route.failing_share and route.service:
        parts.append(_failing_share(dialect, float(route.failing_share)))
    configs: dict[str, Config] = {}
    for name, config in parts:
        if config:
            configs[name] = combined(configs.get(name), config)
    return configs


def combined(first: Any, second: Any) -> Any:
    """Join lists, and let the second value win. A first of the wrong shape stays, for Kong to refuse."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: combined(first.get(name), value) for name, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return second if first is None or type(first) is type(second) else first


def given(config: Config) -> Config:
    return {name: value for name, value in config.items() if value}


def path_rewrite(dialect: Dialect, template: str, parts: list[Config]) -> tuple[str, Config]:
    """Both say the same. Kong takes a template only as untrusted Lua."""
    if dialect.is_live and "$(" in template:
        return OWN_PLUGIN, {"rewrite_path": [part for each in parts if (part := _kept(each))]}
    return "request-transformer", {"replace": {"uri": template}}


def _kept(part: Config) -> Config:
    """Group 0 is the whole match."""
    return {name: value for name, value in part.items() if value or name == "group"}


def path_change(route: Route, change: PathChange) -> Config:
    """For our own plugin."""
    text = url_path("".join(map(str, change.parts)))
    if change.type == "full":
        return {"text": text}
    return {"text": text.rstrip("/"), "replaces": prefix_bytes(route)}


def prefix_bytes(route: Route) -> int:
    return len(normal_path(route.match.path.value).rstrip("/").encode())


def own_header_changes(changes: HeaderChanges) -> Config:
    def named(pairs: tuple[tuple[str, str], ...]) -> list[Config]:
        return [{"name": name, "value": value} for name, value in pairs]

    return given({"set": named(changes.set), "add": named(changes.add), "remove": list(changes.remove)})


def _refusals(dialect: Dialect, route: Route) -> Config:
    """What `_host_guard` says in Lua, and the ports on which the client must have been validated."""
    match = route.match
    config: Config = {}
    if match.host and match.host.is_wildcard and match.host.one_label and dialect.router != "expressions":
        config["only_host"] = match.host._asdict()
    if isinstance(route, Fitted):
        places = [{"host": host._asdict(), "path": _own_path(path)} for host, path in route.refused]
        config |= {"places": places, "tls": route.refuses_tls, "only_ports": route.only_ports}
    if match.verified_ports:
        only_ports = config.get("only_ports") or sorted({port for _, port in match.ports})
        config |= {"only_ports": only_ports, "verified_ports": match.verified_ports}
    return given(config)


def _own_path(path: Path) -> Config:
    text = normal_path(path.value)
    return {"type": "starts_with" if (path.type, text) == ("prefix", "/") else path.type, "value": text}


def _failing_share(dialect: Dialect, share: float) -> tuple[str, Config]:
    if dialect.is_live:
        return OWN_PLUGIN, {"failing_share": share}
    fail = f"if math.random() < {share!r} then return kong.response.error(500) end"
    return "post-function", {"access": [fail]}


def _host_guard(dialect: Dialect, route: Route) -> str:
    """Turn away what the router cannot leave out of a route. Without Lua it is served."""
    host = route.match.host
    # The traditional routers isolate no listener. Where that would skip a guard, the route is `Fitted`.
    tests: list[str] = []
    if is_early(dialect):
        tests += map(_is_host, route.match.except_hosts)
        if route.match.ports:
            tests.append(_is_on_none(sorted({listened for _, listened in route.match.ports})))
    if host and host.is_wildcard and host.one_label and dialect.router != "expressions":
        tests.append(f"not ({_is_host(host)})")
    if isinstance(route, Fitted):
        tests += [f"{_is_host(host)} and {_is_path(path)}" for host, path in route.refused]
        if route.refuses_tls:
            tests.append('kong.request.get_scheme() == "https"')
        if route.only_ports:
            tests.append(_is_on_none(route.only_ports))
    if not tests or not runs(dialect, "pre-function"):
        return ""
    return (
        f"local host = kong.request.get_host() if {' or '.join(tests)} then "
        'return kong.response.error(404, "no Route matched with those values") end'
    )


def _is_on_none(ports: Iterable[int]) -> str:
    return " and ".join(f"kong.request.get_port() ~= {int(port)}" for port in ports)


def _is_host(host: Host) -> str:
    if not host.is_wildcard:
        return f"host == {lua_string(host.name)}"
    suffix = host.name[1:]
    found = 'host:match("%..*")' if host.one_label else f"host:sub({-len(suffix)})"
    return f"{found} == {lua_string(suffix)}"


def _is_path(path: Path) -> str:
    """`get_path` is decoded, as the router saw it."""
    text = normal_path(path.value)
    if path.type == "exact":
        return f"kong.request.get_path() == {lua_string(text)}"
    found = "kong.request.get_path()"
    if path.type == "prefix" and text != "/":
        found, text = f'({found} .. "/")', f"{text}/"
    return f"{found}:sub(1, {len(text.encode())}) == {lua_string(text)}"


def _header_changes(changes: HeaderChanges) -> Config:
    # `replace` touches only a header that is there, and `add` only one that is not.
    to_set = [f"{name}:{value}" for name, value in changes.set]
    to_append = [f"{name}:{value}" for name, value in changes.add]
    steps = {"remove": list(changes.remove), "replace": to_set, "add": to_set, "append": to_append}
    return {step: {"headers": headers} for step, headers in steps.items() if headers}


def _request_headers(dialect: Dialect, changes: HeaderChanges) -> tuple[str, Config]:
    def literal(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple((name.lower(), template_literal(value)) for name, value in pairs)

    if dialect.is_live and any(template_literal(value) != value for _, value in changes.set + changes.add):
        return OWN_PLUGIN, {"request_headers": own_header_changes(changes)}
    literals = HeaderChanges(literal(changes.set), literal(changes.add), changes.remove)
    return "request-transformer", _header_changes(literals)


def url_path(text: str) -> str:
    return quote(text, safe="/%:@!$&'()*+,;=")


def _uri(route: Route, change: PathChange) -> str:
    if change.type == "template":
        text = "".join(
            f'$(uri_captures[{part}] or "")' if isinstance(part, int) else _template_path(part)
            for part in change.parts
        )
        starts_with_slash = text.startswith(("/", '$("/'))
        return text if starts_with_slash else f"/{text}"
    path = "".join(map(str, change.parts))
    if change.type == "full":
        return _template_path(path) or "/"
    rest = '(uri_captures[1] or "")'
    if route.match.path.value == "/":
        rest = f'({rest} == "" and "" or "/" .. {rest})'
    if stem := path.rstrip("/"):
        return f"{_template_path(stem)}${rest}"
    return f'$({rest} == "" and "/" or {rest})'


def _path_parts(route: Route, change: PathChange) -> list[Config]:
    if change.type == "template":
        parts: list[Config] = [
            {"group": part} if isinstance(part, int) else {"text": url_path(part)} for part in change.parts
        ]
        starts_with_slash = str(next((part for part in change.parts if part != ""), "")).startswith("/")
        return parts if starts_with_slash else [{"text": "/"}, *parts]
    path = url_path("".join(map(str, change.parts)))
    if change.type == "full":
        return [{"text": path}]
    return prefix_parts(route, path.rstrip("/"))


def prefix_parts(route: Route, stem: str, *, even_empty: bool = False) -> list[Config]:
    """The regex's first group is the rest of the path, which under the root lacks its slash."""
    slash = "/" if route.match.path.value == "/" else ""
    return [
        {"text": stem},
        {"group": 1, "text": slash, "otherwise": "" if stem else "/", "even_empty": even_empty},
    ]


def _template_path(text: str) -> str:
    # A final `$` is quoted too: the next part may start with a bracket.
    path = url_path(text)
    return f"$({lua_string(path)})" if "$(" in path or path.endswith("$") else path


def _redirect(dialect: Dialect, route: Route, redirect: Redirect) -> tuple[str, Config]:
    match, change = route.match, redirect.path
    scheme = redirect.scheme or (match.schemes[0] if len(match.schemes) == 1 else None)
    host = redirect.host or (match.host.name if match.host and not match.host.is_wildcard else None)
    path = url_path("".join(map(str, change.parts))) if change else ""
    # The plugin needs a fixed origin, and keeps the query only together with the path.
    fits = change is None or (change.type == "full" and not runs(dialect, "post-function"))
    available = dialect.has_plugin("redirect") and not dialect.is_before(3, 9)
    if scheme and host and redirect.port and fits and available:
        port = "" if redirect.port == _DEFAULT_PORTS.get(scheme) else f":{redirect.port}"
        return "redirect", {
            "status_code": redirect.status,
            "location": f"{scheme}://{host}{port}{path or '/'}",
            "keep_incoming_path": change is None,
        }
    if dialect.is_live:
        location = {
            "scheme": scheme,
            "host": host,
            "port": redirect.port,
            "path": change and path_change(route, change),
        }
        return OWN_PLUGIN, {"redirect": {"status": redirect.status, **given(location)}}
    own_port = 'tonumber((ngx.var.http_host or ""):match(":(%d+)$"))'
    code = (
        f"local scheme = {lua_string(scheme) if scheme else 'kong.request.get_scheme()'}",
        f"local host = {lua_string(host) if host else 'kong.request.get_host()'}",
        f"local port = {int(redirect.port) if redirect.port else own_port}",
        'if port and port ~= (scheme == "https" and 443 or 80) then host = host .. ":" .. port end',
        f"local path = {_redirect_path(route, change, path)}",
        'if path == "" then path = "/" end',
        'local location = scheme .. "://" .. host .. path .. ngx.var.is_args .. (ngx.var.args or "")',
        f"return kong.response.exit({int(redirect.status)}, nil, {{Location = location}})",
    )
    return "post-function", {"access": [" ".join(code)]}


def _redirect_path(route: Route, change: PathChange | None, replacement: str) -> str:
    if change is None:
        return "kong.request.get_raw_path()"
    if change.type == "full":
        return lua_string(replacement)
    matched = prefix_bytes(route)
    # `get_path` is decoded, as the router saw it.
    rest = f"kong.request.get_path():sub({matched + 1})"
    rest += ':gsub("^/$", "")' if not matched else ""
    encode = 'function(byte) return string.format("%%%02X", byte:byte()) end'
    return f"""{lua_string(replacement.rstrip("/"))} .. {rest}:gsub("[^%w/%%:@!$&'()*+,;=._~-]", {encode})"""


def _cors(dialect: Dialect, cors: Cors) -> list[tuple[str, Config]]:
    any_method = "*" in cors.methods
    config: Config = {
        # Always regexes: the plugin answers every origin with a lone plain one.
        "origins": ["*"] if "*" in cors.origins else [_origin(each) for each in cors.origins] or ["^(?!)"],
        "methods": list(CORS_METHODS if any_method else cors.methods or ("GET", "HEAD", "POST")),
        "max_age": cors.max_age,
    }
    parts: list[tuple[str, Config]] = [("cors", config)]

    def respond(step: str, header: str) -> None:
        parts.append(("response-transformer", {step: {"headers": [header]}}))

    if cors.credentials:
        config["credentials"] = True
    if not cors.headers:
        respond("remove", "Access-Control-Allow-Headers")  # The plugin would allow whatever is asked for.
    elif "*" not in cors.headers:
        config["headers"] = list(cors.headers)
    if cors.expose_headers:
        config["exposed_headers"] = list(cors.expose_headers)
        respond("add", f"Access-Control-Expose-Headers:{','.join(cors.expose_headers)}")  # To preflights.
    if any_method and not cors.credentials:
        respond("replace", "Access-Control-Allow-Methods:*")
    elif any_method and dialect.is_live:
        parts.append((OWN_PLUGIN, {"echo_method": True}))
    elif any_method and runs(dialect, "post-function"):
        parts.append(("post-function", {"header_filter": [_ECHO_METHOD]}))
    return parts


def _origin(origin: str) -> str:
    origin = re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)
    return "^" + "[^/:]+".join(map(regex_literal, origin.split("*"))) + "$"
