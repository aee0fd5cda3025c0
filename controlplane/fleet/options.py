"""Settings for finding and syncing a fleet. Times are in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class FleetOptions:
    static_urls: tuple[str, ...] = ()  # Used by the default fleet when it has no admin Service.
    # By kind of proxy, in place of its driver's.
    admin_port_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pod_name: str = ""  # This replica's, by which a sidecar tells its own proxy from the others.
    confirm_serving: bool = True
    excuse_unready_after: float = 0.0  # Zero is never.
    poll_interval: float = 1.0
    min_push_interval: float = 0.2
