"""Where an entity comes from, and text that must not be shown."""

from dataclasses import dataclass, field
from typing import NamedTuple

from controlplane.resources.base import Key


class Origin(NamedTuple):
    """The object that an entity is tagged with, and that is blamed when a proxy rejects it."""

    key: Key
    uid: str
    tags: tuple[str, ...] = ()  # Beyond those that name the object.


@dataclass(frozen=True, slots=True)
class Sensitive:
    """Text for the proxies alone. It prints as nothing, and only a renderer reads `value`."""

    value: str = field(repr=False)
