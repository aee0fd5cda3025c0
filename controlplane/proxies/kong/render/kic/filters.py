"""The filters whose plugins KIC configures so that the answer differs."""

from dataclasses import replace
from urllib.parse import quote

from controlplane.model.dialect import Dialect
from controlplane.model.routes import PathChange, Redirect, Route
from controlplane.proxies.kong.render import filters
from controlplane.proxies.kong.render.filters import Config
from controlplane.proxies.kong.render.quoting import lua_string


def filters_of(dialect: Dialect, route: Route) -> dict[str, Config]:
    handling = route.handling
    redirect, rewrite = handling.redirect, handling.rewrite_path
    if redirect and redirect.host and dialect.has_plugin("redirect") and not dialect.is_before(3, 9):
        rest = replace(route, handling=replace(handling, redirect=None))
        return filters.filters_of(dialect, rest) | {"redirect": _redirect(redirect)}
    if not rewrite:
        return filters.filters_of(dialect, route)
    if rewrite.type == "prefix":
        uri = _new_prefix(route, rewrite)
        parts = filters.prefix_parts(route, _in_url(str(rewrite.parts[0]).rstrip("/")), even_empty=True)
    else:
        uri = _template(rewrite)
        parts = [{"group": it} if isinstance(it, int) else {"text": _in_url(it)} for it in rewrite.parts]
    return filters.filters_of(dialect, route, filters.path_rewrite(dialect, uri, parts))


def _redirect(redirect: Redirect) -> Config:
    port = f":{redirect.port}" if redirect.port else ""
    path = str(redirect.path.parts[0]).rstrip("/") if redirect.path else ""
    return {
        "status_code": redirect.status,
        "location": f"{redirect.scheme}://{redirect.host}{port}{_in_url(path)}",
        "keep_incoming_path": redirect.path is None,
    }


def _template(rewrite: PathChange) -> str:
    """No slash is put before it, and a question mark starts a query."""
    return "".join(
        f'$(uri_captures[{part}] or "")' if isinstance(part, int) else _literal(part)
        for part in rewrite.parts
    )


def _new_prefix(route: Route, rewrite: PathChange) -> str:
    """An empty group counts as a rest of the path, where the default mode takes it for none."""
    rest = (
        'uri_captures[1] and "/" .. uri_captures[1]' if route.match.path.value == "/" else "uri_captures[1]"
    )
    stem = str(rewrite.parts[0]).rstrip("/")
    return f'{_literal(stem)}$({rest} or "")' if stem else f'$({rest} or "/")'


def _literal(text: str) -> str:
    return f"$({lua_string(_in_url(text))})" if "$" in text else _in_url(text)


def _in_url(text: str) -> str:
    return quote(text, safe="/%:@!$&'()*+,;=?")
