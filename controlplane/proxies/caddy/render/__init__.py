"""Caddy's JSON config."""

from controlplane.model.dialect import Dialect
from controlplane.proxies.caddy.render.config import CaddyRenderer
from controlplane.proxies.caddy.render.support import unsupported
from controlplane.proxies.renderer import Renderer

__all__ = ["renderer", "unsupported"]


def renderer(dialect: Dialect, *, redact: bool = False) -> Renderer:
    return CaddyRenderer(redact=redact)
