"""The renderer for each kind of proxy."""

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.proxies.caddy import render as caddy
from controlplane.proxies.kong import render as kong
from controlplane.proxies.renderer import Renderer


def renderer(dialect: Dialect, *, redact: bool = False) -> Renderer:
    return (kong.renderer if dialect.proxy == "kong" else caddy.renderer)(dialect, redact=redact)


def unsupported(dialect: Dialect, entity: Entity) -> str | None:
    return (kong.unsupported if dialect.proxy == "kong" else caddy.unsupported)(dialect, entity)
