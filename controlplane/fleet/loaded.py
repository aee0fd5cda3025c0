"""What a proxy's task knows of the config that the proxy holds, or may be about to."""

import math
from dataclasses import dataclass

from controlplane.building.config import Config, ConfigVersion
from controlplane.proxies.contents import Contents
from dataplane_client.live import LiveState

SLOW_TO_SERVE = 10.0


@dataclass(slots=True)
class Doubt:
    """A push whose outcome is unknown. No other starts, and no later version is claimed, until it ends."""

    config: Config
    hash: str  # Not the config's, if a first step towards it was sent.
    lasts: float
    until: float | None = None

    @property
    def version(self) -> ConfigVersion:
        return self.config.version


@dataclass(slots=True)
class Stepping:
    """The proxy holds a first step."""

    towards: Config | None  # Until a push of it has failed.
    beacon: str | None
    presumed_served_at: float  # Where the beacon cannot tell.
    in_a_row: int


@dataclass(slots=True)
class Loaded:
    """The config that the proxy reports, and how far its serving is proven."""

    hash: str | None
    since: float
    version: ConfigVersion | None = None
    is_served: bool = False
    ask_at: float = -math.inf
    patience_until: float = -math.inf
    cause: str = ""
    contents: Contents | None = None  # If this replica has them.
    step: Stepping | None = None

    @property
    def beacon(self) -> str | None:
        return self.step.beacon if self.step else self.version.beacon if self.version else None

    def note(self, state: LiveState, now: float) -> None:
        """What a live proxy says of its workers."""
        if self.is_served and not state.served:  # One has been replaced.
            self.since = now
        self.is_served, self.cause = state.served, ""
        if state.served:
            self.patience_until = -math.inf
        elif self.hash and now - self.since > SLOW_TO_SERVE:
            self.cause = (
                f"it has stored the config, which is not yet served by {', '.join(state.lagging[:3])}"
            )
