"""One proxy as the control plane knows it, and what its sync task needs from the rest."""

import enum
from dataclasses import dataclass, field
from typing import Protocol

from controlplane.building.config import Config, ConfigVersion
from controlplane.model.dialect import Dialect
from dataplane_client.client import ProxyClient
from dataplane_client.errors import ProxyError


class State(enum.Enum):
    JOINING = "joining"  # The first contact has neither succeeded nor failed yet.
    SYNCED = "synced"
    STALE = "stale"
    PUSHING = "pushing"
    CONFIRMING = "confirming"
    REJECTED = "rejected"
    UNREACHABLE = "unreachable"
    INCOMPATIBLE = "incompatible"


class WholePushCause(enum.Enum):
    """Why a config went whole, and not as a delta."""

    NOT_LIVE = "not_live"
    NEW = "new"
    RESTARTED = "restarted"
    DRIFTED = "drifted"
    RESYNC = "resync"
    UNKNOWN_BASE = "unknown_base"
    REFUSED = "refused"
    LARGE_CHANGE = "large_change"
    SIZE_LIMIT = "size_limit"
    DOUBT = "doubt"
    LAGGING = "lagging"


@dataclass(eq=False)
class Member:
    """Written by its own sync task alone. Times are the event loop's."""

    fleet: str
    id: str  # The pod's UID, else the address.
    name: str  # The pod's name, else the address.
    address: str  # host:port, or the host alone if `beacon_only`.
    url: str = ""  # Of its admin API.
    beacon_only: bool = False  # Another sidecar's proxy, which is asked but never pushed to.
    ready: bool = False
    terminating: bool = False
    excused: bool = False  # Unreachable and unready for longer than the operator will wait.
    state: State = State.JOINING
    version: str = ""
    caveat: str = ""
    dialect: Dialect | None = None
    reported_hash: str | None = None
    # What it is proven to serve, and will go on serving whatever becomes of a push in flight.
    held: ConfigVersion | None = None
    confirms_serving: bool = True  # False where the hash alone counts.
    behind_since: float | None = None
    last_push_at: float | None = None
    last_error: str = field(default="")
    why_not_live: str = ""  # Where it has the means to be.
    whole_push_cause: WholePushCause | None = None  # Of the last one.

    @property
    def is_live(self) -> bool:
        return self.dialect is not None and self.dialect.is_live

    @property
    def counts(self) -> bool:
        """Whether Programmed waits for it."""
        return not (self.terminating or self.excused)


class Director(Protocol):
    """Decides what each proxy should hold. Only `rejected` may wait."""

    def wanted(self, member: Member) -> Config | None:
        """None while there is nothing to give it, or it is to be left alone."""

    def recognise(self, member: Member, hash: str) -> ConfigVersion | None:
        """The newest of the recent versions that has this hash."""

    def recent(self, member: Member) -> list[ConfigVersion]:
        """Newest first, for a proxy that can only be asked through its beacon."""

    def may_push(self) -> bool:
        """Asked right before each push."""

    def changed(self, member: Member) -> None:
        """It joined or left, or its state, dialect, `counts`, `held` or `last_error` changed."""

    async def rejected(self, member: Member, config: Config, client: ProxyClient, error: ProxyError) -> None:
        """The proxy refused the config, or keeps failing or dying on it.

        A ProxyError from here earns another try."""

    def retry(self, member: Member) -> None:
        """An operator asks for what is withheld from it to be tried again."""
