"""Which proxies belong together."""

from dataclasses import dataclass

from controlplane.model.dialect import ProxyKind
from controlplane.resources.base import Key

# A Gateway's own fleet is named `namespace/name`.
DEFAULT_FLEET = "default"
EVERY_FLEET = "*"


@dataclass(frozen=True, slots=True)
class FleetSpec:
    name: str
    proxy: ProxyKind
    admin_service: Key | None = None  # None with a static list of URLs, or while there is no such Service.
    publish_service: Key | None = None
