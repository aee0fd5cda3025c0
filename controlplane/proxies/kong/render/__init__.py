"""Kong's declarative config, for the expressions router and both traditional ones."""

from controlplane.model.dialect import Dialect
from controlplane.proxies.kong.render.incremental import KongRenderer
from controlplane.proxies.kong.render.support import unsupported
from controlplane.proxies.renderer import Renderer

__all__ = ["renderer", "unsupported"]


def renderer(dialect: Dialect, *, redact: bool = False) -> Renderer:
    """With `redact`, what came from Secrets is masked, and the config is for people only."""
    return KongRenderer(dialect, redact)
