"""The renderer for each kind of proxy."""

from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.render import caddy, kong
from controlplane.render.base import Renderer


def renderer(dialect: Dialect, *, redact: bool = False) -> Renderer:
    return (kong.renderer if dialect.proxy == "kong" else caddy.renderer)(dialect, redact=redact)


def unsupported(dialect: Dialect, entity: Entity) -> str | None:
    return (kong.unsupported if dialect.proxy == "kong" else caddy.unsupported)(dialect, entity)
