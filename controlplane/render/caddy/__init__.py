"""Caddy's JSON config."""

from controlplane.model.dialect import Dialect
from controlplane.render.base import Renderer
from controlplane.render.caddy.config import CaddyRenderer
from controlplane.render.caddy.support import unsupported

__all__ = ["renderer", "unsupported"]


def renderer(dialect: Dialect, *, redact: bool = False) -> Renderer:
    return CaddyRenderer(redact=redact)
