"""What a driver tells a proxy's task about loading a config."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from controlplane.model.dialect import SizeLimits
from controlplane.proxies.contents import Contents
from controlplane.proxies.renderer import Rendered


@dataclass(frozen=True)
class FirstStep:
    """A config to load before the wanted one, which would otherwise leave a guarded route open a moment."""

    render: Callable[[], Rendered]
    keeps_serving: bool  # All that the held config serves, and the wanted one still does.
    is_ahead: bool = False  # It serves all of the wanted config already, but for routes that await a guard.

    @cached_property
    def config(self) -> Rendered:
        return self.render()


class Vitals(NamedTuple):
    size_limits: SizeLimits = SizeLimits()
    workers: frozenset[str] = frozenset()  # Their ids, which change when one dies.
    # Given a config's size and entities, why it must not even be sent.
    overflow: Callable[[int, Contents], str | None] = lambda _size, _contents: None
